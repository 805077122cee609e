"""SHAP values against their definition."""

import dataclasses
import itertools
import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from forests import random_forest, random_rows, random_schema, reference_leaves, reference_scores
from scipy import sparse

from fastgbdt.data.schema import Column, Feature, Schema
from fastgbdt.data.table import SparseMatrix, Table
from fastgbdt.explain import shapley
from fastgbdt.explain.shapley import TreeShap
from fastgbdt.trees.forest import LEAF, NODE, Forest


def dense(X):
    return Table(X, *X.shape)


def goes_left(forest, node, X):
    stump = np.zeros(3, NODE)
    stump[0] = node
    stump["left"][0], stump["feature"][1:] = 1, LEAF
    tree = dataclasses.replace(forest, nodes=stump, tree_starts=np.array([0, 3]), tree_outputs=[0])
    return reference_leaves(tree, X)[:, 0] == 1


def coalition_values(forest, schema, X):
    """The expected score given each set of columns, which is a bit mask: (sets, rows, outputs)."""
    sets = np.arange(2 ** len(schema.columns))[:, None]
    result = np.tile(forest.baseline, (len(sets), len(X), 1))
    for root, output in zip(forest.tree_starts, forest.tree_outputs, strict=False):
        pending = [(root, np.ones(result.shape[:2]))]
        while pending:
            index, reach = pending.pop()
            node = forest.nodes[index]
            if node["feature"] == LEAF:
                result[..., output : output + forest.values.shape[1]] += (
                    reach[..., None] * forest.values[index]
                )
                continue
            left = root + node["left"]
            covers = forest.nodes["cover"][left : left + 2]
            known = sets >> schema.features[node["feature"]].column & 1
            share = np.where(
                known, goes_left(forest, node, X), covers[0] / sum(covers) if any(covers) else 0.5
            )
            pending += [(left, reach * share), (left + 1, reach * (1 - share))]
    return result


def brute_force(forest, schema, X):
    """The expected value, SHAP values and interaction values, as sums over every set of columns."""
    worth, n = coalition_values(forest, schema, X), len(schema.columns)
    values = np.zeros((len(X), n, forest.n_outputs))
    pairs = np.zeros((len(X), n, n, forest.n_outputs))
    for known in range(2**n):
        size, others = known.bit_count(), [i for i in range(n) if not known >> i & 1]
        for i in others:
            values[:, i] += (worth[known | 1 << i] - worth[known]) / (n * math.comb(n - 1, size))
        for i, j in itertools.permutations(others, 2):
            both = (
                worth[known | 1 << i | 1 << j] - worth[known | 1 << i] - worth[known | 1 << j] + worth[known]
            )
            pairs[:, i, j] += both / (2 * (n - 1) * math.comb(n - 2, size))
    pairs[:, range(n), range(n)] = values - pairs.sum(axis=2)
    return worth[0, 0], values, pairs


def assert_exact(forest, schema, X):
    shap = TreeShap(forest, schema)
    found = shap.expected_value, shap.values(dense(X), 1), shap.interactions(dense(X), 1)
    for ours, exact in zip(found, brute_force(forest, schema, X), strict=True):
        np.testing.assert_allclose(ours, exact, rtol=0, atol=1e-13, strict=True)


@pytest.mark.parametrize(
    "shape",
    [
        {"n_leaves": 1},
        {"n_leaves": 2},
        {"n_leaves": 31},
        {"n_leaves": 300, "n_rounds": 1},
        {"n_leaves": 60, "chain": True},
        {"n_outputs": 3},
        {"n_outputs": 3, "vector_leaves": True},
        {"n_rounds": 0},
    ],
    ids=str,
)
def test_brute_force(shape):
    schema = random_schema(7, {2: 5, 5: 70})
    forest = random_forest(schema, **shape)
    assert_exact(forest, schema, random_rows(schema, forest, 21))


def test_features_of_one_column_are_one_player():
    columns = (Column("a"), Column("unused"), Column("b", "category", np.arange(4)), Column("c"))
    lookup = np.arange(5.0)
    features = (Feature(3), Feature(2, lookup=lookup), Feature(0), Feature(2, 4), Feature(2, lookup=lookup))
    schema = Schema(columns, features)
    forest = random_forest(schema, n_leaves=20)
    assert_exact(forest, schema, random_rows(schema, forest, 20))


@pytest.mark.parametrize("small", [0.0, 1e-17, 1e-200])
def test_covers_that_vanish_or_do_not_add_up(small):
    schema = random_schema(4, {1: 3})
    forest = random_forest(schema, n_leaves=40)
    forest.nodes["cover"][np.random.default_rng(0).random(len(forest.nodes)) < 0.4] = small
    assert_exact(forest, schema, random_rows(schema, forest, 40))


@pytest.mark.parametrize("cover", [0, -1, np.nan, np.inf])
def test_useless_covers_are_refused(cover):
    schema = random_schema()
    forest = random_forest(schema)
    forest.nodes["cover"] = cover
    with pytest.raises(ValueError, match="cover"):
        TreeShap(forest, schema)


def test_infinite_values_and_thresholds():
    schema = random_schema(4, {3: 3})
    forest = random_forest(schema, n_leaves=20)
    extremes, rng = [-np.inf, np.inf, -1e308, 1e308, -0.0, 5e-324], np.random.default_rng(0)
    forest.nodes["threshold"] = rng.choice(extremes, len(forest.nodes))
    assert_exact(forest, schema, rng.choice([*extremes[:-1], np.nan, 1, 64], (50, 4)))


def test_single_leaves_among_other_trees():
    schema = random_schema(4)
    parts = [random_forest(schema, seed, n_rounds=1, n_leaves=n) for seed, n in enumerate([1, 6, 1, 1, 9, 1])]
    forest = dataclasses.replace(
        parts[0],
        nodes=np.concatenate([part.nodes for part in parts]),
        values=np.concatenate([part.values for part in parts]),
        tree_starts=np.cumsum([0] + [len(part.nodes) for part in parts]),
        tree_outputs=np.zeros(len(parts), np.int32),
    )
    assert_exact(forest, schema, random_rows(schema, forest, 9))


def conjunction(depth, share):
    """One tree that gives 1 if every feature is positive, and sends `share` of the cover on at each split."""
    nodes = np.zeros(2 * depth + 1, NODE)
    nodes["feature"] = LEAF
    nodes["feature"][:-1:2], nodes["left"][:-1:2] = range(depth), range(1, 2 * depth, 2)
    nodes["cover"][1::2], nodes["cover"][::2] = 1 - share, share
    values = np.eye(len(nodes), 1, 1 - len(nodes))
    starts = np.array([0, len(nodes)])
    return Forest(np.zeros(1), nodes, values, starts, np.zeros(1, np.int32), np.zeros(0, np.uint32), 1)


@pytest.mark.parametrize("share", [1e-6, 0.5, 0.999])
@pytest.mark.parametrize("depth", [17, 80, 81, 400, 3000])
def test_very_long_paths(depth, share):
    shap = TreeShap(conjunction(depth, share), random_schema(depth))
    # By symmetry, the players share the distance from the expected value equally.
    expected = (1 - share**depth) / depth
    np.testing.assert_allclose(shap.values(dense(np.ones((1, depth))), 1), expected, rtol=1e-9)


def test_deep_trees_add_up():
    schema = random_schema(60, {3: 40})
    forest = random_forest(schema, n_rounds=2, n_leaves=400, chain=True)
    X, shap = random_rows(schema, forest, 30), TreeShap(forest, schema)
    values, pairs = shap.values(dense(X), 1), shap.interactions(dense(X), 1)
    np.testing.assert_allclose(values.sum(1) + shap.expected_value, reference_scores(forest, X).T, atol=1e-13)
    np.testing.assert_allclose(pairs.sum(1), values, atol=1e-13)
    np.testing.assert_array_equal(pairs, pairs.swapaxes(1, 2))


@pytest.fixture(scope="module")
def case():
    schema = random_schema(30)
    forest = random_forest(schema, n_rounds=2, n_leaves=12, n_outputs=2)
    X = random_rows(schema, forest, 600).astype(np.float32)
    X[np.random.default_rng(0).random(X.shape) < 0.5] = 0
    return TreeShap(forest, schema), X


def sparse_table(matrix):
    arrays = matrix.data, matrix.indices.astype(np.int32), matrix.indptr.astype(np.int64)
    return Table(SparseMatrix(*arrays, by_row=matrix.format == "csr"), *matrix.shape)


@pytest.mark.parametrize("method", [TreeShap.values, TreeShap.interactions])
@pytest.mark.parametrize(("steps", "n_threads"), [(2**27, 1), (2**27, 3), (2**16, 1), (2**19, 2)])
def test_storage_batches_and_threads_change_nothing(case, monkeypatch, method, steps, n_threads):
    shap, X = case
    expected = method(shap, dense(X.astype(np.float64)), 1)
    monkeypatch.setattr(shapley, "_STEPS_PER_CALL", steps)
    monkeypatch.setattr(shapley, "_STEPS_PER_THREAD", 1)
    tables = [dense(np.asfortranarray(X)), Table(tuple(X.T), *X.shape)]
    for table in [*tables, sparse_table(sparse.csr_array(X)), sparse_table(sparse.csc_array(X))]:
        np.testing.assert_array_equal(method(shap, table, n_threads), expected)
    for n_rows in [0, 1, 7, 9, 257]:
        np.testing.assert_array_equal(method(shap, dense(X[:n_rows]), n_threads), expected[:n_rows])


def test_threads_can_share_one(case):
    shap, X = case
    with ThreadPoolExecutor(4) as pool:
        parts = pool.map(lambda rows: shap.values(dense(rows), 1), np.split(X, 30))
        np.testing.assert_array_equal(np.concatenate(list(parts)), shap.values(dense(X), 1))


def test_wrong_shapes_are_refused(case):
    shap, X = case
    with pytest.raises(ValueError, match="30 features, not 29"):
        shap.values(dense(X[:, 1:]), 1)
    with pytest.raises(ValueError, match="shape"):
        shap.values(Table(X[:5], 6, 30), 1)
