"""Seeded random forests, rows to send down them, and a slow reference predictor."""

import numpy as np

from fastgbdt.data.schema import Column, Feature, Schema
from fastgbdt.trees.forest import LEAF, NODE, Forest


def random_schema(n_features=5, categories=None):
    """Columns x0, x1, ...; ``categories`` maps a column to its number of categories, which are 0, 1, ..."""
    sizes = [(categories or {}).get(column, 0) for column in range(n_features)]
    return Schema(
        tuple(
            Column(f"x{column}", "category", np.arange(size)) if size else Column(f"x{column}")
            for column, size in enumerate(sizes)
        ),
        tuple(Feature(column, size) for column, size in enumerate(sizes)),
    )


def random_forest(
    schema, seed=0, *, n_rounds=5, n_leaves=8, n_outputs=1, vector_leaves=False, n_thresholds=40, chain=False
):
    """Trees of exactly ``n_leaves`` leaves, whose covers add up. A ``chain`` is as deep as a tree can be."""
    rng = np.random.default_rng(seed)
    # Multiples of 1/1024 are exact in float32, so rows of either type can sit on a threshold.
    thresholds = np.round(rng.normal(size=(len(schema.features), n_thresholds)) * 1024) / 1024
    trees_per_round = 1 if vector_leaves else n_outputs
    n_trees, size, words = n_rounds * trees_per_round, 2 * n_leaves - 1, []
    nodes = np.zeros((n_trees, size), NODE)
    for tree in nodes:
        _grow(tree, schema, thresholds, words, chain, rng)
    return Forest(
        baseline=rng.normal(size=n_outputs),
        nodes=nodes.ravel(),
        values=rng.normal(size=(nodes.size, n_outputs if vector_leaves else 1)) / 4,
        tree_starts=np.arange(n_trees + 1, dtype=np.int64) * size,
        tree_outputs=np.arange(n_trees, dtype=np.int32) % trees_per_round,
        category_words=np.array(words, np.uint32),
        trees_per_round=trees_per_round,
    )


def _grow(tree, schema, thresholds, words, chain, rng):
    tree["feature"] = LEAF
    leaves = [0]
    for left in range(1, len(tree), 2):
        node = tree[leaves.pop(-1 - rng.integers(min(2, len(leaves)) if chain else len(leaves)))]
        feature = rng.integers(len(schema.features))
        node["feature"], node["left"], node["missing_left"] = feature, left, rng.integers(2)
        node["gain"] = rng.exponential()
        if n_categories := schema.features[feature].n_categories:
            members = np.zeros(-(-n_categories // 32) * 32, bool)
            members[:n_categories] = rng.random(n_categories) < 0.5
            node["category_start"], node["category_size"] = len(words), len(members) // 32
            words += np.packbits(members, bitorder="little").view("<u4").tolist()
        else:
            node["threshold"] = rng.choice(thresholds[feature])
        leaves += [left, left + 1]
    tree["count"] = rng.integers(1, 100, len(tree))
    for node in tree[::-1]:
        if node["feature"] != LEAF:
            node["count"] = tree["count"][node["left"] : node["left"] + 2].sum()
    tree["cover"] = tree["count"]


def random_rows(schema, forest, n_rows=200, seed=0, missing=0.1):
    """A float64 matrix of features, with missing values and values that equal thresholds."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, len(schema.features)))
    for index, feature in enumerate(schema.features):
        thresholds = forest.nodes["threshold"][forest.nodes["feature"] == index]
        if feature.n_categories:
            X[:, index] = rng.integers(feature.n_categories, size=n_rows)
        elif len(thresholds):
            X[:, index] = np.where(rng.random(n_rows) < 0.2, rng.choice(thresholds, n_rows), X[:, index])
    X[rng.random(X.shape) < missing] = np.nan
    return X


def reference_leaves(forest, X):
    """The node that each row of features reaches in each tree, counted from its root: (rows, trees)."""
    X = np.asarray(X, np.float64)
    leaves = np.zeros((len(X), forest.n_trees), np.int32)
    for tree, reached in enumerate(leaves.T):
        for index, node in enumerate(forest.nodes[forest.tree_starts[tree] : forest.tree_starts[tree + 1]]):
            if node["feature"] == LEAF:
                continue
            rows = np.flatnonzero(reached == index)
            x = X[rows, node["feature"]]
            if node["category_size"]:
                words = forest.category_words[node["category_start"] :][: node["category_size"]]
                left = np.isin(
                    np.floor(x), np.flatnonzero(np.unpackbits(words.view(np.uint8), bitorder="little"))
                )
            else:
                left = x <= node["threshold"]
            reached[rows] = node["left"] + 1 - np.where(np.isnan(x), node["missing_left"], left)
    return leaves


def reference_scores(forest, X):
    """The raw scores of rows of features: (outputs, rows)."""
    scores = np.repeat(forest.baseline[:, None], len(X), axis=1)
    for tree, leaves in enumerate(reference_leaves(forest, X).T):
        values = forest.values[forest.tree_starts[tree] + leaves].T
        scores[forest.tree_outputs[tree] :][: len(values)] += values
    return scores
