"""What every loss offers the round loop."""

import math
import numbers
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastgbdt import _gradients, _sums, links
from fastgbdt.aliases import Floats
from fastgbdt.losses import search
from fastgbdt.losses.target import Labels, Target
from fastgbdt.losses.totals import DerivativeTotals
from fastgbdt.parallel.reducer import Reducer


class Loss:
    """A loss and its options, with no data. It does not change once made.

    For a loss of your own, subclass this, and set ``name`` and ``link`` (a built-in link's name) if you wish.
    ``y`` and ``raw_score`` are shaped (rows,) or (rows, outputs). The library applies the weights. Define:

    - ``gradient(y, raw_score)``, which returns the gradient, or the gradient and the hessian;
    - optionally ``value(y, raw_score)``, each row's loss;
    - optionally ``search(y, raw_score, sample_weight)``, the best constant to add to these rows' scores.
    """

    name: str
    link: links.Link = links.IDENTITY
    n_outputs = 1
    unit_hessian = False  # the hessian is the row's weight
    has_curvature = True  # if not, Newton's step is of no use, and leaves come from the search
    has_value = True

    @property
    def largest_move(self) -> float:
        """The most that one Newton tree may move a raw score, at a learning rate of 0.1.

        Curvature changes exponentially along a logarithmic score, so Newton's step for a leaf far from its
        minimum overshoots by orders of magnitude, and the fit never recovers.
        """
        if self.link.kind != "values":
            return search.BOUNDED_STEP
        return 1.0 if self.link is links.LOG else math.inf

    def parameters(self) -> dict[str, Any]:
        """The options, in a form that JSON can hold."""
        return {}

    def check(self, target: Target) -> None:
        """Raise ValueError if the target is outside the loss's range."""
        self._require(np.isfinite(target.y), target.y, "finite y")

    def resolve(self, target: Target, reducer: Reducer) -> Loss:
        """This loss with whatever depends on the training rows settled, such as an option left at "auto"."""
        return self

    def bind(self, target: Target, reducer: Reducer, n_threads: int) -> BoundLoss:
        raise NotImplementedError

    def _require(self, is_valid: NDArray[np.bool_], values: NDArray[Any], rule: str) -> None:
        if not is_valid.all():
            row = int(np.argmin(np.atleast_2d(is_valid).all(axis=0)))
            raise ValueError(
                f"loss={self.name!r} requires {rule}, but row {row} has {values[..., row].tolist()}."
            )

    def __repr__(self) -> str:
        options = ", ".join(f"{name}={value!r}" for name, value in self.parameters().items())
        return f"{type(self).__name__}({options})"


class BoundLoss:
    """A loss on one shard's rows, none of weight zero. Scores are shaped (outputs, rows), offset included.

    A subclass gives the gradients and values. The searches here need nothing more, and suit any convex loss.
    """

    def __init__(self, loss: Loss, target: Target, reducer: Reducer, n_threads: int) -> None:
        self.loss, self.target, self.reducer, self.n_threads = loss, target, reducer, n_threads
        self.y = np.atleast_2d(target.y)
        self.weights = target.weights
        self.n_all_rows = reducer.locate(target.n_rows)[1]
        self.total_weight = float(self.n_all_rows) if self.weights is None else self.total(self.weights)

    def fill_gradients(self, scores: Floats, gradients: Floats, hessians: Floats | None) -> None:
        """Write the weighted loss's first and second derivatives with respect to each score."""
        raise NotImplementedError

    def gradients(self, scores: Floats, has_hessians: bool) -> _gradients.Gradients:
        """The derivatives as the grower reads them, which follow ``scores`` each time they are refreshed."""
        gradients, hessians = np.empty_like(scores), np.empty_like(scores) if has_hessians else None
        return _gradients.StoredGradients(
            gradients, hessians, lambda: self.fill_gradients(scores, gradients, hessians)
        )

    def weighted_values(self, scores: Floats) -> Floats:
        """Terms that sum to this shard's weighted loss."""
        raise NotImplementedError

    def value(self, scores: Floats) -> float:
        """The weighted mean loss over all shards."""
        return self.total(self.weighted_values(scores)) / self.total_weight

    def hessian_unit(self) -> float:
        """The natural size of the hessian of one row of weight 1."""
        return 1.0

    def extras(self, scores: Floats) -> dict[str, Floats]:
        """Whatever a model needs besides its trees, given the training rows' final scores."""
        return {}

    def baseline(self) -> Floats:
        """For each output, the constant that minimises the loss when added to the offset."""
        return self.search_root(self.offset())

    def search_root(self, scores: Floats) -> Floats:
        """For each output alone, the best constant to add to every row."""
        one_leaf = np.zeros(self.target.n_rows, np.int32)
        return np.concatenate(
            [self.search_leaves(scores, output, one_leaf, 1) for output in range(len(scores))]
        )

    def search_leaves(self, scores: Floats, output: int, leaves: Labels, n_nodes: int) -> Floats:
        """For each leaf, the constant to add to its rows' scores for ``output`` that minimises the loss."""
        slopes = self._slopes(scores, output, n_nodes, leaves, None)
        return search.find_minima(slopes, n_nodes, *self._reaches(scores, output))

    def overshoots(self, scores: Floats, output: int, leaves: Labels, moves: Floats) -> list[int]:
        """The leaves whose Newton moves go so far that they would diverge, despite ``largest_move``."""
        return []

    def search_line(self, scores: Floats, output: int, direction: Floats) -> float:
        """The multiple of ``direction``, at least 0, that minimises the loss when added to ``output``."""
        length = self.largest(direction)
        return max(0.0, self._search_along(scores, output, direction / length) / length) if length else 0.0

    def _search_along(self, scores: Floats, output: int, unit: Floats) -> float:
        """The best multiple, of either sign, of a direction whose largest entry is 1 in size."""
        slopes = self._slopes(scores, output, 1, None, unit)
        return float(search.find_minima(slopes, 1, *self._reaches(scores, output))[0])

    def _slopes(
        self, scores: Floats, output: int, n_steps: int, leaves: Labels | None, unit: Floats | None
    ) -> search.Slopes:
        """The loss's derivatives with respect to a step for each of the ``leaves``, or one along ``unit``."""
        derivatives = self._derivatives_after(scores, output)

        def slopes(steps: Floats) -> tuple[Floats, Floats | None]:
            gradient, hessian = derivatives(steps[0] * unit if leaves is None else self.by_row(steps, leaves))
            if unit is not None:
                gradient, hessian = gradient * unit, None if hessian is None else hessian * unit**2
            curvature = None if hessian is None else self._separate_totals(hessian, leaves, n_steps)
            return self._separate_totals(gradient, leaves, n_steps), curvature

        return slopes

    def _separate_totals(self, values: Floats, leaves: Labels | None, n_nodes: int) -> Floats:
        """Each leaf's total on a scale of its own, since one that is probed far off would swamp the rest."""
        if leaves is None or n_nodes == 1:
            return self.totals(values, leaves, n_nodes)
        largest = _sums.largest_by_label(np.ascontiguousarray(values), leaves, n_nodes)
        exponents = np.frexp(self.reducer.maximum(largest))[1]
        scales = np.ldexp(1.0, -exponents.clip(-1000, 1000))
        return self.totals(values * self.by_row(scales, leaves), leaves, n_nodes) / scales

    def _reaches(self, scores: Floats, output: int) -> tuple[float, float]:
        """How far a search looks at first, and at most."""
        return search.FIRST_REACH, search.LAST_REACH

    def _derivatives_after(self, scores: Floats, output: int) -> search.Slopes:
        """A function from a move of each row's score for ``output`` to the derivatives there."""
        moved, gradients = scores.copy(), np.empty_like(scores)

        def derivatives(moves: Floats) -> tuple[Floats, None]:
            np.add(scores[output], moves, out=moved[output])
            self.fill_gradients(moved, gradients, None)
            return gradients[output], None

        return derivatives

    def offset(self) -> Floats:
        offset = self.target.offset
        return np.zeros((self.loss.n_outputs, self.target.n_rows)) if offset is None else offset

    def row_weights(self) -> Floats:
        return np.ones(self.target.n_rows) if self.weights is None else self.weights

    def weigh(self, values: Floats) -> Floats:
        return values if self.weights is None else values * self.weights

    def total(self, values: Floats) -> float:
        return self.reducer.total(values, self.n_threads)

    def totals(self, values: Floats, labels: Labels | None, n_labels: int) -> Floats:
        return self.reducer.totals(values, labels, n_labels, self.n_threads)

    def by_row(self, values: Floats, leaves: Labels) -> Floats:
        """The value of each row's leaf."""
        return _sums.take(np.ascontiguousarray(values), leaves, self.n_threads)

    def leaf_weights(self, leaves: Labels, n_nodes: int) -> Floats:
        return self.totals(self.row_weights(), leaves, n_nodes)

    def mean_hessian(self) -> float:
        """The mean hessian of one row of weight 1, at the best constant."""
        gradients, hessians = np.empty((2, self.loss.n_outputs, self.target.n_rows))
        self.fill_gradients(self.offset() + self.baseline()[:, None], gradients, hessians)
        return self.total(hessians.ravel()) / (self.total_weight * self.loss.n_outputs)

    def mean(self, values: Floats) -> float:
        return self.total(self.weigh(values)) / self.total_weight

    def largest(self, values: Floats) -> float:
        """The largest absolute value in any shard."""
        return max(self.reducer.gather(_sums.largest_magnitude(values.ravel(), self.n_threads)))


class BoundFormula(BoundLoss):
    """A loss that is a compiled formula of one score and one target, with one parameter for each output."""

    def __init__(
        self,
        loss: Loss,
        target: Target,
        reducer: Reducer,
        n_threads: int,
        formula: str,
        parameter: float | tuple[float, ...] = 0.0,
    ) -> None:
        super().__init__(loss, target, reducer, n_threads)
        self.formula = _gradients.FORMULAS[formula]
        self.parameters = np.full(loss.n_outputs, parameter, np.float64)

    def fill_gradients(self, scores: Floats, gradients: Floats, hessians: Floats | None) -> None:
        derivatives = self.gradients(scores, hessians is not None)
        derivatives.refresh(self.n_threads)
        derivatives.write(0, gradients, hessians, self.n_threads)

    def gradients(self, scores: Floats, has_hessians: bool) -> _gradients.Gradients:
        return _gradients.FormulaGradients(
            self.y, self.weights, scores, has_hessians, self.formula, self.parameters
        )

    def weighted_values(self, scores: Floats) -> Floats:
        values = np.empty(self.target.n_rows)
        self.formula.fill_values(self.y, self.weights, self.parameters, scores, values, self.n_threads)
        return values

    def y_of(self, output: int) -> Floats:
        y: Floats = self.y[output % len(self.y)]
        return y

    def residuals(self, scores: Floats, output: int) -> Floats:
        residuals: Floats = self.y_of(output) - scores[output]
        return residuals

    def _alone(self, scores: Floats, output: int) -> tuple[Floats, Floats]:
        """The target and score that give one output's derivatives by the formula, with the others held."""
        return self.y_of(output), scores[output]

    def _slopes(
        self, scores: Floats, output: int, n_steps: int, leaves: Labels | None, unit: Floats | None
    ) -> search.Slopes:
        y, score = self._alone(scores, output)
        taken, parameters = np.zeros(n_steps), self.parameters[output : output + 1]
        source = _gradients.MovedGradients(
            y[None], self.weights, score[None], True, self.formula, parameters, taken, leaves, unit
        )
        totals = DerivativeTotals(source, leaves, n_steps, self.reducer, self.n_threads)

        def slopes(steps: Floats) -> tuple[Floats, Floats]:
            taken[:] = steps
            return totals.take()

        return slopes


def ratio(numerators: Floats, denominators: Floats) -> Floats:
    """The quotients, with 0 where the denominator is 0."""
    return np.divide(numerators, denominators, out=np.zeros_like(numerators), where=denominators != 0)


def real_option(name: str, value: object, rule: str, is_valid: Callable[[float], bool]) -> float:
    """Check one of a loss's options."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be {rule}, not {value!r}.")
    if not is_valid(float(value)):
        raise ValueError(f"{name} must be {rule}, not {value!r}.")
    return float(value)
