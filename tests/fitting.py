"""Short ways to run the engine below the estimators."""

import numpy as np

from fastgbdt.bins.edges import find_binning
from fastgbdt.bins.sources import open_rows
from fastgbdt.boosting.preparation import Dataset
from fastgbdt.boosting.settings import Purpose, Settings
from fastgbdt.boosting.training import Training
from fastgbdt.data.schema import Column, Feature, Schema
from fastgbdt.data.table import Table
from fastgbdt.losses import LogLoss, SquaredError, Target
from fastgbdt.parallel.reducer import ALONE, run_shards


def start(
    X, y, *, n_classes=None, loss=None, weights=None, reducer=ALONE, n_threads=1, init_model=None, **settings
):
    loss = loss or (LogLoss(n_classes) if n_classes else SquaredError())
    data = Dataset(X, Target(np.array(y, float), weights))
    return Training(
        data, loss, Settings(**settings), init_model=init_model, reducer=reducer, n_threads=n_threads
    )


def fit(X, y, **options):
    return start(X, y, **options).run()


def fit_in_shards(X, y, cuts, *, weights=None, **options):
    """Every shard's model, with the rows divided at ``cuts``."""

    def job(rows):
        own = None if weights is None else weights[rows]
        return lambda reducer: fit(X[rows], y[rows], weights=own, reducer=reducer, **options)

    return run_shards([job(slice(*ends)) for ends in zip([0, *cuts], [*cuts, len(y)], strict=True)])


def edges_of(X, max_bins=255, weights=None):
    """Each column's thresholds, as a fit with the default seed finds them."""
    n = X.shape[1]
    schema = Schema((Column(),) * n, tuple(map(Feature, range(n))))
    source = open_rows(Table(X, *X.shape), None, 2)
    binning = find_binning(source, schema, weights, max_bins, 1, Settings().key(Purpose.BINNING), ALONE)
    return [part[:-1] for part in np.split(binning.edges, binning.edge_starts[1:-1])]


def fingerprint(model):
    forest = model.forest
    parts = forest.baseline, forest.nodes, forest.values, forest.tree_starts, forest.category_words
    return b"".join(part.tobytes() for part in parts)


def mixed_table(n_rows, seed=0, n_continuous=4):
    """Continuous, skewed, gappy, few-valued, one-hot and constant columns, and a target from them all."""
    random = np.random.default_rng(seed)
    continuous = random.normal(size=(n_rows, n_continuous))
    gappy = np.where(random.random(n_rows) < 0.2, np.nan, random.normal(size=n_rows))
    skewed = random.exponential(size=n_rows) * (random.random(n_rows) < 0.3)
    few = random.integers(-2, 3, (n_rows, 2)).astype(float)
    few[random.random(n_rows) < 0.1, 1] = np.nan
    one_hot = np.eye(6)[random.integers(0, 6, n_rows)]
    signal = (
        np.sin(2 * continuous[:, 0])
        + continuous[:, 1] * continuous[:, -1]
        + np.nan_to_num(gappy, nan=-1.5)
        + skewed
        + 0.4 * np.nan_to_num(few, nan=1).sum(axis=1)
        + one_hot @ np.linspace(-1, 1, 6)
    )
    X = np.column_stack([continuous, gappy, skewed, few, one_hot, np.ones(n_rows)])
    return X, signal + 0.5 * random.normal(size=n_rows)


def as_classes(y, n_classes):
    return np.searchsorted(np.quantile(y, np.arange(1, n_classes) / n_classes), y) if n_classes else y
