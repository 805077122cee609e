"""The arguments of ``fit`` that describe one set of rows."""

from typing import Any, NamedTuple

from fastgbdt.boosting.preparation import Dataset
from fastgbdt.data import targets
from fastgbdt.losses import Loss, Target
from fastgbdt.losses.target import Floats
from fastgbdt.model.offsets import read_offset


class Inputs(NamedTuple):
    X: Any
    y: Any
    sample_weight: Any = None
    exposure: Any = None
    offset: Any = None
    groups: Any = None
    event: Any = None

    def dataset(self, y: Floats, loss: Loss, suffix: str = "") -> Dataset:
        """These inputs checked, with ``y`` as already read. Errors add ``suffix`` to the arguments' names."""

        def read(reader: Any, name: str) -> Any:
            values = getattr(self, name)
            return None if values is None else reader(values, self.X, name + suffix)

        target = Target(
            y[0] if y.ndim == 2 and len(y) == 1 else y,
            read(targets.read_weights, "sample_weight"),
            read_offset(self.X, self.offset, self.exposure, loss.link.name, loss.n_outputs, suffix),
            read(targets.read_groups, "groups"),
            read(targets.read_event, "event"),
        )
        return Dataset(self.X, target)


def check_twins(training: Inputs, validation: Inputs) -> None:
    """Refuse validation arguments that are incomplete, or that would be scored unlike the training rows."""
    given = [name for name, value in validation._asdict().items() if value is not None]
    if not given:
        return
    shared = [name for name in ("exposure", "offset", "event") if getattr(training, name) is not None]
    for name in ("X", "y", *shared):
        if name not in given:
            raise ValueError(f"{given[0]}_val is provided, but {name}_val was not provided.")
