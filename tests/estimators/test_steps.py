"""The step rules and pruning, against brute force."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize_scalar
from sklearn.tree import DecisionTreeRegressor
from tasks import table, task

from fastgbdt import GBDTRegressor
from fastgbdt.trees.forest import LEAF

STEPS = ["newton", "gradient", "line_search", "leaf_search"]
LOSSES = {
    "squared_error": lambda y, raw: (y - raw) ** 2 / 2,
    "absolute_error": lambda y, raw: abs(y - raw),
    "quantile": lambda y, raw: np.maximum(0.8 * (y - raw), 0.2 * (raw - y)),
    "poisson": lambda y, raw: np.exp(raw) - y * raw,
    "gamma": lambda y, raw: raw + y * np.exp(-raw),
    "binary": lambda y, raw: np.logaddexp(0, raw) - y * raw,
    "exponential": lambda y, raw: np.exp((1 - 2 * y) * raw),
}
KINKED = ("absolute_error", "quantile")


@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize(("max_iter", "expected"), [(1, [15, 15, 25, 25]), (2, [14, 16, 24, 26])])
def test_the_worked_example(step, max_iter, expected):
    X, ages = [[0, 1], [0, 0], [1, 1], [1, 0]], [14, 16, 24, 26]
    regressor = GBDTRegressor(max_depth=1, min_samples_leaf=1, learning_rate=1, early_stopping=False)
    regressor.set_params(max_iter=max_iter, step=step).fit(X, ages)
    assert_allclose(regressor.model_.first_rounds(0).predict(X), 20)
    assert_allclose(regressor.predict(X), expected)


def least(function):
    return minimize_scalar(function, bounds=(-50, 50), options={"xatol": 1e-10}).fun


@pytest.mark.parametrize("name", LOSSES)
@pytest.mark.parametrize("step", STEPS)
def test_a_round_takes_the_step_that_its_rule_defines(name, step):
    rate, limits = 0.25, {"max_leaf_nodes": 5, "min_samples_leaf": 60}
    estimator, arguments = task(name, 600, step=step, max_iter=2, learning_rate=rate, **limits)
    X, y, weights = arguments["X"].round(1), arguments["y"] * 1.0, np.linspace(0.5, 2, 600)
    # The offset keeps rows off a kink, where the gradient is a matter of convention.
    offset = np.linspace(-0.1, 0.1, 600)
    estimator.fit(X, y, weights, offset=offset)
    before, after = (scores[:, 0] for scores in estimator.model_.staged_scores(X, offset=offset))
    moves, leaves = (after - before) / rate, estimator.apply(X)[:, 1].ravel()
    masks = [leaves == leaf for leaf in np.unique(leaves)]

    def losses(move):
        return weights * LOSSES[name](y, before + move)

    gradients = (losses(1e-7) - losses(-1e-7)) / 2e-7
    is_newton = step == "newton" and name not in KINKED
    hessians = (losses(1e-4) - 2 * losses(0) + losses(-1e-4)) / 1e-8 if is_newton else weights
    direction = sum(mask * -gradients[mask].sum() / hessians[mask].sum() for mask in masks)
    best_tree = DecisionTreeRegressor(**limits).fit(X, -gradients / hessians, hessians).predict(X)
    assert hessians @ direction**2 == pytest.approx(hessians @ best_tree**2, rel=1e-4)
    if is_newton or step == "gradient":
        assert_allclose(moves, direction, rtol=1e-4)
    elif step == "line_search":
        assert_allclose(moves / direction, moves[0] / direction[0], rtol=1e-4)
        assert losses(moves).sum() == pytest.approx(least(lambda t: losses(t * direction).sum()))
    else:
        best = sum(least(lambda t, mask=mask: losses(t)[mask].sum()) for mask in masks)
        assert losses(moves).sum() == pytest.approx(best, rel=1e-4)


def prunings(nodes, leaves, node=0):
    """Every subtree under ``node``, as a list of its leaves' masks of rows. The first has one leaf."""
    if nodes["feature"][node] == LEAF:
        return [[leaves == node]]
    lefts, rights = (prunings(nodes, leaves, nodes["left"][node] + side) for side in (0, 1))
    return [[lefts[0][0] | rights[0][0]], *(left + right for left, right in itertools.product(lefts, rights))]


@pytest.mark.parametrize("ccp_alpha", [0.01, 0.03, 0.06, 0.1, 0.2, 5])
@pytest.mark.parametrize("subsample", [1.0, 0.6])
def test_pruning_finds_the_cheapest_subtree(ccp_alpha, subsample):
    (X, y), weights = table(), np.linspace(1, 5, 400)
    options = {"max_iter": 1, "learning_rate": 1, "max_leaf_nodes": 12, "early_stopping": False}
    full = GBDTRegressor(**options, subsample=subsample).fit(X, y, weights)
    pruned = GBDTRegressor(**options, subsample=subsample, ccp_alpha=ccp_alpha).fit(X, y, weights)

    def cost(fitted, n_leaves):
        return np.average((y - fitted) ** 2 / 2, weights=weights) + ccp_alpha * n_leaves

    costs = [
        cost(sum(mask * np.average(y[mask], weights=weights[mask]) for mask in masks), len(masks))
        for masks in prunings(full.model_.forest.nodes, full.apply(X)[:, 0])
    ]
    assert cost(pruned.predict(X), len(np.unique(pruned.apply(X)))) == pytest.approx(min(costs))


@pytest.mark.parametrize(("l1", "l2", "expected"), [(0, 2, 2.5), (4, 0, 3), (4, 2, 1.5), (11, 0, 0)])
def test_l1_and_l2_shrink_a_leaf(l1, l2, expected):
    regressor = GBDTRegressor(max_iter=1, learning_rate=1, min_samples_leaf=1, early_stopping=False)
    regressor.set_params(l1_regularization=l1, l2_regularization=l2).fit([[0], [0], [1], [1]], [-5, -5, 5, 5])
    assert_allclose(regressor.predict([[0], [1]]), [-expected, expected])


def test_min_child_weight_bounds_every_leaf():
    estimator, arguments = task("squared_error", min_samples_leaf=1, min_child_weight=7)
    nodes = estimator.fit(**arguments, sample_weight=np.linspace(0.1, 1, 400)).model_.forest.nodes
    assert 7 - 1e-4 <= nodes["cover"].min() < 8


def test_many_bins_tell_every_value_apart():
    X = np.arange(3000.0)[:, None]
    regressor = GBDTRegressor(max_iter=1, learning_rate=1, max_bins=65_535, early_stopping=False)
    assert_allclose(regressor.fit(X, X[:, 0] > 1234).predict(X), X[:, 0] > 1234, atol=1e-12)
