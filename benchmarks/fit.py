"""Fit fastgbdt and its peers in the plain setting, binning included, each run in a fresh process."""

import math
import statistics
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks import datasets, harness
from benchmarks.engines import ENGINES, PRODUCT, Setting

HEADLINE_SHAPES = ["tall_binary", "tall_regression", "covertype_binary", "house_16h"]
REFERENCE = "scikit-learn"


class Result(NamedTuple):
    fit_seconds: float
    extra_bytes: float
    predict_seconds: float
    loss: float


def warm_up(fit, task, setting):
    """Load what the engine imports on first use, which is no part of a fit's time or memory."""
    data = datasets.generate(task, 200, 4, n_test=10)
    fit(data, replace(setting, rounds=1)).predict(data.X_test)


def measure(engine, task, folder, setting):
    # Plain array files load with no temporary copies, whose freed memory a fit could reuse unseen.
    data = datasets.Dataset(task, **{path.stem: np.load(path) for path in Path(folder).glob("*.npy")})
    fit = ENGINES[engine]
    warm_up(fit, task, setting)
    (fitted, seconds), memory = harness.with_peak_memory(lambda: harness.timed(lambda: fit(data, setting)))
    if seconds < 0.3:
        seconds = harness.best_time(lambda: fit(data, setting))
    predict_seconds = harness.best_time(lambda: fitted.predict(data.X_test), repeats=2)
    return Result(seconds, memory, predict_seconds, data.test_loss(fitted.predict(data.X_test)))


def compare(data, engines, setting, repeats):
    """Each engine's best figures. Engines take turns, so that a noisy minute does not fall on one."""
    with tempfile.TemporaryDirectory() as folder:
        for name, array in vars(data).items():
            if isinstance(array, np.ndarray):
                np.save(Path(folder, name), array)
        runs = [
            [harness.in_fresh_process(measure, engine, data.task, folder, setting) for engine in engines]
            for _ in range(repeats)
        ]
    return {engine: Result(*best) for engine, best in zip(engines, np.min(runs, axis=0), strict=True)}


def print_shape(results):
    """Time is relative to the first engine's, and loss to scikit-learn's if it ran."""
    first = next(iter(results.values()))
    rows = [
        [
            engine,
            harness.format_seconds(result.fit_seconds),
            f"{result.fit_seconds / first.fit_seconds:.2f}x",
            f"{result.extra_bytes / 1e6:,.1f} MB",
            harness.format_seconds(result.predict_seconds),
            f"{result.loss:.5g}",
            f"{result.loss / results.get(REFERENCE, first).loss:.3f}",
        ]
        for engine, result in results.items()
    ]
    header = ["Engine", "Fit", "Fit, relative", "Peak extra memory", "Predict", "Test loss", "Loss, relative"]
    harness.print_table(header, rows)


def print_summary(results_by_shape):
    """The product against each shape's best peers, and the geometric means of those ratios."""
    labels, ratios = [], []
    for shape, results in results_by_shape.items():
        ours, peers = results[PRODUCT], {name: each for name, each in results.items() if name != PRODUCT}
        best = Result(*np.min(list(peers.values()), axis=0))
        reference = peers.get(REFERENCE, Result(*[math.nan] * 4))
        labels.append([shape, min(peers, key=lambda name: peers[name].fit_seconds)])
        ratios.append(
            [
                best.fit_seconds / ours.fit_seconds,
                reference.fit_seconds / ours.fit_seconds,
                best.predict_seconds / ours.predict_seconds,
                max(ours.extra_bytes, 1e5) / max(best.extra_bytes, 1e5),  # a small fit may add no pages
                ours.loss / reference.loss,
            ]
        )
    labels.append(["Geometric mean", ""])
    ratios.append([statistics.geometric_mean(column) for column in zip(*ratios, strict=True)])
    header = ["Shape", "Fastest peer", "Fit speed over it", "Over scikit-learn", "Predict speed over fastest"]
    header += ["Memory to leanest peer's", "Loss to scikit-learn's"]
    rows = [
        [*label, *(f"{speed:.2f}x" for speed in speeds), f"{memory:.2f}", f"{loss:.3f}"]
        for label, (*speeds, memory, loss) in zip(labels, ratios, strict=True)
    ]
    print("### Summary\n")
    harness.print_table(header, rows, text_columns=2)


def main():
    parser = harness.argument_parser(__doc__)
    parser.add_argument("--shapes", nargs="+", choices=[*datasets.SHAPES, "all"], default=HEADLINE_SHAPES)
    parser.add_argument("--engines", nargs="+", choices=list(ENGINES), default=list(ENGINES))
    parser.add_argument("--rounds", type=int, default=Setting.rounds)
    options = parser.parse_args()
    harness.print_setup(options.threads)
    results = {}
    for name in datasets.SHAPES if "all" in options.shapes else options.shapes:
        try:
            data = datasets.load(name, options.data)
        except FileNotFoundError as error:
            print(f"### {name}\n\nLeft out: {error}.\n")
            continue
        setting = Setting(options.threads, options.rounds, datasets.SHAPES[name].leaves)
        print(
            f"### {name}\n\n{len(data.X):,} x {data.X.shape[1]}, {data.task}; {len(data.X_test):,} test rows."
        )
        print(f"{setting.rounds} rounds, {setting.leaves} leaves.\n", flush=True)
        results[name] = compare(data, options.engines, setting, options.repeats)
        print_shape(results[name])
    if results and PRODUCT in options.engines and len(options.engines) > 1:
        print_summary(results)


if __name__ == "__main__":
    main()
