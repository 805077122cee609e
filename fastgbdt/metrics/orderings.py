"""Metrics of the order in which the scores put the rows.

AUC and concordance compare every pair of rows, so each shard gathers all the scores.
"""

import statistics

import numpy as np

from fastgbdt import _survival
from fastgbdt.aliases import Floats
from fastgbdt.losses import BoundLoss, LambdaRank
from fastgbdt.losses.target import Labels
from fastgbdt.metrics.means import Score
from fastgbdt.parallel.reducer import ALONE


def _dense_ranks(score: Floats) -> tuple[Labels, int]:
    distinct, ranks = np.unique(score, return_inverse=True)
    return ranks.astype(np.int32), len(distinct)


def roc_auc(rows: BoundLoss) -> Score:
    """With several labels, the mean of their areas."""
    labels, weights = rows.reducer.concatenate(rows.y, axis=1), rows.reducer.concatenate(rows.row_weights())
    if (labels.min(axis=1) == labels.max(axis=1)).any():
        raise ValueError("scoring='roc_auc' requires both classes among the rows it scores.")

    def area(y: Floats, score: Floats) -> float:
        ranks, n_ranks = _dense_ranks(score)
        negative, positive = (ALONE.totals(weights * side, ranks, n_ranks) for side in (1 - y, y))
        negative, positive = negative / ALONE.total(negative), positive / ALONE.total(positive)
        return ALONE.total(positive * (np.cumsum(negative) - 0.5 * negative))

    return lambda scores: statistics.fmean(
        map(area, labels, rows.reducer.concatenate(scores, axis=1), strict=True)
    )


def ndcg(rows: BoundLoss) -> Score:
    """At the loss's ``ndcg_at`` if it has one."""
    if rows.target.groups is None:
        raise ValueError("scoring='ndcg' requires groups, with one query id for each row.")
    loss = rows.loss if isinstance(rows.loss, LambdaRank) else LambdaRank()
    loss.check(rows.target)
    bound = loss.bind(rows.target, rows.reducer, rows.n_threads)
    return lambda scores: 1.0 - bound.value(scores)


def concordance(rows: BoundLoss) -> Score:
    """Harrell's index: of the pairs in which one row is known to fail first, the share ranked that way.

    A pair weighs the product of its rows' weights. If there is no such pair, the index is one half.
    """
    target = rows.target
    times = rows.reducer.concatenate(target.y)
    events = rows.reducer.concatenate(np.ones(target.n_rows, bool) if target.event is None else target.event)
    order = np.lexsort((events, -times))
    times, is_event, weights = (
        times[order],
        events[order].view(np.uint8),
        rows.reducer.concatenate(rows.row_weights())[order],
    )
    risk_sign = 1.0 if rows.loss.name == "cox" else -1.0

    def score(scores: Floats) -> float:
        ranks = _dense_ranks(risk_sign * rows.reducer.concatenate(scores[0])[order])
        concordant, comparable = _survival.count_concordant(times, is_event, weights, *ranks)
        return concordant / comparable if comparable else 0.5

    return score
