"""Each booster, set to do the same work: best-first Newton trees on every row and feature.

``ENGINES[name](data, setting, **own_parameters)`` bins and fits. A library is imported on first use.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

PRODUCT = "fastgbdt"


@dataclass(frozen=True)
class Setting:
    """The plain setting: no depth limit, no L2, no sampling and no early stopping."""

    threads: int = 2
    rounds: int = 100
    leaves: int = 31
    learning_rate: float = 0.1
    rows_per_leaf: int = 20
    bins: int = 255
    validates: bool = False  # whether early stopping watches the test rows, with the patience never to stop


class Fitted(NamedTuple):
    model: Any  # the library's own object
    predict: Callable[[np.ndarray], np.ndarray]  # means or probabilities, by the library's quickest call


def _fit_estimator(regressor, classifier, data, setting, **extra):
    parameters = {
        "learning_rate": setting.learning_rate,
        "max_iter": setting.rounds,
        "max_leaf_nodes": setting.leaves,
        "min_samples_leaf": setting.rows_per_leaf,
        "max_bins": setting.bins,
        "l2_regularization": 0.0,
        "max_features": 1.0,
        "early_stopping": False,
        "random_state": 0,
    } | extra
    arguments = {"sample_weight": data.weight}
    if setting.validates:
        parameters |= {"early_stopping": True, "n_iter_no_change": setting.rounds}
        arguments |= {"X_val": data.X_test, "y_val": data.y_test}
    if data.task in ("binary", "multiclass"):
        model = classifier(**parameters).fit(data.X, data.y, **arguments)
        return Fitted(model, model.predict_proba)
    loss = "poisson" if data.task == "poisson" else "squared_error"
    model = regressor(**{"loss": loss} | parameters).fit(data.X, data.y, **arguments)
    return Fitted(model, model.predict)


def fit_fastgbdt(data, setting, **extra):
    from fastgbdt import GBDTClassifier, GBDTRegressor

    extra = {"subsample": 1.0, "n_jobs": setting.threads} | extra
    return _fit_estimator(GBDTRegressor, GBDTClassifier, data, setting, **extra)


def fit_scikit_learn(data, setting, **extra):
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
    from threadpoolctl import threadpool_limits

    # It has no parameter for threads. The limit stays, for prediction.
    threadpool_limits(setting.threads, "openmp")
    return _fit_estimator(
        HistGradientBoostingRegressor, HistGradientBoostingClassifier, data, setting, **extra
    )


def _least_hessian(data, setting):
    """The hessian of a leaf's least rows before the first tree, for engines that count no rows."""
    mean = float(np.average(data.y, weights=data.weight))
    share = 1 / data.n_classes if data.task == "multiclass" else mean
    hessian = {"regression": 1.0, "poisson": mean}.get(data.task, share * (1 - share))
    return setting.rows_per_leaf * hessian * (1.0 if data.weight is None else float(data.weight.mean()))


def fit_lightgbm(data, setting, **extra):
    import lightgbm

    parameters = {
        "objective": data.task,
        "learning_rate": setting.learning_rate,
        "num_leaves": setting.leaves,
        "min_data_in_leaf": setting.rows_per_leaf,
        "max_bin": setting.bins,
        "poisson_max_delta_step": 1e-9,  # the default doubles the hessians
        "num_threads": setting.threads,
        "verbosity": -1,
    }
    if data.task == "multiclass":
        # Its hessians are k / (k - 1) times the others', which the learning rate undoes.
        factor = data.n_classes / (data.n_classes - 1)
        parameters |= {"num_class": data.n_classes, "learning_rate": setting.learning_rate * factor}
    rows = lightgbm.Dataset(data.X, data.y, weight=data.weight)
    watched = [rows.create_valid(data.X_test, data.y_test)] if setting.validates else None
    if watched:
        parameters["early_stopping_round"] = setting.rounds
    model = lightgbm.train(parameters | extra, rows, setting.rounds, watched)
    return Fitted(model, partial(model.predict, num_threads=setting.threads))


def _xgboost_parameters(data, setting):
    objectives = {
        "regression": {"objective": "reg:squarederror"},
        "binary": {"objective": "binary:logistic"},
        "poisson": {"objective": "count:poisson", "max_delta_step": 0.0},
    }
    # Its multiclass hessians are twice the others', which the learning rate undoes.
    factor = 2 if data.task == "multiclass" else 1
    return (objectives.get(data.task) or {"objective": "multi:softprob", "num_class": data.n_classes}) | {
        "tree_method": "hist",
        "grow_policy": "lossguide",
        "eta": setting.learning_rate * factor,
        "max_leaves": setting.leaves,
        "max_depth": 0,
        "min_child_weight": _least_hessian(data, setting) * factor,
        "max_bin": setting.bins,
        "lambda": 0.0,
        "nthread": setting.threads,
    }


def train_like_xgboost(library, rows, data, setting, extra):
    parameters, arguments = _xgboost_parameters(data, setting) | extra, {}
    if callable(parameters["objective"]):
        arguments["obj"] = parameters.pop("objective")
    if setting.validates:
        watched = [(library.DMatrix(data.X_test, data.y_test), "test")]
        arguments |= {"evals": watched, "early_stopping_rounds": setting.rounds, "verbose_eval": False}
    return library.train(parameters, rows, setting.rounds, **arguments)


def fit_xgboost(data, setting, **extra):
    import xgboost

    rows = xgboost.QuantileDMatrix(
        data.X, data.y, weight=data.weight, max_bin=setting.bins, nthread=setting.threads
    )
    model = train_like_xgboost(xgboost, rows, data, setting, extra)
    return Fitted(model, model.inplace_predict)


def fit_hessboost(data, setting, **extra):
    import hessboost

    rows = hessboost.DMatrix(data.X, data.y, weight=data.weight, copy=not isinstance(data.X, np.ndarray))
    model = train_like_xgboost(hessboost, rows, data, setting, extra)
    return Fitted(model, model.predict)


def fit_bonsai(data, setting, **extra):
    import bonsai

    objectives = {"regression": "mse", "binary": "logloss", "multiclass": "softmax", "poisson": "poisson"}
    parameters = {
        "dispatch.objective_name": objectives[data.task],
        "dispatch.grower_name": "leafwise",
        "booster.n_iters": setting.rounds,
        "booster.learning_rate": setting.learning_rate,
        "tree.max_leaves": setting.leaves,
        "tree.max_depth": 255,  # its stand-in for no limit
        "tree.min_data_in_leaf": setting.rows_per_leaf,  # checked on the parent only, hence the next line
        "tree.min_child_hess": _least_hessian(data, setting),
        "tree.lambda_l2": 0.0,
        "bin_mapper.max_bin": setting.bins,
        "parallel.n_threads": setting.threads,
    }
    if data.task == "multiclass":
        parameters["objective.n_classes"] = data.n_classes
    watched = (data.X_test, data.y_test) if setting.validates else None
    if watched:
        parameters["booster.early_stopping_rounds"] = setting.rounds
    X = np.ascontiguousarray(data.X)  # it takes no dataframe
    model = bonsai.train(parameters | extra, X, data.y, watched, sample_weight=data.weight)
    return Fitted(model, model.predict_proba if data.task in ("binary", "multiclass") else model.predict)


# The peers that are most often fastest come first, so that a comparison can cut the others off.
ENGINES = {
    PRODUCT: fit_fastgbdt,
    "hessboost-rounded": partial(fit_hessboost, use_quantized_grad=True),
    "bonsai": fit_bonsai,
    "lightgbm-rounded": partial(fit_lightgbm, use_quantized_grad=True),
    "hessboost": fit_hessboost,
    "scikit-learn": fit_scikit_learn,
    "lightgbm": fit_lightgbm,
    "xgboost": fit_xgboost,
}
