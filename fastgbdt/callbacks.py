"""Watch a fit, stop it, or save it as it goes: ``fit(..., callbacks=[...])``."""

import dataclasses
import operator
import os
import sys
import zlib

import numpy as np

from fastgbdt.boosting.training import Callback, Training
from fastgbdt.model import Model, load

__all__ = ["Callback", "Checkpoint", "Training"]

SIGNATURE = "checkpoint_signature"


class Checkpoint(Callback):
    """Saves the model so far to ``path``, every ``every`` rounds and at the end, as an ordinary model file.

    ``fit(X, y, callbacks=[checkpoint], init_model=checkpoint)`` starts afresh if there is no file. Otherwise
    it resumes, and ends with the model that an unbroken fit gives.
    """

    _outer_error: BaseException | None = None

    def __init__(self, path: str | os.PathLike[str], every: int = 10) -> None:
        if operator.index(every) < 1:
            raise ValueError(f"every must be a number of rounds from 1, not {every}.")
        self.path, self.every = os.fspath(path), every

    def on_start(self, training: Training) -> None:
        self._outer_error = sys.exception()
        if training.reducer.rank == 0:
            self.check_folder()

    def check_folder(self) -> None:
        if not os.path.isdir(folder := os.path.dirname(self.path) or "."):
            raise FileNotFoundError(f"The checkpoint's folder {folder!r} does not exist.")

    def on_round(self, training: Training) -> None:
        if training.n_rounds % self.every == 0:
            self._save(training)

    def on_end(self, training: Training) -> None:
        if sys.exception() is self._outer_error:  # a new error may have left half a round
            self._save(training)

    def _save(self, training: Training) -> None:
        model = training.model()
        extras = {**model.extras, SIGNATURE: np.array([_signature(training)], np.int64)}
        if training.reducer.rank == 0:
            self.write(dataclasses.replace(model, extras=extras))

    def write(self, model: Model) -> None:
        model.save(self.path)

    def load(self) -> Model | None:
        """The model last saved, or None if there is none."""
        return load(self.path) if os.path.exists(self.path) else None

    def __repr__(self) -> str:
        return f"Checkpoint({self.path!r}, every={self.every})"


class SameFit(Callback):
    """Refuses to resume a checkpoint that another fit left, whose model would pass for this one's."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        self._path = checkpoint.path

    def on_start(self, training: Training) -> None:
        if list(training.start.extras.get(SIGNATURE, ())) != [_signature(training)]:
            raise ValueError(
                f"The checkpoint {self._path!r} comes from a fit with other data or parameters. Delete it to "
                "start afresh, or pass its path as init_model to add rounds to it all the same."
            )


def _signature(training: Training) -> int:
    """A checksum of the settings and of the state of the rows, however they are divided."""
    settings = vars(training.settings) | {"max_iter": None, "memory_limit": None}
    scalars = {name: value for name, value in settings.items() if isinstance(value, int | float | str)}
    constraints = [np.asarray(part).tolist() for part in vars(training.constraints).values()]
    loss, scores = training.shard.loss, training.shard.scores
    sums = loss.total_weight, loss.total(scores.ravel()), loss.total(np.abs(loss.y - scores[0]).ravel())
    facts = scalars, constraints, loss.loss.name, loss.loss.parameters(), *map(float, sums)
    return zlib.crc32(repr(facts).encode())
