import signal
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from forests import random_forest, random_rows, random_schema, reference_leaves, reference_scores
from numpy.testing import assert_array_equal
from scipy import sparse

from fastgbdt._sieve import MOST_LEAVES
from fastgbdt.data.sparse import read_sparse
from fastgbdt.data.table import Table
from fastgbdt.trees.forest import LEAF
from fastgbdt.trees.layout import find_inputs
from fastgbdt.trees.predictor import Predictor

NUMBERS = random_schema(5)
MIXED = random_schema(5, {1: 3, 3: 300})
EXTREMES = [-np.inf, -1e308, -1.0, -5e-324, -0.0, 0.0, 5e-324, 1.0, np.nextafter(1, 2), 1e308, np.inf]


def run(router, table, n_outputs, n_threads=1):
    scores = np.empty((n_outputs, table.n_rows))
    router.run(table, scores, True, n_threads)
    return scores


def assert_every_path_is_right(forest, X, values=None):
    """``values`` is the matrix ``X`` in any form that a table can hold."""
    expected = reference_scores(forest, X)
    table = Table(X if values is None else values, *X.shape)
    predictor = Predictor(forest, X.shape[1])
    for router in (predictor._walker, predictor._sieve):
        assert_array_equal(run(router, table, forest.n_outputs), expected)
    if values is None and X.dtype in (np.float32, np.float64):
        assert_array_equal(predictor._walker.scores(len(X), X).T, expected)


@pytest.mark.parametrize("n_leaves", [1, 2, 8, 9, 16, 17, 32, 33, 64, 65, 256, 257, 600])
@pytest.mark.parametrize("schema", [NUMBERS, MIXED], ids=["numbers", "mixed"])
def test_trees_of_every_size(schema, n_leaves):
    forest = random_forest(schema, n_leaves, n_rounds=3 + 300 // (n_leaves + 4), n_leaves=n_leaves)
    X = random_rows(schema, forest, 1100)
    X[512:1024] = np.nan_to_num(X[512:1024])  # a block without missing values is routed apart
    assert_every_path_is_right(forest, X)


@pytest.mark.parametrize("n_thresholds", [1, 2, 3, 14, 15, 30, 31, 62, 63, 126, 127, 254, 255, 509])
def test_any_number_of_thresholds(n_thresholds):
    forest = random_forest(random_schema(1), n_rounds=n_thresholds, n_leaves=2)
    forest.nodes["threshold"][::3] = np.random.default_rng(0).permutation(n_thresholds)
    assert_every_path_is_right(forest, np.append(np.arange(-1, n_thresholds + 1, 0.5), np.nan)[:, None])


@pytest.mark.parametrize("n_rows", [0, 1, 7, 63, 64, 65, 511, 512, 513])
@pytest.mark.parametrize("vector_leaves", [False, True])
def test_any_number_of_rows_and_several_outputs(n_rows, vector_leaves):
    forest = random_forest(MIXED, n_outputs=3, vector_leaves=vector_leaves, n_leaves=20)
    assert_every_path_is_right(forest, random_rows(MIXED, forest, n_rows))


def test_no_trees_and_deep_chains():
    for forest in (random_forest(MIXED, n_rounds=0), random_forest(MIXED, n_leaves=300, chain=True)):
        assert_every_path_is_right(forest, random_rows(MIXED, forest))


def test_trees_of_unequal_sizes():
    forests = [random_forest(NUMBERS, n, n_rounds=1, n_leaves=n) for n in (3, 400, 1, 40, 200, 130, 8, 1)]
    forest = replace(
        forests[0],
        nodes=np.concatenate([each.nodes for each in forests]),
        values=np.concatenate([each.values for each in forests]),
        tree_starts=np.cumsum([0, *(len(each.nodes) for each in forests)]),
        tree_outputs=np.zeros(len(forests), np.int32),
    )
    assert_every_path_is_right(forest, random_rows(NUMBERS, forest))


def test_the_largest_tree_for_the_sieve_and_one_larger():
    for n_leaves in (MOST_LEAVES, MOST_LEAVES + 1):
        forest = random_forest(NUMBERS, n_rounds=1, n_leaves=n_leaves)
        predictor, X = Predictor(forest, 5), random_rows(NUMBERS, forest, 300)
        router = predictor._sieve if n_leaves == MOST_LEAVES else predictor._router(10**9)
        assert_array_equal(run(router, Table(X, *X.shape), 1), reference_scores(forest, X))


def test_extreme_values_and_thresholds():
    forest = random_forest(random_schema(1), n_rounds=4 * len(EXTREMES), n_leaves=2)
    forest.nodes["threshold"][::3] = EXTREMES * 4
    assert_every_path_is_right(forest, np.array([*EXTREMES, np.nan, -np.nan])[:, None])


@pytest.mark.parametrize("n_leaves", [1, 2, 20])
def test_a_leaf_value_is_never_taken_for_a_threshold(n_leaves):
    for schema in (NUMBERS, MIXED):
        forest = random_forest(schema, n_outputs=9, n_rounds=1, n_leaves=n_leaves)
        forest.values[:, 0] = np.resize(EXTREMES[1:-1], len(forest.values))
        X = np.vstack([random_rows(schema, forest), np.tile(EXTREMES, (5, 1)).T])
        assert_every_path_is_right(replace(forest, baseline=np.zeros(9)), X)


@pytest.mark.parametrize("n_leaves", [1, 2, 30])
def test_inputs_are_the_distinct_ways_that_splits_read_features(n_leaves):
    forest = random_forest(random_schema(40, {0: 3, 39: 300}), n_rounds=9, n_leaves=n_leaves)
    nodes, is_leaf = forest.nodes, forest.nodes["feature"] == LEAF
    nodes["category_size"][::2] = 0
    nodes["category_size"][is_leaf] = np.resize([7, 0, -7], is_leaf.sum())  # a file may hold anything here
    ways = [(feature, size > 0) for feature, size in nodes[["feature", "category_size"]].tolist()]
    distinct = sorted({way for way in ways if way[0] != LEAF})
    features, is_category, of_nodes = find_inputs(forest, 40)
    assert list(zip(features, is_category, strict=True)) == distinct
    assert of_nodes.tolist() == [-1 if way[0] == LEAF else distinct.index(way) for way in ways]


def test_float32_values_are_widened_rather_than_thresholds_narrowed():
    forest = random_forest(random_schema(1), n_rounds=2, n_leaves=2)
    forest.nodes["threshold"][::3] = 0.1, 0.7
    assert_every_path_is_right(forest, np.array([[0.1], [0.7]], np.float32))


def test_codes_outside_a_set_go_right():
    schema = random_schema(1, {0: 90})
    forest = random_forest(schema, n_rounds=150, n_leaves=2)
    forest.nodes["category_size"][::6] = 1
    codes = [*range(-2, 100), 2**31, 2**32, 2.0**64, np.inf, -np.inf, np.nan, -0.5, -0.0, 0.5, 31.9, 32.1]
    assert_every_path_is_right(forest, np.array(codes)[:, None])


def test_a_feature_read_both_as_a_code_and_as_a_number():
    forest = random_forest(MIXED, n_rounds=20)
    forest.nodes["category_size"][::2] = 0
    X = random_rows(MIXED, forest)
    assert_every_path_is_right(forest, X)
    assert_every_path_is_right(forest, X, read_sparse(sparse.csr_array(X)))


def test_one_huge_set_among_many_is_not_padded_into_a_huge_table():
    schema = random_schema(1, {0: 5})
    forest = random_forest(schema, n_rounds=300, n_leaves=2)
    forest.nodes["category_size"][0] = 2**18
    forest = replace(forest, category_words=np.resize(forest.category_words, 2**18))
    predictor = Predictor(forest, 1)
    assert predictor._router(10**9) is predictor._walker


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "i1", "i8", "u2", "?"])
def test_every_type_and_layout(dtype):
    forest = random_forest(MIXED, n_leaves=20)
    X = np.abs(random_rows(MIXED, forest, 600, missing=0) % 100).astype(dtype)
    for layout in (X, np.asfortranarray(X), np.repeat(X, 2, axis=1)[::-1, ::2]):
        assert_every_path_is_right(forest, layout)
    assert_every_path_is_right(forest, X, tuple(X.T))


@pytest.mark.parametrize("n_features", [250, 256])
def test_wide_tables_and_more_trees_than_are_walked_together(n_features):
    schema = random_schema(n_features, {7: 5})
    forest = random_forest(schema, n_rounds=514, n_leaves=3)
    assert_every_path_is_right(forest, random_rows(schema, forest, 587))


@pytest.mark.parametrize("layout", [sparse.csr_array, sparse.csc_array])
@pytest.mark.parametrize("density", [0, 0.2, 1])
def test_sparse_tables(layout, density):
    schema = random_schema(40, {1: 3, 3: 300})
    forest = random_forest(schema, n_outputs=2)
    X = random_rows(schema, forest, 700).astype(np.float32)
    X[np.random.default_rng(0).random(X.shape) >= density] = 0
    assert_every_path_is_right(forest, X, read_sparse(layout(X)))


@pytest.mark.parametrize("n_rows", [0, 2, 5000])
def test_leaves_rounds_and_offsets(n_rows):
    forest = random_forest(MIXED, n_outputs=2, n_leaves=20)
    X = random_rows(MIXED, forest, n_rows)
    predictor, table = Predictor(forest, 5), Table(X, *X.shape)
    assert_array_equal(predictor.leaves(table, 1), reference_leaves(forest, X))
    scores = np.repeat(forest.baseline[:, None], n_rows, axis=1)
    for n_rounds, _ in enumerate(predictor.add_by_round(table, scores, 1), 1):
        assert_array_equal(scores, reference_scores(forest.first_rounds(n_rounds), X))
    assert n_rounds == forest.n_rounds
    predictor.fill(table, scores, np.full_like(scores, 0.1), 1)
    assert_array_equal(scores, reference_scores(replace(forest, baseline=forest.baseline + 0.1), X))


@pytest.mark.parametrize("most_leaves", [1, 2000])
@pytest.mark.parametrize("vector_leaves", [False, True])
def test_rounds_are_the_same_when_routed_a_few_at_a_time(monkeypatch, most_leaves, vector_leaves):
    monkeypatch.setattr("fastgbdt.trees.predictor._MOST_STAGED_LEAVES", most_leaves)
    forest = random_forest(MIXED, n_outputs=3, n_rounds=7, vector_leaves=vector_leaves)
    X = random_rows(MIXED, forest, 300)
    scores = np.repeat(forest.baseline[:, None], len(X), axis=1)
    stages = [scores.copy() for _ in Predictor(forest, 5).add_by_round(Table(X, *X.shape), scores, 1)]
    assert_array_equal(stages, [reference_scores(forest.first_rounds(n), X) for n in range(1, 8)])


def test_threads_within_a_call_and_sharing_a_predictor():
    forest = random_forest(MIXED, n_rounds=20, n_leaves=20)
    X = random_rows(MIXED, forest, 20_000)
    predictor, table = Predictor(forest, 5), Table(X, *X.shape)
    with ThreadPoolExecutor(3) as pool:
        results = pool.map(lambda n_threads: run(predictor._router(len(X)), table, 1, n_threads), [1, 2, 3])
    assert_array_equal(list(results), [reference_scores(forest, X)] * 3)


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer signal")
def test_a_signal_stops_a_long_call():
    forest = random_forest(NUMBERS, n_rounds=200, n_leaves=20)
    n_rows = 10**10  # minutes of work, in no memory
    X = np.broadcast_to(np.zeros(5), (n_rows, 5))
    scores = np.lib.stride_tricks.as_strided(np.zeros(1), (1, n_rows), (0, 0))
    previous = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.1)
    with pytest.raises(KeyboardInterrupt):
        Predictor(forest, 5).fill(Table(X, *X.shape), scores, None, 1)
    signal.signal(signal.SIGVTALRM, previous)


def test_a_table_or_scores_of_the_wrong_shape_are_refused():
    predictor = Predictor(random_forest(NUMBERS), 5)
    for table in (
        Table(np.zeros((3, 4)), 3, 5),
        Table(np.zeros((2, 5)), 3, 5),
        Table(np.zeros((3, 4)), 3, 4),
    ):
        with pytest.raises(ValueError, match="5 features"):
            predictor.add(table, np.zeros((1, 3)), 1)
    with pytest.raises(ValueError, match="scores must be"):
        predictor.add(Table(np.zeros((3, 5)), 3, 5), np.zeros((1, 2)), 1)
    assert predictor.few_scores(np.zeros((1, 4))) is None
