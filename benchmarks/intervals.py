"""Coverage and width of conformal intervals on the real regression sets, beside a pair of quantile models."""

import numpy as np

from benchmarks.accuracy import parse_with_sets, read_split
from benchmarks.harness import argument_parser, print_table
from fastgbdt import GBDTRegressor

COVERAGES = (0.8, 0.9, 0.95)


def measure(X, y, X_test, y_test, threads):
    """Coverage at each level, then at 0.9 the width, and the quantile pair's coverage and width."""

    def covered(bounds):
        return np.mean((bounds[:, 0] <= y_test) & (y_test <= bounds[:, 1]))

    regressor = GBDTRegressor(n_jobs=threads).fit(X, y)
    bounds = {coverage: regressor.predict_interval(X_test, coverage) for coverage in COVERAGES}
    pair = GBDTRegressor("quantile", quantile=[0.05, 0.95], n_jobs=threads).fit(X, y).predict(X_test)
    return [*map(covered, bounds.values()), np.diff(bounds[0.9]).mean(), covered(pair), np.diff(pair).mean()]


def main():
    parser = argument_parser(__doc__)
    parser.add_argument("--splits", type=int, default=3)
    options, tasks = parse_with_sets(parser)
    rows = []
    for name, task in tasks.items():
        if task == "regression":
            splits = (read_split(options.data, name, split) for split in range(options.splits))
            means = np.mean([measure(*split, options.threads) for split in splits], axis=0)
            rows.append([name, *(f"{mean:.3f}" if mean <= 1 else f"{mean:,.1f}" for mean in means)])
    print_table(
        ["Set", *map(str, COVERAGES), "Width at 0.9", "Quantiles: coverage", "Quantiles: width"], rows
    )


if __name__ == "__main__":
    main()
