"""Constraints hold under every loss, step rule and sampling mode."""

import numpy as np
import pandas as pd
import pytest
from fitting import fingerprint
from tasks import TASKS, table, task

from fastgbdt import GBDTClassifier, GBDTRegressor

STEPS = ["newton", "gradient", "line_search", "leaf_search"]
SAMPLINGS = [{}, {"subsample": 0.5}, {"subsample": 0.5, "sampling": "uniform"}]
COMPANIONS = [
    {},
    {"ccp_alpha": 1e-3},
    {"l1_regularization": 0.5, "l2_regularization": 1},
    {"max_features": 0.5, "max_thresholds": 3},
]


def constrained_models(name, step, **constraints):
    """A model for each sampling mode, with missing values, weights and a seeded choice of other options."""
    seed = list(TASKS).index(name) * len(STEPS) + STEPS.index(step)
    random = np.random.default_rng(seed)
    for sampling in SAMPLINGS:
        options = {"max_iter": 4, "learning_rate": 0.6, "min_samples_leaf": 4, **random.choice(COMPANIONS)}
        estimator, arguments = task(name, 300, seed, step=step, **sampling, **options, **constraints)
        arguments["X"][random.random((300, 4)) < 0.05] = np.nan
        weights = random.uniform(0.2, 3, 300) if name != "lambdarank" and random.random() < 0.5 else None
        yield estimator.fit(**arguments, sample_weight=weights).model_, arguments["X"]


def slopes(predict, X, column):
    """The changes in the predictions for some rows as one column climbs through its range."""
    grid = np.linspace(-1.1, 1.1, 100)
    rows = np.repeat(X[:40], len(grid), axis=0)
    rows[:, column] = np.tile(grid, 40)
    return np.diff(predict(rows).reshape(40, len(grid), -1), axis=1)


@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize("name", [name for name in TASKS if name != "multiclass"])
def test_monotonic_constraints_hold(name, step):
    for model, X in constrained_models(name, step, monotonic_cst=[1, -1, 0, 0]):
        rises, falls, free = (slopes(model.decision_function, X, column) for column in range(3))
        assert rises.min() >= 0
        assert falls.max() <= 0
        assert rises.any() or falls.any()
        assert free.min() < 0 < free.max()


def branches(model):
    """The set of columns on the way to each node."""
    forest = model.forest
    for start, end in zip(forest.tree_starts, forest.tree_starts[1:], strict=False):
        used = {0: frozenset()}
        for number, node in enumerate(forest.nodes[start:end]):
            if node["feature"] >= 0:
                column = model.schema.features[node["feature"]].column
                used[node["left"]] = used[node["left"] + 1] = used[number] | {column}
        yield from used.values()


@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize("name", TASKS)
def test_interaction_constraints_hold(name, step):
    for model, _ in constrained_models(name, step, interaction_cst=[{0, 1}, {1, 2}]):
        used = set(branches(model))
        assert all(columns <= {0, 1} or columns <= {1, 2} or columns == {3} for columns in used)
        assert max(map(len, used)) == 2


@pytest.mark.parametrize(("shorthand", "most"), [("no_interactions", 1), ("pairwise", 2), (None, 4)])
def test_the_shorthands(shorthand, most):
    regressor = GBDTRegressor(max_iter=20, min_samples_leaf=3, interaction_cst=shorthand).fit(*table())
    assert max(map(len, branches(regressor.model_))) == most


def test_names_mean_their_positions_beside_categories():
    X, y = table(2000)
    frame = pd.DataFrame({"kind": (X[:, 2] * 400).round().astype(str), "up": X[:, 0], "down": X[:, 1]})
    by_name = GBDTRegressor(max_iter=9, monotonic_cst={"down": -1, "up": 1}, interaction_cst=[["kind", "up"]])
    by_position = GBDTRegressor(max_iter=9, monotonic_cst=[0, 1, -1], interaction_cst=[[0, 1]])
    assert fingerprint(by_name.fit(frame, y).model_) == fingerprint(by_position.fit(frame, y).model_)
    assert (by_name.predict(frame.assign(up=X[:, 0] + 0.1)) >= by_name.predict(frame)).all()
    assert all(columns <= {0, 1} or columns == {2} for columns in branches(by_name.model_))


@pytest.mark.parametrize(
    ("parameters", "cause"),
    [
        ({"monotonic_cst": [1, 0]}, r"shape \(2,\)"),
        ({"monotonic_cst": [2, 0, 0, 0]}, "-1, 0 or 1"),
        ({"monotonic_cst": {"age": 1}}, "without feature names"),
        ({"monotonic_cst": [1, 0, 0, 0]}, "multiclass"),
        ({"interaction_cst": [0, 1]}, "sequence of tuples or lists"),
        ({"interaction_cst": [[0, 4]]}, r"\[0, 3\]"),
    ],
)
def test_bad_constraints_are_named(parameters, cause):
    with pytest.raises(ValueError, match=cause):
        GBDTClassifier(**parameters).fit(**task("multiclass")[1])


def test_a_pandas_series_gives_its_values_to_the_columns_that_it_names():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.integers(5, size=(300, 3)), columns=["a", "b", "c"])

    def fitted(rows, **options):
        return GBDTRegressor(max_iter=5, early_stopping=False, **options).fit(rows, frame.sum(axis=1))

    signs, mask = pd.Series({"b": -1, "c": 0, "a": 0}), pd.Series({"c": True, "a": False, "b": False})
    by_name = fitted(frame, monotonic_cst=signs, categorical_features=mask)
    by_position = fitted(frame, monotonic_cst=[0, -1, 0], categorical_features=[2])
    assert by_name.is_categorical_.tolist() == [False, False, True]
    assert (by_name.predict(frame) == by_position.predict(frame)).all()
    assert fitted(frame.to_numpy(), monotonic_cst=signs).split_counts_[0] == 0
