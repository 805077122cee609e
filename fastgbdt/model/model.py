"""The model that training, loading and converting all produce."""

import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy import ndarray  # Python does not cache look-ups in NumPy's module
from numpy.typing import NDArray

from fastgbdt._predictor import best_classes
from fastgbdt.aliases import Floats
from fastgbdt.data.reading import Reader
from fastgbdt.data.schema import Schema
from fastgbdt.data.table import Table, is_lazy, is_stored
from fastgbdt.links import Link, get_link
from fastgbdt.model import intervals, storage
from fastgbdt.model.offsets import read_offset
from fastgbdt.model.validation import check_classes, check_schema
from fastgbdt.parallel.threads import count_threads
from fastgbdt.trees import file
from fastgbdt.trees.forest import ARRAYS, Forest
from fastgbdt.trees.predictor import Predictor

# Annotations quote these names, or `inspect.signature` would raise a NameError.
if TYPE_CHECKING:
    import onnx

    from fastgbdt.explain.explainer import Explainer, PartialDependence


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """Fitted trees, with all that is needed to use them. It is immutable, and threads can share it.

    ``X`` is an array, a sparse matrix, a dataframe, a dict of columns, one row as a dict, or a list of rows.
    A Parquet or CSV file, a folder of them or a pyarrow dataset is read a batch at a time.
    For a Dask array or dataframe, the result is a lazy Dask array.
    ``offset`` is added to the raw score, and under a log link ``exposure`` multiplies the prediction.
    ``n_jobs`` limits the threads; by default a large call uses every core that the process may.
    """

    schema: Schema
    forest: Forest
    loss_name: str
    link_name: str
    _: KW_ONLY
    classes: NDArray[Any] | None = None
    loss_parameters: Mapping[str, Any] = field(default_factory=dict)
    parameters: Mapping[str, Any] = field(default_factory=dict)  # of training; a file keeps a callable's name
    extras: Mapping[str, NDArray[Any]] = field(default_factory=dict)  # saved with the trees

    def __post_init__(self) -> None:
        arrays: dict[str, Any] = {name: _read_only(getattr(self.forest, name)) for name in ARRAYS}
        vars(self).update(
            forest=replace(self.forest, **arrays),
            classes=None if self.classes is None else _read_only(self.classes),
            loss_parameters=MappingProxyType(dict(self.loss_parameters)),
            parameters=MappingProxyType(dict(self.parameters)),
            extras=MappingProxyType({name: _read_only(array) for name, array in self.extras.items()}),
        )

    # A fit makes several models and may use none of them, so these are made on first use.

    @cached_property
    def link(self) -> Link:
        link = get_link(self.link_name)
        check_classes(self.classes, link, self.forest.n_outputs)
        return link

    @cached_property
    def reader(self) -> Reader:
        check_schema(self.schema)
        return Reader(self.schema)

    @cached_property
    def _predictor(self) -> Predictor:
        return Predictor(self.forest, len(self.schema.features))

    def predict(
        self, X: Any, *, offset: Any = None, exposure: Any = None, n_jobs: int | None = None
    ) -> NDArray[Any]:
        """The predicted value or the likeliest class: (rows,), or (rows, outputs) for several targets."""
        if is_lazy(X):
            return _lazily(self.predict, X, offset=offset, exposure=exposure, n_jobs=n_jobs)
        return self.predictions_from(self._scores(X, offset, exposure, n_jobs))

    def predict_proba(self, X: Any, *, offset: Any = None, n_jobs: int | None = None) -> Floats:
        """The probability of each of ``classes``: (rows, classes)."""
        if is_lazy(X):
            return _lazily(self.predict_proba, X, offset=offset, n_jobs=n_jobs)
        return self.probabilities_from(self._scores(X, offset, None, n_jobs))

    def decision_function(
        self, X: Any, *, offset: Any = None, exposure: Any = None, n_jobs: int | None = None
    ) -> Floats:
        """The raw score, before the link: (rows,), or (rows, outputs) if there are several."""
        if is_lazy(X):
            return _lazily(self.decision_function, X, offset=offset, exposure=exposure, n_jobs=n_jobs)
        return self.decisions_from(self._scores(X, offset, exposure, n_jobs))

    def predict_interval(
        self,
        X: Any,
        coverage: float = 0.9,
        *,
        offset: Any = None,
        exposure: Any = None,
        n_jobs: int | None = None,
    ) -> Floats:
        """Lower and upper bounds, (rows, 2), that hold the share ``coverage`` of new rows' targets."""
        if is_lazy(X):
            return _lazily(
                self.predict_interval, X, coverage=coverage, offset=offset, exposure=exposure, n_jobs=n_jobs
            )
        error_model = self._error_model
        X, offset, exposure = self._opened(X, offset, exposure)
        total = read_offset(X, offset, exposure, self.link_name, 1)
        power = intervals.offset_power(error_model.parameters)
        offset, error_offset = (None, None) if total is None else (total[0], power * total[0])
        expected_errors = error_model.predict(X, offset=error_offset, n_jobs=n_jobs)
        margins = expected_errors * intervals.find_multiple(self.extras[intervals.ERROR_RATIOS], coverage)
        centres = self.predict(X, offset=offset, n_jobs=n_jobs).ravel()
        least = 0 if self.link_name == "log" else -np.inf
        return np.column_stack([np.maximum(centres - margins, least), centres + margins])

    @cached_property
    def _error_model(self) -> Model:
        model = Model.from_bytes(intervals.error_model_bytes(self.extras))
        if (model.link_name, model.forest.n_outputs, self.forest.n_outputs) != ("log", 1, 1):
            raise ValueError("The model's intervals do not fit its outputs.")
        return model

    def predict_survival(
        self, X: Any, times: Any, *, offset: Any = None, n_jobs: int | None = None
    ) -> Floats:
        """The chance that each row outlives each of ``times``: (rows, times)."""
        if is_lazy(X):
            return _lazily(self.predict_survival, X, times=times, offset=offset, n_jobs=n_jobs)
        from fastgbdt.losses.survival import survival_curves

        return survival_curves(
            self.loss_name, self.extras, self._scores(X, offset, None, n_jobs)[:, 0], times
        )

    def apply(self, X: Any, *, n_jobs: int | None = None) -> NDArray[np.int32]:
        """The leaf that each row reaches in each tree, as a node number counted from the tree's root.

        The shape is (rows, rounds), or for a classifier or several trees a round, (rows, rounds, trees).
        """
        if is_lazy(X):
            return _lazily(self.apply, X, n_jobs=n_jobs)
        n_threads, forest = count_threads(n_jobs), self.forest
        leaves = self._by_rows(
            X, lambda rows: self._predictor.leaves(self.reader.read(rows, n_threads), n_threads)
        )
        if self.link.kind == "values" and forest.trees_per_round == 1:
            return leaves
        return leaves.reshape(len(leaves), forest.n_rounds, forest.trees_per_round)

    def staged_scores(
        self, X: Any, *, offset: Any = None, exposure: Any = None, n_jobs: int | None = None
    ) -> Iterator[Floats]:
        """The raw scores, (rows, outputs), after each round. The next three methods finish them."""
        n_threads = count_threads(n_jobs)
        X, offset, exposure = self._whole(X, offset, exposure)
        table = self.reader.read(X, n_threads)
        scores = np.tile(self.forest.baseline, (table.n_rows, 1))
        if (total := read_offset(X, offset, exposure, self.link_name, self.forest.n_outputs)) is not None:
            scores += total.T
        return (scores.copy() for _ in self._predictor.add_by_round(table, scores.T, n_threads))

    def predictions_from(self, scores: Floats) -> NDArray[Any]:
        """What ``predict`` returns for these raw scores."""
        link = self.link
        if link.kind == "values":
            values = link.apply(scores)
            return values.ravel() if values.shape[1] == 1 and link.name != "sort" else values
        if link.kind == "labels":
            return (scores > 0).astype(np.intp)
        codes = best_classes(scores, link.name != "softmax")
        return codes if self.classes is None else self.classes[codes]

    def probabilities_from(self, scores: Floats) -> Floats:
        """What ``predict_proba`` returns for these raw scores."""
        if (link := self.link).kind == "values":
            raise TypeError(f"A model with the loss {self.loss_name!r} has no classes. Use predict.")
        return link.apply(scores)

    @staticmethod
    def decisions_from(scores: Floats) -> Floats:
        """What ``decision_function`` returns for these raw scores."""
        return scores.ravel() if scores.shape[1] == 1 else scores

    def raw_scores(self, table: Table, n_threads: int, offset: Floats | None = None) -> Floats:
        """The scores of features that are already read. They and ``offset`` are (outputs, rows)."""
        scores = np.empty((self.forest.n_outputs, table.n_rows))
        for run, batch in (
            table.batches(range(table.n_features)) if table.is_streamed else [(slice(None), table)]
        ):
            self._predictor.fill(batch, scores[:, run], None if offset is None else offset[:, run], n_threads)
        return scores

    def _scores(self, X: Any, offset: Any, exposure: Any, n_jobs: int | None) -> Floats:
        """A few rows are scored here, apart from the closure for tables, which would slow every call."""
        if n_jobs is not None and (type(n_jobs) is not int or n_jobs == 0):
            count_threads(n_jobs)  # for its errors: counting cores takes longer than predicting a row
        if offset is None and exposure is None:
            reader = self.reader
            rows = X if reader.is_identity and type(X) is ndarray else reader.read_row(X)
            if (scores := self._predictor.few_scores(rows)) is not None:
                return scores
        return self._table_scores(X, offset, exposure, n_jobs)

    def _table_scores(self, X: Any, offset: Any, exposure: Any, n_jobs: int | None) -> Floats:
        reader, predictor = self.reader, self._predictor
        n_threads, n_outputs, is_streamed = count_threads(n_jobs), self.forest.n_outputs, is_stored(X)
        if is_streamed:
            from fastgbdt.model import streaming

            X, offset, exposure = streaming.open_rows(X, self.schema, offset, exposure)
        total = read_offset(X, offset, exposure, self.link_name, n_outputs)

        def score(rows: Any, run: slice) -> Floats:
            table = reader.read(rows, n_threads)
            scores = np.empty((table.n_rows, n_outputs))
            predictor.fill(table, scores.T, None if total is None else total[:, run], n_threads)
            return scores

        return streaming.by_batches(X, score) if is_streamed else score(X, slice(None))

    def _by_rows(self, X: Any, answer: Callable[[Any], NDArray[Any]]) -> NDArray[Any]:
        """``answer(X)``, for which files are taken a batch at a time."""
        if not is_stored(X):
            return answer(X)
        from fastgbdt.model import streaming

        return streaming.by_batches(streaming.open_rows(X, self.schema)[0], lambda rows, _: answer(rows))

    def _opened(self, X: Any, *arguments: Any) -> tuple[Any, ...]:
        """``X`` and ``arguments``, with files opened and the columns that the arguments name read."""
        if not is_stored(X):
            return X, *arguments
        from fastgbdt.model import streaming

        return streaming.open_rows(X, self.schema, *arguments)

    def _whole(self, X: Any, *arguments: Any) -> tuple[Any, ...]:
        """As ``_opened``, with files read whole, for methods that go over the rows many times."""
        X, *values = self._opened(X, *arguments)
        return X.read(X.names) if is_stored(X) else X, *values

    # Explaining and exporting import their code on first use, which keeps it out of serving.

    @cached_property
    def explainer(self) -> "Explainer":  # noqa: UP037
        from fastgbdt.explain.explainer import Explainer

        return Explainer(self._checked())

    def shap_values(self, X: Any, *, n_jobs: int | None = None) -> Floats:
        """Each column's share of the raw score: (rows, columns), or (rows, columns, outputs)."""
        if is_lazy(X):
            return _lazily(self.shap_values, X, n_jobs=n_jobs)
        return self._by_rows(X, lambda rows: self.explainer.shap_values(rows, n_jobs))

    def shap_interaction_values(self, X: Any, *, n_jobs: int | None = None) -> Floats:
        """As ``shap_values``, with a second axis of columns."""
        if is_lazy(X):
            return _lazily(self.shap_interaction_values, X, n_jobs=n_jobs)
        return self._by_rows(X, lambda rows: self.explainer.interaction_values(rows, n_jobs))

    def explain(self, X: Any, *, n_jobs: int | None = None) -> Any:
        """The SHAP values as a ``shap.Explanation``, which that package's plots accept."""
        return self.explainer.explanation(self._whole(X)[0], n_jobs)

    def partial_dependence(
        self, X: Any, columns: Any, *, grid_size: int = 50, n_jobs: int | None = None
    ) -> "PartialDependence":  # noqa: UP037
        """The mean raw score over ``X`` on a grid of one column or several. A mapping gives the grids."""
        return self.explainer.partial_dependence(self._whole(X)[0], columns, grid_size, n_jobs)

    @property
    def expected_value_(self) -> float | Floats:
        """What a row's SHAP values are added to, to give its raw score."""
        return self.explainer.expected_value

    @property
    def feature_importances_(self) -> Floats:
        """Each column's share of the gain of all splits."""
        from fastgbdt.explain.structure import importances

        return importances(self.forest, self.schema)

    @property
    def split_counts_(self) -> NDArray[np.intp]:
        """The number of splits on each column."""
        from fastgbdt.explain.structure import split_counts

        return split_counts(self.forest, self.schema)

    def trees_table(self) -> dict[str, NDArray[Any]]:
        """One row a node, as named columns that any dataframe library takes."""
        from fastgbdt.explain.structure import trees_table

        return trees_table(self.forest, self.schema)

    def __repr__(self) -> str:
        from fastgbdt.explain.summary import summary_text

        return summary_text(self)

    def _repr_html_(self) -> str:
        from fastgbdt.explain.summary import summary_html

        return summary_html(self)

    def to_onnx(self) -> "onnx.ModelProto":  # noqa: UP037
        """The model as an ONNX graph. It needs the onnx package."""
        from fastgbdt.export.onnx import to_onnx

        return to_onnx(self._checked().forest, self.schema, self.link_name, self.classes)

    def first_rounds(self, n_rounds: int) -> Model:
        """The model as it was after ``n_rounds`` rounds, without ``extras``, which describe the last."""
        return replace(self, forest=self.forest.first_rounds(n_rounds), extras={})

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a ``.gbdt`` file. A file that is already there is replaced in one step."""
        file.write(path, self.to_bytes())

    def to_bytes(self) -> bytes:
        """The contents of the file that ``save`` writes."""
        return storage.to_bytes(self._checked())

    @staticmethod
    def from_bytes(data: bytes) -> Model:
        """The model that ``to_bytes`` described. No code is run from ``data``."""
        return Model(
            **storage.read_parts(data if type(data) is bytes else bytes(memoryview(data)))
        )._checked()

    def __reduce__(self) -> tuple[Callable[[bytes], Model], tuple[bytes]]:
        return Model.from_bytes, (self.to_bytes(),)

    def _checked(self) -> Model:
        """This model, or a ValueError if any part of it is unsound."""
        _ = self.reader, self._predictor, self.link
        return self


def load(path: str | os.PathLike[str]) -> Model:
    """Read a file that ``save`` wrote. No code is run from it, and any fault in it raises a ValueError."""
    return Model.from_bytes(file.read(path))


def _lazily(method: Callable[..., Any], X: Any, **options: Any) -> NDArray[Any]:
    from fastgbdt.model.lazy import predict_lazily

    return cast(NDArray[Any], predict_lazily(method, X, **options))


def _read_only(array: NDArray[Any]) -> NDArray[Any]:
    view = np.asarray(array, order="C").view()
    view.setflags(write=False)
    return view
