"""What users call besides the plain fit, as each library that offers it spells it.

``CASES[name](engine, n_rows, setting)`` prepares, and returns the call to time, or None if the engine lacks
it. Every fit grows the same number of trees.
"""

import importlib
import pickle
import tempfile
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import datasets, engines, losses
from benchmarks.engines import ENGINES, PRODUCT
from fastgbdt import GBDTSurvival
from fastgbdt.losses import Target

N_FEATURES, QUERY_ROWS = 20, 20
QUANTILES = [0.1, 0.5, 0.9]
SIGNS = [1, -1, 1, -1] + [0] * (N_FEATURES - 4)
GROUPS = [list(range(start, start + 5)) for start in range(0, N_FEATURES, 5)]
DEEP_FROM_ROWS = 10_000  # from this size, saving and loading use a model of 255 leaves a tree


def family(engine):
    return engine.removesuffix("-rounded")


@cache
def make_data(kind, n_rows):
    """A task of `datasets.generate`, or a variant of one. There are as many test rows as training rows."""
    variants = {"positive": "regression", "weighted": "binary", "frame": "binary", "categories": "binary"}
    data = datasets.generate(variants.get(kind, kind), n_rows, N_FEATURES, n_classes=3, n_test=n_rows)
    if kind == "positive":
        return replace(data, y=np.exp(data.y / 2), y_test=np.exp(data.y_test / 2))
    if kind == "weighted":
        return replace(data, weight=np.random.default_rng(0).lognormal(size=n_rows).astype(np.float32))
    if kind in ("frame", "categories"):
        return replace(data, X=_as_frame(data.X, kind), X_test=_as_frame(data.X_test, kind))
    return data


def _as_frame(X, kind):
    frame = pd.DataFrame(X).add_prefix("x")
    for name in frame.columns[:4] if kind == "categories" else ():
        frame[name] = pd.cut(frame[name], [-np.inf, *np.linspace(0.1, 1, 29), np.inf], labels=False)
        frame[name] = frame[name].astype(pd.CategoricalDtype(range(30)))
    return frame


def fitting(kind, own=None, *, validates=False, **peers):
    """A fit with ``own`` parameters. If ``peers`` gives any theirs, only those take part."""
    parameters = {PRODUCT: own or {}, "scikit-learn": peers.get("sklearn"), "hessboost": peers.get("xgboost")}

    def prepare(engine, n_rows, setting):
        extra = (parameters | peers).get(family(engine)) if peers or engine == PRODUCT else {}
        if extra is None:
            return None
        data = make_data(kind, n_rows)
        if validates:
            data = replace(data, X_test=data.X_test[: n_rows // 4], y_test=data.y_test[: n_rows // 4])
        return partial(ENGINES[engine], data, replace(setting, validates=validates), **extra)

    return prepare


def _log_cosh(y, raw_score):
    slope = np.tanh(raw_score - y)
    return slope, 1.1 - slope * slope


def _log_cosh_of_rows(raw_score, rows):
    return _log_cosh(rows.get_label(), raw_score)


def ranking(engine, n_rows, setting):
    data = make_data("regression", n_rows)
    grades = np.clip(np.round(data.y + 1), 0, 4).astype(float)
    target = Target(grades, groups=np.arange(n_rows, dtype=np.int32) // QUERY_ROWS)
    return _coupled(data, target, engine, setting, losses.RANKING_PARAMETERS)


def cox(engine, n_rows, setting):
    data = make_data("positive", n_rows)
    target = Target(data.y.astype(float), event=np.arange(n_rows) % 3 > 0)
    return _coupled(data, target, engine, setting, losses.COX_PARAMETERS)


def _coupled(data, target, engine, setting, parameters):
    if engine not in parameters:
        return None
    return partial(losses.fit_coupled, data.X, target, data.X, target, engine, setting, parameters[engine])


def accelerated_failure(engine, n_rows, setting):
    data, event = make_data("positive", n_rows), np.arange(n_rows) % 3 > 0
    if engine == PRODUCT:
        estimator = GBDTSurvival(loss="aft", **losses.PLAIN, n_jobs=setting.threads)
        return partial(estimator.set_params(max_iter=setting.rounds).fit, data.X, data.y, event=event)
    if engine not in ("xgboost", "hessboost"):
        return None
    library, extra = importlib.import_module(engine), {"objective": "survival:aft"}
    bounds = {"label_lower_bound": data.y, "label_upper_bound": np.where(event, data.y, np.inf)}
    return lambda: engines.train_like_xgboost(
        library, library.DMatrix(data.X, **bounds), data, setting, extra
    )


@cache
def _fitted(engine, kind, n_rows, setting):
    return ENGINES[engine](make_data(kind, min(n_rows, 2 * DEEP_FROM_ROWS)), setting)


def serving(kind, make_call, without=()):
    """A use of a fitted model on the test rows. Rounding changes only how a peer trains."""

    def prepare(engine, n_rows, setting):
        if engine != family(engine) or engine in without:
            return None
        return make_call(
            engine, _fitted(engine, kind, n_rows, setting), make_data(kind, n_rows).X_test, setting
        )

    return prepare


def _predict(engine, fitted, X, setting):
    return partial(fitted.predict, X)


def _stages(engine, fitted, X, setting):
    model = fitted.model
    if hasattr(model, "staged_predict"):
        return lambda: [stage[0] for stage in model.staged_predict(X)]

    def one_round(index):
        if engine == "lightgbm":
            return fitted.predict(X, start_iteration=index, num_iteration=1)
        return fitted.predict(X, iteration_range=(index, index + 1))

    return lambda: sum(map(one_round, range(setting.rounds)))


def _leaves(engine, fitted, X, setting):
    if engine == "xgboost":
        import xgboost

        return lambda: fitted.model.predict(xgboost.DMatrix(X, nthread=setting.threads), pred_leaf=True)
    if engine in ("lightgbm", "hessboost"):
        return partial(fitted.predict, X, pred_leaf=True)
    return partial(fitted.model.apply if engine == PRODUCT else fitted.model.predict_leaf, X)


@cache
def _folder():
    return tempfile.TemporaryDirectory()


def _path(engine):
    return str(Path(_folder().name, f"{engine}.ubj" if engine == "xgboost" else engine))


def saving(engine, n_rows, setting):
    """Each library's quickest format. scikit-learn has only pickle."""
    if engine != family(engine):
        return None
    setting = replace(setting, leaves=255) if n_rows >= DEEP_FROM_ROWS else setting
    model, path = _fitted(engine, "regression", n_rows, setting).model, _path(engine)
    if engine == "scikit-learn":
        return lambda: Path(path).write_bytes(pickle.dumps(model))
    return partial(model.save_model if hasattr(model, "save_model") else model.save, path)


def loading(engine, n_rows, setting):
    """Up to the first prediction, since a library may put work off until then."""
    if (save := saving(engine, n_rows, setting)) is None:
        return None
    save()
    path, row = _path(engine), make_data("regression", n_rows).X_test[:1]
    if engine == "scikit-learn":
        return lambda: pickle.loads(Path(path).read_bytes()).predict(row)
    library = importlib.import_module(engine)
    if engine == "xgboost":
        return lambda: library.Booster({"nthread": setting.threads}, model_file=path).inplace_predict(row)
    if engine == "lightgbm":
        return lambda: library.Booster(model_file=path).predict(row, num_threads=setting.threads)
    return lambda: (library.Booster if engine == "hessboost" else library.load)(path).predict(row)


def _loss(name, kind, lightgbm, xgboost, bonsai=None, in_sklearn=True, **own):
    own = {"loss": name, **own}
    return fitting(
        kind, own, sklearn=own if in_sklearn else None, lightgbm=lightgbm, xgboost=xgboost, bonsai=bonsai
    )


_QUANTILE = {"objective": "reg:quantileerror", "min_child_weight": 1}
_MONOTONE, _INTERACTIONS = {"monotonic_cst": SIGNS}, {"interaction_cst": GROUPS}

# No histogram booster has the cases marked *, which stand beside the peers' Newton fit of the log loss.
CASES = {
    "squared_error": fitting("regression"),
    "absolute_error": _loss(
        "absolute_error",
        "regression",
        {"objective": "l1"},
        {"objective": "reg:absoluteerror", "min_child_weight": 1},
        {"dispatch.objective_name": "mae"},
    ),
    "huber": _loss(
        "huber",
        "regression",
        {"objective": "huber", "alpha": 1.0},
        {"objective": "reg:pseudohubererror", "min_child_weight": 10},
        {"dispatch.objective_name": "huber"},
        in_sklearn=False,
        huber_delta=1.0,
    ),
    "quantile": _loss(
        "quantile",
        "regression",
        {"objective": "quantile", "alpha": 0.9},
        _QUANTILE | {"quantile_alpha": 0.9},
        {"dispatch.objective_name": "quantile", "objective.quantile_alpha": 0.9},
        quantile=0.9,
    ),
    "three_quantiles": fitting(
        "regression",
        {"loss": "quantile", "quantile": QUANTILES},
        xgboost=_QUANTILE | {"quantile_alpha": QUANTILES},
    ),
    "poisson": fitting("poisson"),
    "gamma": _loss("gamma", "positive", {"objective": "gamma"}, {"objective": "reg:gamma"}),
    "tweedie": _loss(
        "tweedie", "positive", {"objective": "tweedie"}, {"objective": "reg:tweedie"}, in_sklearn=False
    ),
    "log_loss": fitting("binary"),
    "three_classes": fitting("multiclass"),
    "exponential*": fitting("binary", {"loss": "exponential"}),
    "lambdarank": ranking,
    "cox": cox,
    "aft": accelerated_failure,
    "own_loss": fitting(
        "regression",
        {"loss": _log_cosh},
        lightgbm={"objective": _log_cosh_of_rows},
        xgboost={"objective": _log_cosh_of_rows},
    ),
    "gradient_step*": fitting("binary", {"step": "gradient"}),
    "line_search*": fitting("binary", {"step": "line_search"}),
    "leaf_search*": fitting("binary", {"step": "leaf_search"}),
    "weights": fitting("weighted"),
    "monotone": fitting(
        "binary",
        _MONOTONE,
        sklearn=_MONOTONE,
        lightgbm={"monotone_constraints": SIGNS},
        xgboost={"monotone_constraints": tuple(SIGNS)},
        bonsai={"tree.monotone_constraints": SIGNS},
    ),
    "interactions": fitting(
        "binary",
        _INTERACTIONS,
        sklearn=_INTERACTIONS,
        lightgbm={"interaction_constraints": GROUPS},
        xgboost={"interaction_constraints": str(GROUPS)},
        hessboost={"interaction_constraints": GROUPS},
        bonsai={"tree.interaction_constraints": [",".join(map(str, group)) for group in GROUPS]},
    ),
    "early_stopping": fitting("binary", validates=True),
    "dataframe_fit": fitting("frame"),
    "categories_fit": fitting("categories", sklearn={}, lightgbm={}, xgboost={}),
    "dataframe_predict": serving("frame", _predict, without=["bonsai"]),
    "categories_predict": serving("categories", _predict, without=["bonsai"]),
    "staged_predict": serving("regression", _stages),
    "apply": serving("regression", _leaves, without=["scikit-learn"]),
    "save": saving,
    "load": loading,
}
