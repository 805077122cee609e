"""SHAP values beside LightGBM's and XGBoost's, each on its own trees and then converted."""

from functools import partial

import numpy as np
import xgboost

import fastgbdt
from benchmarks import datasets, harness
from benchmarks.engines import ENGINES, Setting

# Task, rounds, leaves, then rows for SHAP values and for interactions.
CASES = {
    "100 trees of 31 leaves": ("binary", 100, 31, 20_000, 2_000),
    "100 trees of 255 leaves": ("binary", 100, 255, 2_000, 200),
    "20 trees of 2,000 leaves": ("regression", 20, 2_000, 1_000, 100),
    "8 classes, 400 trees of 31 leaves": ("multiclass", 50, 31, 2_000, 200),
}


def explainers(engine, booster, threads):
    """The peer's calls for SHAP values and, if it has them, interactions."""
    if engine == "lightgbm":
        return partial(booster.predict, pred_contrib=True, num_threads=threads), None

    def predict(X, **options):
        return booster.predict(xgboost.DMatrix(X, nthread=threads), **options)

    return partial(predict, pred_contribs=True), partial(predict, pred_interactions=True)


def largest_difference(ours, theirs):
    """The peers put outputs before columns, and the expected value after the last column."""
    ours = np.atleast_3d(ours).swapaxes(1, 2)
    return np.abs(ours - theirs.reshape(*ours.shape[:2], -1)[..., :-1]).max()


def compare(name, options):
    task, rounds, leaves, n_rows, n_pair_rows = CASES[name]
    data = datasets.generate(task, 100_000, 30, n_test=n_rows)
    for engine in ("lightgbm", "xgboost"):
        booster = ENGINES[engine](data, Setting(options.threads, rounds, leaves)).model
        model, (values, pairs) = fastgbdt.convert(booster), explainers(engine, booster, options.threads)
        difference = largest_difference(model.shap_values(data.X_test[:50]), values(data.X_test[:50]))
        jobs = [("values", values, model.shap_values, size) for size in (n_rows, 1)]
        if pairs:
            jobs += [
                ("interactions", pairs, model.shap_interaction_values, size) for size in (n_pair_rows, 1)
            ]
        for job, peer, product, size in jobs:
            theirs = harness.best_time(partial(peer, data.X_test[:size]), options.repeats)
            ours = harness.best_time(
                partial(product, data.X_test[:size], n_jobs=options.threads), options.repeats
            )
            times = map(harness.format_seconds, (theirs, ours))
            gap = f"{difference:.0e}" if job == "values" else ""
            yield name, engine, job, f"{size:,}", *times, f"{theirs / ours:.1f}x", gap


def main():
    parser = harness.argument_parser(__doc__)
    parser.add_argument("--cases", type=int, default=len(CASES), help="run only this many of the cases")
    options = parser.parse_args()
    harness.print_setup(options.threads, ("fastgbdt", "lightgbm", "xgboost-cpu", "numpy"))
    header = "Model", "Peer", "Job", "Rows", "Peer's time", "fastgbdt", "Speed-up", "Largest difference"
    rows = [row for name in list(CASES)[: options.cases] for row in compare(name, options)]
    harness.print_table(header, rows, text_columns=3)


if __name__ == "__main__":
    main()
