"""Small seeded problems, one for each estimator and loss."""

import numpy as np

from fastgbdt import GBDTClassifier, GBDTRanker, GBDTRegressor, GBDTSurvival

ESTIMATORS = (GBDTRegressor, GBDTClassifier, GBDTRanker, GBDTSurvival)


def table(n_rows=400, seed=0):
    """Four columns, and a noisy signal that rises and falls with each and couples them."""
    random = np.random.default_rng(seed)
    X = random.uniform(-1, 1, (n_rows, 4))
    signal = X[:, 0] + np.sin(6 * X[:, 0]) - X[:, 1] + np.cos(5 * X[:, 1]) + 3 * X[:, 0] * X[:, 2]
    return X, signal + X[:, 1] * X[:, 3] + 0.5 * random.normal(size=n_rows)


def _log_cosh(y, raw_score):
    slope = np.tanh(raw_score - y)
    return slope, 1 - slope**2


def _grades(y):
    return np.digitize(y, [-1, 1])


def _counts(y):
    return np.floor(np.exp(y / 2))


# name: (estimator, parameters, the target from the signal)
TASKS = {
    "squared_error": (GBDTRegressor, {}, lambda y: y),
    "absolute_error": (GBDTRegressor, {"loss": "absolute_error"}, lambda y: y),
    "huber": (GBDTRegressor, {"loss": "huber"}, lambda y: y),
    "quantile": (GBDTRegressor, {"loss": "quantile", "quantile": 0.8}, lambda y: y),
    "quantiles": (GBDTRegressor, {"loss": "quantile", "quantile": [0.2, 0.7]}, lambda y: y),
    "poisson": (GBDTRegressor, {"loss": "poisson"}, _counts),
    "gamma": (GBDTRegressor, {"loss": "gamma"}, lambda y: np.exp(y / 2)),
    "tweedie": (GBDTRegressor, {"loss": "tweedie"}, _counts),
    "targets": (GBDTRegressor, {}, lambda y: np.column_stack([y, y**2])),
    "function": (GBDTRegressor, {"loss": _log_cosh, "scoring": "r2"}, lambda y: y),
    "binary": (GBDTClassifier, {}, lambda y: y > 0),
    "exponential": (GBDTClassifier, {"loss": "exponential"}, lambda y: y > 0),
    "multiclass": (GBDTClassifier, {}, lambda y: np.array(["low", "mid", "top"])[_grades(y)]),
    "multilabel": (GBDTClassifier, {}, lambda y: np.column_stack([y > 0, y > 1]).astype(int)),
    "lambdarank": (GBDTRanker, {}, _grades),
    "cox": (GBDTSurvival, {}, lambda y: np.exp(-y)),
    "aft": (GBDTSurvival, {"loss": "aft"}, np.exp),
}


def task(name, n_rows=400, seed=0, **parameters):
    """An unfitted estimator, and the arguments of its ``fit``."""
    estimator, own, make_y = TASKS[name]
    X, signal = table(n_rows, seed)
    arguments = {"X": X, "y": make_y(signal)}
    if estimator is GBDTRanker:
        arguments["groups"] = np.arange(n_rows) % (n_rows // 10)
    if estimator is GBDTSurvival:
        arguments["event"] = np.arange(n_rows) % 4 > 0
    return estimator(**{"max_iter": 10, "early_stopping": False, **own, **parameters}), arguments


def as_validation(arguments):
    return {f"{name}_val": value for name, value in arguments.items()}
