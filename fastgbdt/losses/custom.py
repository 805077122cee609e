"""A user's own loss. It sees read-only arrays with rows first, and its answers are checked."""

import copy
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastgbdt import links
from fastgbdt.aliases import Floats
from fastgbdt.losses import search
from fastgbdt.losses.base import BoundLoss, Loss
from fastgbdt.losses.target import Labels, Target
from fastgbdt.parallel.reducer import Reducer

_MOST_SWEEPS = 20


class CustomLoss(Loss):
    """Wraps a function or a user's ``Loss``. Unless it sets them, its link and outputs are ``like``'s."""

    def __init__(self, definition: Loss | Callable[[Floats, Floats], Any], like: Loss) -> None:
        self.definition, self.link, self.n_outputs = definition, like.link, like.n_outputs
        self.name = getattr(definition, "__name__", type(definition).__name__)
        self.value_function = self.search_function = None
        if isinstance(definition, Loss):
            self.gradient_function = getattr(definition, "gradient", None)
            self.value_function = getattr(definition, "value", None)
            self.search_function = getattr(definition, "search", None)
            self._adopt(definition, like)
        else:
            self.gradient_function = definition
        if not callable(self.gradient_function):
            raise TypeError(f"The Loss subclass {self.name} must define gradient(y, raw_score).")
        self.has_value = self.value_function is not None

    def _adopt(self, definition: Loss, like: Loss) -> None:
        self.name = str(getattr(definition, "name", self.name))
        self.has_curvature = definition.has_curvature
        if definition.link is not Loss.link:
            self.link = links.get_link(getattr(definition.link, "name", definition.link))  # type: ignore[arg-type]
        if definition.n_outputs != 1 and like.link.kind == "values":
            self.n_outputs = definition.n_outputs
        fitting = [like.link.name, "half_logit"] if like.link is links.LOGIT else [like.link.name]
        if like.link.kind == "values":
            fitting = [name for name, link in links.LINKS.items() if link.kind == "values"]
        if self.link.name not in fitting:
            raise ValueError(
                f"loss={self.name!r} has the link {self.link.name!r}, but this task takes {fitting}."
            )

    def parameters(self) -> dict[str, Any]:
        return self.definition.parameters() if isinstance(self.definition, Loss) else {}

    def resolve(self, target: Target, reducer: Reducer) -> CustomLoss:
        bound = self.bind(target, reducer, 1)
        hessians = bound.derivatives(bound.offset())[1]
        if self.search_function is None:
            bound.check_sign()
        resolved = copy.copy(self)
        resolved.has_curvature &= any(reducer.gather(hessians is not None and bool(hessians.any())))
        if resolved.has_curvature and self.largest_move == math.inf:
            resolved.has_curvature = not bound.is_mostly_flat()
        return resolved

    def bind(self, target: Target, reducer: Reducer, n_threads: int) -> _BoundCustom:
        return _BoundCustom(self, target, reducer, n_threads)


def _for_user(values: Floats) -> Floats:
    view: Floats = values[0] if len(values) == 1 else values.T
    view.flags.writeable = False
    return view


class _BoundCustom(BoundLoss):
    loss: CustomLoss
    # Where `overshoots` looked last, and the derivatives there: usually the next round's.
    ahead: tuple[Floats, tuple[Floats, Floats | None]] | None = None

    def _checked(self, answer: Any, what: str, shape: tuple[int, ...]) -> Floats:
        prefix = f"The {what} from loss={self.loss.name!r}"
        values = np.asarray(answer)
        if values.dtype.kind not in "biuf":
            raise TypeError(
                f"{prefix} must be an array of real numbers, not {type(answer).__name__} of {values.dtype}."
            )
        if values.shape != shape:
            raise ValueError(f"{prefix} has shape {values.shape}, but must have shape {shape}.")
        by_output = np.atleast_2d(values.T).astype(np.float64, copy=False)
        self.loss._require(np.isfinite(by_output), np.atleast_1d(values.T), f"a finite {what}")
        return by_output

    def derivatives(self, scores: Floats) -> tuple[Floats, Floats | None]:
        """The user's gradients and any hessians, unweighted and shaped (outputs, rows)."""
        assert self.loss.gradient_function is not None
        self.ahead = None  # the user's function may fill the same arrays again
        raw_score = _for_user(scores)
        answer = self.loss.gradient_function(_for_user(self.y), raw_score)
        if not (isinstance(answer, tuple) and len(answer) == 2):
            return self._checked(answer, "gradient", raw_score.shape), None
        gradients = self._checked(answer[0], "gradient", raw_score.shape)
        hessians = self._checked(answer[1], "hessian", raw_score.shape)
        self.loss._require(hessians >= 0, _for_user(hessians).T, "a non-negative hessian")
        return gradients, hessians

    def fill_gradients(self, scores: Floats, gradients: Floats, hessians: Floats | None) -> None:
        ahead = self.ahead
        first, second = ahead[1] if ahead and np.array_equal(ahead[0], scores) else self.derivatives(scores)
        weights = 1.0 if self.weights is None else self.weights
        np.multiply(first, weights, out=gradients)
        if hessians is not None:
            if second is None and self.loss.has_curvature:
                raise ValueError(
                    f"loss={self.loss.name!r} returned a hessian at first, and now returns none."
                )
            np.multiply(1.0 if second is None else second, weights, out=hessians)

    def weighted_values(self, scores: Floats) -> Floats:
        if self.loss.value_function is None:
            raise ValueError(
                f"scoring='loss' needs the value of loss={self.loss.name!r}, which gives only a gradient. "
                "Subclass Loss and define value(y, raw_score), or choose another scoring."
            )
        answer = self.loss.value_function(_for_user(self.y), _for_user(scores))
        return self.weigh(self._checked(answer, "value", (self.target.n_rows,))[0])

    def hessian_unit(self) -> float:
        return (self.mean_hessian() if self.loss.has_curvature else 0.0) or 1.0

    def baseline(self) -> Floats:
        # The outputs may be coupled, so each is solved in turn until none moves.
        baseline, one_leaf = np.zeros(self.loss.n_outputs), np.zeros(self.target.n_rows, np.int32)
        for _ in range(_MOST_SWEEPS if len(baseline) > 1 else 1):
            earlier = baseline.copy()
            for output in range(len(baseline)):
                baseline[output] += self.search_leaves(
                    self.offset() + baseline[:, None], output, one_leaf, 1
                )[0]
            if np.allclose(baseline, earlier, rtol=1e-6, atol=0):
                break
        return baseline

    def search_leaves(self, scores: Floats, output: int, leaves: Labels, n_nodes: int) -> Floats:
        if self.loss.search_function is None:
            return super().search_leaves(scores, output, leaves, n_nodes)
        whole = self.reducer.concatenate
        y, scores = whole(self.y, axis=1), whole(scores, axis=1)
        weights, leaves = whole(self.row_weights()), whole(leaves)
        steps, shape = np.zeros(n_nodes), (len(scores),) if len(scores) > 1 else ()
        ends = np.cumsum(np.bincount(leaves, minlength=n_nodes))
        for leaf, rows in enumerate(np.split(np.argsort(leaves, kind="stable"), ends[:-1])):
            if len(rows):
                answer = self.loss.search_function(
                    _for_user(y[:, rows]), _for_user(scores[:, rows]), weights[rows]
                )
                steps[leaf] = self._checked(answer, "search result", shape)[0, output]
        return steps

    def check_sign(self) -> None:
        """Refuse a gradient under which a constant score has a worst value and no best one."""
        scores = self.offset()
        derivatives, reaches = self._derivatives_after(scores, 0), self._reaches(scores, 0)

        def has_minimum(sign: int) -> bool:
            def slopes(steps: Floats) -> tuple[Floats, None]:
                return sign * self.totals(derivatives(steps)[0], None, 1), None

            return bool(abs(search.find_minima(slopes, 1, *reaches)[0]) != search.BOUNDED_STEP)

        gradients = derivatives(np.zeros(1))[0]
        # Gradients that cancel, as over pairs of rows, have a sum whose sign is only rounding.
        has_slope = abs(self.total(gradients)) > 1e-6 * self.total(abs(gradients))
        if has_slope and not has_minimum(1) and has_minimum(-1):
            raise ValueError(
                f"The gradient from loss={self.loss.name!r} has the wrong sign: it falls as raw_score rises. "
                "For squared error it is raw_score - y."
            )

    def is_mostly_flat(self) -> bool:
        """Whether, from the best constant, Newton's step would take most rows beyond any search's reach."""
        scores = self.offset() + self.baseline()[:, None]
        gradients, hessians = np.empty_like(scores), np.empty_like(scores)
        self.fill_gradients(scores, gradients, hessians)
        return any(
            self.mean(1.0 * (abs(gradient) > hessian * self._reaches(scores, output)[1])) > 0.5
            for output, (gradient, hessian) in enumerate(zip(gradients, hessians, strict=True))
        )

    def overshoots(self, scores: Floats, output: int, leaves: Labels, moves: Floats) -> list[int]:
        if self.loss.largest_move < math.inf:
            return []

        def passes_minimum(share: float) -> NDArray[np.bool_]:
            moved = scores.copy()
            moved[output] += self.by_row(share * moves, leaves)
            with np.errstate(over="ignore"):
                self.ahead = moved, self.derivatives(moved)
            slopes = self.totals(self.weigh(self.ahead[1][0][output]), leaves, len(moves))
            return np.sign(slopes) * moves > 0

        # A move that passes the minimum before its halfway point ends further from it than it began.
        return np.flatnonzero(passes_minimum(0.5)).tolist() if passes_minimum(1).any() else []

    def _reaches(self, scores: Floats, output: int) -> tuple[float, float]:
        # Scores may be on the scale of y or on a logarithmic one, where a long first stride would overflow.
        size = self.largest(self.y) + self.largest(scores[output])
        return min(size, 1.0) or 1.0, search.LAST_REACH + 2 * size

    def _derivatives_after(self, scores: Floats, output: int) -> search.Slopes:
        moved = scores.copy()

        def derivatives(moves: Floats) -> tuple[Floats, Floats | None]:
            np.add(scores[output], moves, out=moved[output])
            with np.errstate(over="ignore"):
                gradients, hessians = self.derivatives(moved)
            return self.weigh(gradients[output]), None if hessians is None else self.weigh(hessians[output])

        return derivatives
