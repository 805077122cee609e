"""Test loss at the defaults as a ratio to scikit-learn's, on the first few rows of the packaged sets."""

import argparse

import numpy as np

from benchmarks.accuracy import geometric_mean, measure, read_split
from benchmarks.harness import print_table
from benchmarks.packaged import CHOOSING

SIZES = (20, 50, 200, 1000)


def loss_ratio(task, X, y, X_test, y_test):
    ours, theirs = (measure(name, task, X, y, X_test, y_test)[0] for name in ("fastgbdt", "scikit-learn"))
    return ours / theirs


def main():
    argparse.ArgumentParser(description=__doc__).parse_args()
    ratios = {size: [] for size in SIZES}
    for name, entry in CHOOSING.items():
        X, y, X_test, y_test = read_split(None, name, 0)
        for size in SIZES:
            if entry.task == "regression" or set(y[:size]) == set(y):
                ratios[size].append(loss_ratio(entry.task, X[:size], y[:size], X_test, y_test))
    summaries = (geometric_mean, np.median, max)
    rows = [
        [size, len(each), *(f"{summary(each):.3f}" for summary in summaries), np.less(each, 1).sum()]
        for size, each in ratios.items()
    ]
    print_table(["Rows", "Sets", "Geometric mean", "Median", "Worst", "Wins"], rows)


if __name__ == "__main__":
    main()
