"""The default fit at a million rows, beside LightGBM's, and beside LightGBM given as much CPU time."""

import time

import lightgbm
from threadpoolctl import threadpool_limits

from benchmarks.datasets import load
from benchmarks.harness import argument_parser, format_seconds, print_setup, print_table
from fastgbdt import GBDTClassifier, GBDTRegressor


def compare(name, data):
    is_regression = data.task == "regression"
    ours = (GBDTRegressor if is_regression else GBDTClassifier)(n_jobs=1)
    start = time.process_time()
    ours.fit(data.X, data.y)
    seconds = time.process_time() - start
    loss = data.test_loss((ours.predict if is_regression else ours.predict_proba)(data.X_test))
    rows = [[name, "fastgbdt", ours.n_iter_, f"{loss:.4f}", format_seconds(seconds)]]

    start, spent = time.process_time(), []
    options = {"objective": data.task, "num_threads": 1, "verbose": -1}
    booster = lightgbm.Booster(options, lightgbm.Dataset(data.X, data.y, params=options))
    while len(spent) < 100 or spent[-1] < seconds:
        booster.update()
        spent.append(time.process_time() - start)
    for n_rounds in sorted({100, len(spent)}):
        loss = data.test_loss(booster.predict(data.X_test, num_iteration=n_rounds, num_threads=1))
        rows.append([name, "lightgbm", n_rounds, f"{loss:.4f}", format_seconds(spent[n_rounds - 1])])
    return rows


def main():
    parser = argument_parser(__doc__)
    parser.add_argument("--shapes", nargs="+", default=["tall_binary", "covertype_binary"])
    options = parser.parse_args()
    print_setup(1, ("fastgbdt", "lightgbm"))
    with threadpool_limits(1):
        rows = [row for name in options.shapes for row in compare(name, load(name, options.data))]
    print_table(["Data", "Library", "Rounds", "Test loss", "CPU time"], rows, text_columns=2)


if __name__ == "__main__":
    main()
