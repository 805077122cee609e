"""Watch a fit, stop it, or save it as it goes: ``fit(..., callbacks=[...])``."""

import operator
import os

from fastgbdt.boosting.training import Callback, Training
from fastgbdt.model import Model, load

__all__ = ["Callback", "Checkpoint", "Training"]


class Checkpoint(Callback):
    """Saves the model so far to ``path`` every ``every`` rounds. The file is an ordinary model file.

    ``fit(X, y, callbacks=[checkpoint], init_model=checkpoint)`` starts afresh if there is no file. Otherwise
    it resumes, and ends with the model that an unbroken fit gives.
    """

    def __init__(self, path: str | os.PathLike[str], every: int = 10) -> None:
        if operator.index(every) < 1:
            raise ValueError(f"every must be a number of rounds from 1, not {every}.")
        self.path, self.every = os.fspath(path), every

    def on_start(self, training: Training) -> None:
        if not os.path.isdir(folder := os.path.dirname(self.path) or "."):
            raise FileNotFoundError(f"The checkpoint's folder {folder!r} does not exist.")

    def on_round(self, training: Training) -> None:
        # Not in `on_end`, which also follows an interrupt in the middle of a round.
        if training.n_rounds % self.every == 0 or training.n_rounds == training.settings.max_iter:
            training.model().save(self.path)

    def load(self) -> Model | None:
        """The model last saved, or None if there is none."""
        return load(self.path) if os.path.exists(self.path) else None

    def __repr__(self) -> str:
        return f"Checkpoint({self.path!r}, every={self.every})"
