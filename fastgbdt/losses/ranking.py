"""LambdaMART: gradients that raise NDCG, the discounted gain of a query's top rows over its best possible."""

import math
import warnings
from typing import Any

import numpy as np

from fastgbdt import _math, _ranking
from fastgbdt.aliases import Floats
from fastgbdt.losses import search
from fastgbdt.losses.base import BoundLoss, Loss, ratio, real_option
from fastgbdt.losses.target import Labels, Target
from fastgbdt.parallel.reducer import Reducer

_LN_2 = 0.6931471805599453
_TOP_RELEVANCE = 31
_MOST_PAIRS = 500_000_000  # in one query, whose pairs Ctrl-C cannot interrupt


class LambdaRank(Loss):
    """The value is 1 - NDCG at rank ``ndcg_at``, with gain 2^y - 1 and discount 1 / log2(1 + rank).

    A query weighs the mean of its rows' weights. One with no relevant row has an NDCG of 1.
    """

    name = "lambdarank"

    def __init__(self, ndcg_at: int = 10) -> None:
        rule = "a whole number of at least 1"
        self.ndcg_at = int(real_option("ndcg_at", ndcg_at, rule, lambda x: 1 <= x < math.inf and x % 1 == 0))

    @property
    def largest_move(self) -> float:
        return search.BOUNDED_STEP

    def parameters(self) -> dict[str, Any]:
        return {"ndcg_at": self.ndcg_at}

    def check(self, target: Target) -> None:
        if target.groups is None:
            raise ValueError("loss='lambdarank' requires groups, with one query id for each row.")
        y = target.y
        self._require((y >= 0) & (y <= _TOP_RELEVANCE), y, f"a relevance from 0 to {_TOP_RELEVANCE}")

    def resolve(self, target: Target, reducer: Reducer) -> LambdaRank:
        assert target.groups is not None
        if not reducer.any((np.bincount(target.groups) > 1).any()):
            warnings.warn(
                "No two rows share an id in groups, so there is no order to learn. Give each row its "
                "query's id.",
                stacklevel=2,
            )
        return self

    def bind(self, target: Target, reducer: Reducer, n_threads: int) -> BoundLoss:
        return _BoundLambdaRank(self, target, reducer, n_threads)


def _check_pairs(n_rows: int, ndcg_at: int) -> None:
    if n_rows * min(n_rows, ndcg_at) > _MOST_PAIRS:
        raise ValueError(
            f"ndcg_at={ndcg_at} on a query of {n_rows:,} rows compares over {_MOST_PAIRS:,} pairs in every "
            f"round. Lower it to {_MOST_PAIRS // n_rows} or less, or divide the query in groups."
        )


class _BoundLambdaRank(BoundLoss):
    """Group codes are global. Every shard ranks its own queries, and all of any that span shards.

    NDCG is a staircase, so the searches minimise what the gradients are exact for: the logistic loss over
    pairs, with each pair's weight held as it is at the starting scores.
    """

    def __init__(self, loss: LambdaRank, target: Target, reducer: Reducer, n_threads: int) -> None:
        super().__init__(loss, target, reducer, n_threads)
        assert target.groups is not None
        codes, n_shards = np.unique(reducer.concatenate(np.unique(target.groups)), return_counts=True)
        spanning = codes[n_shards > 1]
        self.is_spanning, self.is_shared = len(spanning) > 0, np.isin(target.groups, spanning)
        n_shared = int(self.is_shared.sum())
        first_shared = target.n_rows - n_shared + reducer.locate(n_shared)[0]
        places = (
            np.where(self.is_shared, first_shared + self.is_shared.cumsum(), (~self.is_shared).cumsum()) - 1
        )
        self.own_rows = places if self.is_spanning else slice(None)

        y = self._whole(target.y)
        codes, queries, sizes = np.unique(self._whole(target.groups), return_inverse=True, return_counts=True)
        _check_pairs(max(reducer.gather(int(sizes.max(initial=0)))), loss.ndcg_at)
        # Within a query the less relevant come first and so win ties: a tie is never mistaken for success.
        order = np.lexsort((y, queries)).astype(np.int32)
        starts = np.concatenate([[0], np.cumsum(sizes)])
        gains = _math.exp(_LN_2 * y) - 1.0
        discounts = _LN_2 / _math.log(np.arange(2, min(loss.ndcg_at, int(sizes.max(initial=1))) + 2))
        self.queries = _ranking.Queries(order, starts, gains.take(order), discounts, n_threads)
        self.best_gains = self.queries.discounted_gains(gains)
        shares = ratio(gains, self.best_gains[queries])
        self.queries = _ranking.Queries(order, starts, shares.take(order), discounts, n_threads)

        self.query_weights = np.bincount(queries, self._whole(self.row_weights())) / sizes
        self.counts_here = ~np.isin(codes, spanning) | (reducer.rank == 0)
        self.dampers = np.ones(len(sizes))
        self.total_query_weight = self.total(self._once(self.query_weights))

    def _whole(self, values: Any) -> Any:
        """A value for each row ranked here: those of this shard alone, then of the spanning queries."""
        if not self.is_spanning:
            return values
        return np.concatenate([values[~self.is_shared], self.reducer.concatenate(values[self.is_shared])])

    def _once(self, by_query: Floats) -> Floats:
        """This shard's part of a sum over queries."""
        return np.compress(self.counts_here, by_query)

    def _derive(self, anchors: Floats, scores: Floats | None) -> tuple[Floats, Floats]:
        gradient, hessian = np.empty((2, len(anchors)))
        self.queries.fill_gradients(anchors, scores, self.query_weights, self.dampers, gradient, hessian)
        return gradient[self.own_rows], hessian[self.own_rows]

    def fill_gradients(self, scores: Floats, gradients: Floats, hessians: Floats | None) -> None:
        gradients[0], hessian = self._derive(self._whole(scores[0]), None)
        if hessians is not None:
            hessians[0] = hessian

    def value(self, scores: Floats) -> float:
        shortfalls = np.where(
            self.best_gains > 0, 1.0 - self.queries.discounted_gains(self._whole(scores[0])), 0
        )
        return self.total(self._once(shortfalls * self.query_weights)) / self.total_query_weight

    def baseline(self) -> Floats:
        return np.zeros(1)

    def search_leaves(self, scores: Floats, output: int, leaves: Labels, n_nodes: int) -> Floats:
        """Pairs couple the leaves, so this is the best multiple of Newton's values for them all."""
        gradient, hessian = self._derive(self._whole(scores[0]), None)
        steps = -ratio(self.totals(gradient, leaves, n_nodes), self.totals(hessian, leaves, n_nodes))
        return steps * self.search_line(scores, output, self.by_row(steps, leaves))

    def _derivatives_after(self, scores: Floats, output: int) -> search.Slopes:
        anchors = self._whole(scores[0])
        self._derive(anchors, None)
        return lambda moves: (self._derive(anchors, anchors + self._whole(moves))[0], None)
