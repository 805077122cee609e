"""The arguments of ``fit`` that describe one set of rows."""

from typing import Any, NamedTuple

from numpy.typing import NDArray

from fastgbdt.aliases import Floats
from fastgbdt.boosting.preparation import Dataset
from fastgbdt.data import targets
from fastgbdt.data.schema import Column
from fastgbdt.data.stored import StoredTable
from fastgbdt.data.table import is_lazy, is_stored
from fastgbdt.losses import Loss, Target
from fastgbdt.model import Model
from fastgbdt.model.offsets import read_offset
from fastgbdt.parallel.reducer import ALONE, Reducer

REQUIRED = {
    "groups": "each row's query id",
    "event": "true where the time is the event's and false where it is censored, or True for every row",
}


class Inputs(NamedTuple):
    X: Any
    y: Any
    sample_weight: Any = None
    exposure: Any = None
    offset: Any = None
    groups: Any = None
    event: Any = None

    def opened(self, model: Model | None, classes: NDArray[Any] | None, n_fits: int = 0) -> Inputs:
        """If ``X`` is on disk, these inputs with the columns that they name taken out of it and read.

        Text is read as the types of ``model`` and ``classes``. ``n_fits`` fits, at least, will bin the rows.
        """
        if is_lazy(self.X):
            raise TypeError(
                "X is a Dask collection. Train with fastgbdt.dask.fit, score the lazy predictions, or pass "
                "X.compute()."
            )
        if not is_stored(self.X):
            for values in self[1:]:
                targets.refuse_name(values)
            return self
        X = StoredTable.open(self.X)
        named = X.find_named(self[1:])
        if isinstance(self.y, str) and classes is not None and classes.dtype.kind in "OUT":
            X = X.like([Column(self.y, "category", classes)])
        columns = model.schema.columns if model else ()
        X = X.without(named, columns).like(columns)
        # A fit takes two or three passes, which cost little only if columns can be read apart.
        if n_fits > (1 if X.files.is_columnar else 0):
            X = X.copied(named)
        return Inputs(X, *X.read_named(self[1:]))

    def check(
        self, owner: str, required: tuple[str, ...], suffix: str = "", reducer: Reducer = ALONE
    ) -> None:
        """Refuse what would make the later errors misleading: no rows, and arguments that do not suit."""
        if reducer.count(targets.count_rows(self.X)) == 0:
            raise ValueError(f"X{suffix} has no rows: found 0 sample(s), while a minimum of 1 is required.")
        for name in required:
            if getattr(self, name) is None:
                raise ValueError(f"{owner} requires {name}{suffix}: {REQUIRED[name]}.")
        if self.event is not None and "event" not in required:
            raise ValueError(f"{owner} takes no event{suffix}. For censored times, use GBDTSurvival.")

    def dataset(self, y: Floats, loss: Loss, suffix: str = "", reducer: Reducer = ALONE) -> Dataset:
        """These inputs checked, with ``y`` as already read. Errors add ``suffix`` to the arguments' names."""

        def read(reader: Any, name: str, *options: Any) -> Any:
            values = getattr(self, name)
            return None if values is None else reader(values, self.X, name + suffix, *options)

        target = Target(
            y[0] if y.ndim == 2 and len(y) == 1 else y,
            read(targets.read_weights, "sample_weight"),
            read_offset(self.X, self.offset, self.exposure, loss.link.name, loss.n_outputs, suffix),
            read(targets.read_groups, "groups", reducer),
            read(targets.read_event, "event"),
        )
        if target.weights is not None and not reducer.any(target.weights.any()):
            raise ValueError(f"sample_weight{suffix} must contain at least one non-zero number.")
        return Dataset(self.X, target)


def check_twins(training: Inputs, validation: Inputs) -> None:
    """Refuse validation arguments that are incomplete, or that would be scored unlike the training rows."""
    given = [name for name, value in validation._asdict().items() if value is not None]
    shared = [name for name in ("exposure", "offset") if getattr(training, name) is not None]
    for name in ("X", "y", *shared):
        if given and name not in given:
            raise ValueError(f"{given[0]}_val is provided, but {name}_val was not provided.")
