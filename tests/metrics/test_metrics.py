import functools

import numpy as np
import pytest
from loss_cases import draw_case
from sklearn import metrics

from fastgbdt.metrics import METRICS
from fastgbdt.parallel.reducer import ALONE, run_shards


def score(name, case, reducer=ALONE):
    return METRICS[name].bind(case.target, case.loss, reducer, 1)(case.scores)


def reference(name, case):
    target, raw = case.target, case.scores[0]
    if name == "ndcg":
        return 1 - case.bind().value(case.scores)
    if name == "concordance":
        time, risk = target.y, raw if case.loss.name == "cox" else -raw
        outlives = (time[:, None] < time) | ((time[:, None] == time) & ~target.event)
        weights = np.outer(target.weights * target.event, target.weights) * outlives
        return np.average((np.sign(risk[:, None] - risk) + 1) / 2, weights=weights)
    predictions, has_classes = case.loss.link.apply(case.scores.T), case.loss.link.kind == "classes"
    if name == "accuracy":
        predictions = predictions.argmax(axis=1) if has_classes else predictions > 0.5
    elif name == "roc_auc" and has_classes:
        predictions = predictions[:, 1]
    function = {
        "neg_mean_squared_error": metrics.mean_squared_error,
        "neg_root_mean_squared_error": metrics.root_mean_squared_error,
        "neg_mean_absolute_error": metrics.mean_absolute_error,
        "r2": metrics.r2_score,
        "accuracy": metrics.accuracy_score,
        "neg_log_loss": metrics.log_loss,
        "roc_auc": metrics.roc_auc_score,
    }[name]
    return function(target.y.T, predictions, sample_weight=target.weights) * (-1 if "neg" in name else 1)


LOSSES = [
    "squared_error of 3",
    "poisson",
    "binary",
    "multiclass",
    "multilabel",
    "exponential",
    "lambdarank",
    "cox",
    "aft",
]
PAIRS = [
    (name, loss)
    for name, metric in METRICS.items()
    for loss in (["lambdarank"] if name == "ndcg" else LOSSES)
    if metric.suits(draw_case(loss).loss)
]


def test_every_metric_is_tried():
    assert {name for name, _ in PAIRS} == set(METRICS)


@pytest.mark.parametrize(("name", "loss"), PAIRS)
def test_metrics_match_their_definitions_on_any_shards(name, loss):
    case = draw_case(loss)
    case = case._replace(scores=case.scores.round(1))
    whole = score(name, case)
    assert whole == pytest.approx(reference(name, case), rel=1e-12)
    parts = [case.take(rows) for rows in np.split(np.arange(203), [70, 70])]
    assert run_shards([functools.partial(score, name, part) for part in parts]) == [whole] * 3


@pytest.mark.parametrize(
    ("name", "loss", "message"),
    [
        ("accuracy", "squared_error", "scoring='accuracy' does not apply to loss='squared_error'"),
        ("r2", "quantile list", "does not apply"),
        ("roc_auc", "multiclass", "does not apply"),
        ("roc_auc", "binary", "requires both classes"),
    ],
)
def test_a_metric_that_cannot_be_taken_is_named(name, loss, message):
    with pytest.raises(ValueError, match=message):
        score(name, draw_case(loss).take(np.array([0])))
