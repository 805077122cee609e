"""The progress bar."""

from typing import Any

from fastgbdt.boosting.training import Callback, Training


class ProgressBar(Callback):
    """Shows the rounds done and the latest scores, on standard error or in a notebook."""

    _bar: Any = None

    def on_start(self, training: Training) -> None:
        from tqdm.auto import tqdm

        self._bar = tqdm(
            desc="Boosting", total=training.settings.max_iter, initial=training.n_rounds, unit="round"
        )

    def on_round(self, training: Training) -> None:
        latest = {name: f"{scores[-1]:.5g}" for name, scores in training.history.items()}
        self._bar.set_postfix(latest, refresh=False)
        self._bar.update()

    def on_end(self, training: Training) -> None:
        if self._bar is not None:
            self._bar.close()
