"""Fit time and test score for each special loss, beside the peers that have it, in the plain setting."""

import importlib
import statistics
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn import metrics

from benchmarks import datasets, engines, harness
from fastgbdt.losses import CoxLoss, LambdaRank, Target
from fastgbdt.metrics import METRICS
from fastgbdt.parallel.reducer import ALONE

N_FOLDS = 5
QUANTILE = 0.9
PLAIN = {
    "learning_rate": 0.1,
    "max_iter": 100,
    "max_leaf_nodes": 31,
    "min_samples_leaf": 20,
    "max_bins": 255,
    "l2_regularization": 0.0,
    "max_features": 1.0,
    "subsample": 1.0,
    "early_stopping": False,
}
RANKING_PARAMETERS = {
    "fastgbdt": {},
    "lightgbm": {"objective": "lambdarank", "verbosity": -1},  # its defaults are the plain setting
    **{name: {"objective": "rank:ndcg", "min_child_weight": 1} for name in ("xgboost", "hessboost")},
}
COX_PARAMETERS = {
    "fastgbdt": {},
    # They count no rows, so this is the hessian of 20 rows before the first tree.
    **{name: {"objective": "survival:cox", "min_child_weight": 5.5} for name in ("xgboost", "hessboost")},
}


class Trial(NamedTuple):
    """A fold fits, given an engine, a `Setting` and its parameters, and returns a function that scores."""

    measure: str
    greater_is_better: bool
    folds: list[Callable]
    parameters: dict[str, dict]


def fit_table(data, score, engine, setting, parameters):
    fitted = engines.ENGINES[engine](data, setting, **parameters)
    return lambda: score(data.y_test, fitted.predict(data.X_test))


def poisson(folder):
    data = datasets.load("fremtpl2", folder)
    fold = partial(fit_table, data, lambda y, prediction: data.test_loss(prediction))
    names = ("fastgbdt", "scikit-learn", "lightgbm", "xgboost", "hessboost", "bonsai")
    return Trial("Poisson deviance", False, [fold], {name: {} for name in names})


def errors(folder, measure, score, own, lightgbm, xgboost, bonsai):
    fold = partial(fit_table, datasets.read_parquet("regression", "beijing_pm25", folder), score)
    parameters = {
        "fastgbdt": own,
        "scikit-learn": own,
        "lightgbm": lightgbm,
        "xgboost": xgboost,
        "hessboost": xgboost | {"leaf_estimation_method": "exact"},
        "bonsai": bonsai,
    }
    return Trial(measure, False, [fold], parameters)


absolute_error = partial(
    errors,
    measure="mean absolute error",
    score=metrics.mean_absolute_error,
    own={"loss": "absolute_error"},
    lightgbm={"objective": "l1"},
    xgboost={"objective": "reg:absoluteerror", "min_child_weight": 1},
    bonsai={"dispatch.objective_name": "mae"},
)
quantile = partial(
    errors,
    measure=f"pinball loss at {QUANTILE}",
    score=partial(metrics.mean_pinball_loss, alpha=QUANTILE),
    own={"loss": "quantile", "quantile": QUANTILE},
    lightgbm={"objective": "quantile", "alpha": QUANTILE},
    xgboost={"objective": "reg:quantileerror", "quantile_alpha": QUANTILE, "min_child_weight": 1},
    bonsai={"dispatch.objective_name": "quantile", "objective.quantile_alpha": QUANTILE},
)


def read_folds(folder, name, n_shuffles):
    """Training and test rows of repeated cross-validation. Queries stay whole, and their rows together."""
    frame = pd.read_parquet(folder / f"{name}.parquet")
    for column in frame.select_dtypes("category"):
        frame[column] = frame[column].cat.codes
    groups = event = None
    if "group" in frame:
        frame = frame.sort_values("group", kind="stable")
        groups = pd.factorize(frame.pop("group"))[0].astype(np.int32)
    else:
        event = frame.pop("event").to_numpy(bool)
    target = Target(frame.pop("target").to_numpy(float), groups=groups, event=event)
    X, units = frame.to_numpy(np.float32), np.arange(len(frame)) if groups is None else groups
    for seed in range(n_shuffles):
        folds = np.random.default_rng(seed).permutation(units.max() + 1)[units] % N_FOLDS
        for fold in range(N_FOLDS):
            train, test = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
            yield X[train], target.take(train), X[test], target.take(test)


def fit_coupled(X, target, X_test, test, engine, setting, parameters):
    """Ranking or Cox. One implementation of NDCG or concordance scores every engine."""
    is_ranking = target.groups is not None
    if engine == "fastgbdt":
        import fastgbdt

        estimator = fastgbdt.GBDTRanker if is_ranking else fastgbdt.GBDTSurvival
        model = estimator(**PLAIN | {"max_iter": setting.rounds}, n_jobs=setting.threads)
        model.fit(X, target.y, **({"groups": target.groups} if is_ranking else {"event": target.event}))
    elif engine == "lightgbm":
        import lightgbm

        rows = lightgbm.Dataset(X, target.y, group=np.unique(target.groups, return_counts=True)[1])
        model = lightgbm.train(parameters | {"num_threads": setting.threads}, rows, setting.rounds)
    else:
        library = importlib.import_module(engine)
        labels = target.y if is_ranking else np.where(target.event, target.y, -target.y)
        rows = library.DMatrix(X, labels, **({"qid": target.groups} if is_ranking else {}))
        data = datasets.Dataset("regression", X, target.y, X_test, test.y)
        model = engines.train_like_xgboost(library, rows, data, setting, parameters)
    predict = getattr(model, "inplace_predict", model.predict)
    metric, loss = ("ndcg", LambdaRank(10)) if is_ranking else ("concordance", CoxLoss())
    return lambda: METRICS[metric].bind(test, loss, ALONE, 1)(np.array([predict(X_test)], np.float64))


def ranking(name, folder):
    folds = [partial(fit_coupled, *fold) for fold in read_folds(folder, name, 3)]
    return Trial("NDCG at 10", True, folds, RANKING_PARAMETERS)


def cox(folder):
    folds = [partial(fit_coupled, *fold) for fold in read_folds(folder, "flchain", 2)]
    return Trial("concordance", True, folds, COX_PARAMETERS)


TRIALS = {
    "poisson-fremtpl2": poisson,
    "absolute_error-beijing_pm25": absolute_error,
    "quantile-beijing_pm25": quantile,
    "ranking-lightgbm_rank": partial(ranking, "lightgbm_rank"),
    "ranking-mq2008_part": partial(ranking, "mq2008_part"),
    "cox-flchain": cox,
}


def measure(trial, engine, setting, repeats):
    """The median fit time over the folds, and the mean test score."""
    times, scores = [], []
    for fold in trial.folds:
        fit = partial(fold, engine, setting, trial.parameters[engine])
        runs = [harness.timed(fit) for _ in range(repeats if len(trial.folds) == 1 else 1)]
        times.append(min(seconds for _, seconds in runs))
        scores.append(runs[0][0]())
    return statistics.median(times), statistics.fmean(scores)


def main():
    parser = harness.argument_parser(__doc__)
    parser.add_argument("--trials", nargs="+", choices=TRIALS, default=list(TRIALS))
    parser.add_argument("--engines", nargs="+", help="only these peers")
    arguments = parser.parse_args()
    if arguments.data is None:
        parser.error("these comparisons need --data")
    harness.print_setup(arguments.threads)
    setting = engines.Setting(arguments.threads)
    for name in arguments.trials:
        trial = TRIALS[name](arguments.data)
        chosen = [each for each in trial.parameters if each in ("fastgbdt", *(arguments.engines or [each]))]
        results = {engine: measure(trial, engine, setting, arguments.repeats) for engine in chosen}
        own_time, own_score = results["fastgbdt"]
        rows = [
            [
                engine,
                harness.format_seconds(seconds),
                f"{seconds / own_time:.1f}x",
                f"{score:.5g}",
                f"{score / own_score - 1:+.1%}",
            ]
            for engine, (seconds, score) in results.items()
        ]
        better = "higher" if trial.greater_is_better else "lower"
        print(f"{name}, {len(trial.folds)} split(s): {trial.measure}, {better} is better.\n")
        harness.print_table(["Engine", "Fit", "Against fastgbdt", "Test score", "Against fastgbdt"], rows)


if __name__ == "__main__":
    main()
