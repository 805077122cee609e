"""Gradient boosting in plain float64 NumPy: slow, and simple enough to trust."""

import itertools
from dataclasses import dataclass, field

import numpy as np


def quantile_edges(values, max_bins, weights=None):
    """Thresholds for a column whose values are either few, or all distinct and of similar weight."""
    weights = np.ones(len(values)) if weights is None else weights
    present = ~np.isnan(values)
    distinct, codes = np.unique(values[present], return_inverse=True)
    middles = distinct[:-1] / 2 + distinct[1:] / 2
    if len(distinct) <= max_bins:
        return middles
    below = np.cumsum(np.bincount(codes, weights[present]))
    quantiles = below[-1] * np.arange(1, max_bins) / max_bins
    return middles[np.abs(below[:-1] - quantiles[:, None] - 1e-7).argmin(axis=1)]


def to_bins(X, edges):
    """Bins of shape (features, rows). Missing values take the bin after the last."""
    return np.array(
        [
            np.where(np.isnan(column), len(cuts) + 1, np.searchsorted(cuts, column))
            for column, cuts in zip(X.T, edges, strict=True)
        ]
    )


def histogram(bins, n_bins, gradients, hessians):
    """Sums of gradients, hessians and rows for each bin of one feature, the missing one last."""
    return np.array([np.bincount(bins, weights, n_bins + 1) for weights in (gradients, hessians, None)])


@dataclass
class Rules:
    max_leaves: int | None = 31
    max_depth: int | None = None
    least_count: int = 20
    least_hessian: float = 1e-3
    l1: float = 0.0
    l2: float = 0.0
    categorical: tuple = ()

    def value(self, gradient, hessian):
        pull = -np.sign(gradient) * np.maximum(np.abs(gradient) - self.l1, 0)
        return pull / (np.maximum(hessian, self.least_hessian) + self.l2)

    def gains(self, left, right):
        """The fall in the objective, for sums of shape (3, candidates); -inf where a child is too small."""
        value = self.value(*(left + right)[:2])
        gain = -0.5 * self.l2 * value**2 - self.l1 * np.abs(value)
        for gradient, hessian, count in (left, right):
            own = self.value(gradient, hessian)
            fall = (value - own) * (gradient + 0.5 * (hessian + self.l2) * (value + own))
            gain = gain + fall + self.l1 * (np.abs(value) - np.abs(own))
            gain = np.where((count >= self.least_count) & (hessian >= self.least_hessian), gain, -np.inf)
        return gain


def candidate_sides(n_bins, is_categorical):
    """Every way to send bins left, as a matrix of shape (bins and missing, candidates)."""
    if is_categorical:
        return np.array(list(itertools.product([False, True], repeat=n_bins + 1))).T
    prefixes = np.arange(n_bins + 1)[:, None] <= np.arange(n_bins)
    with_missing = prefixes.copy()
    with_missing[-1] = True
    return np.hstack([prefixes, with_missing])


@dataclass
class Node:
    rows: np.ndarray
    depth: int
    value: float
    gain: float = 0.0
    feature: int = -1
    sides: np.ndarray = None
    children: list = field(default_factory=list)

    def leaves(self):
        return [leaf for child in self.children for leaf in child.leaves()] or [self]

    def gains(self):
        return (
            [self.gain, *(gain for child in self.children for gain in child.gains())] if self.children else []
        )

    def predict(self, bins):
        if not self.children:
            return np.full(bins.shape[1], self.value)
        out, goes_left = np.empty(bins.shape[1]), self.sides[bins[self.feature]]
        for child, rows in zip(self.children, (goes_left, ~goes_left), strict=True):
            out[rows] = child.predict(bins[:, rows])
        return out


def grow(bins, n_bins, gradients, hessians, rules):
    """A best-first tree, every node's histograms summed afresh."""
    sides = [candidate_sides(n, feature in rules.categorical) for feature, n in enumerate(n_bins)]
    to_left, to_right = [each.astype(float) for each in sides], [(~each).astype(float) for each in sides]

    def examine(rows, depth):
        own = gradients[rows], hessians[rows]
        node = Node(rows, depth, rules.value(own[0].sum(), own[1].sum()))
        node.gain = 1e-20 * node.value**2 * own[1].sum()  # below this, a gain is rounding error
        for feature in range(len(bins) if depth != rules.max_depth else 0):
            sums = histogram(bins[feature, rows], n_bins[feature], *own)
            gains = rules.gains(sums @ to_left[feature], sums @ to_right[feature])
            if gains.max() > node.gain * (1 + 1e-9):
                best = np.argmax(gains >= gains.max() * (1 - 1e-9))
                node.gain, node.feature, node.sides = gains[best], feature, sides[feature][:, best]
        return node

    root = examine(np.arange(bins.shape[1]), 0)
    leaves = [root]
    while len(leaves) != rules.max_leaves and (ready := [leaf for leaf in leaves if leaf.feature >= 0]):
        node = max(ready, key=lambda leaf: leaf.gain)
        goes_left = node.sides[bins[node.feature, node.rows]]
        node.children = [examine(node.rows[side], node.depth + 1) for side in (goes_left, ~goes_left)]
        leaves = [leaf for leaf in leaves if leaf is not node] + node.children
    return root


def probabilities(scores):
    """From scores of shape (outputs, rows) to those of the classes that have a score."""
    if len(scores) == 1:
        return np.exp(-np.logaddexp(0, -scores))
    return np.exp(scores - np.logaddexp.reduce(scores, axis=0))


def fit(X, y, X_test, edges, *, n_classes=None, weights=None, rounds=100, rate=0.1, rules=None):
    """The raw scores of ``X_test`` under squared error, or with ``n_classes``, log loss."""
    weights = np.ones(len(y)) if weights is None else weights
    bins, test_bins, n_bins = to_bins(X, edges), to_bins(X_test, edges), [len(cuts) + 1 for cuts in edges]
    targets = np.array([y == k for k in range(n_classes)]) if n_classes and n_classes > 2 else y[None]
    start = np.average(targets, axis=1, weights=weights)
    if n_classes:
        start = np.log(start / (1 - start)) if n_classes == 2 else np.log(start) - np.log(start).mean()
    scores, test_scores = (np.repeat(start[:, None], n, axis=1) for n in (len(X), len(X_test)))
    for _ in range(rounds):
        means = probabilities(scores) if n_classes else scores.copy()
        for output, mean in enumerate(means):
            hessians = weights * mean * (1 - mean) if n_classes else weights
            tree = grow(bins, n_bins, weights * (mean - targets[output]), hessians, rules or Rules())
            for leaf in tree.leaves():
                leaf.value = np.clip(leaf.value, -50, 50) if n_classes else leaf.value
                scores[output, leaf.rows] += rate * leaf.value
            test_scores[output] += rate * tree.predict(test_bins)
    return test_scores
