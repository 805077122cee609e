"""The progress bar."""

import sys
import time
from typing import Any

from fastgbdt.boosting.training import Callback, Training

QUIET_SECONDS = 3.0


def is_watched() -> bool:
    """Whether standard error leads to a terminal or a notebook, rather than to a log."""
    is_notebook = type(sys.stderr).__module__.startswith("ipykernel")
    return is_notebook or (hasattr(sys.stderr, "isatty") and sys.stderr.isatty())


class ProgressBar(Callback):
    """Shows the rounds done and the latest scores, once ``time.monotonic()`` has passed ``moment``."""

    _bar: Any = None

    def __init__(self, title: str, moment: float) -> None:
        self._title, self._moment = title, moment

    def on_round(self, training: Training) -> None:
        if self._bar is None:
            if time.monotonic() < self._moment:
                return
            from tqdm.auto import tqdm

            total = training.settings.max_iter
            self._bar = tqdm(desc=self._title, total=total, initial=training.n_rounds - 1, unit="round")
        latest = {name: f"{scores[-1]:.5g}" for name, scores in training.history.items()}
        self._bar.set_postfix(latest, refresh=False)
        self._bar.update()

    def on_end(self, training: Training) -> None:
        if self._bar is not None:
            self._bar.close()
            self._bar = None
