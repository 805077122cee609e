"""Train beside scikit-learn, with the same parameters, on a real data set and on a generated million rows."""

from functools import partial

import numpy as np
from sklearn.datasets import load_digits

from benchmarks import datasets, harness
from benchmarks.engines import ENGINES, PRODUCT, Setting
from benchmarks.fit import REFERENCE, warm_up
from fastgbdt.parallel.threads import count_threads


def show(title, data, setting):
    print(f"### {title}: {len(data.X):,} rows, {data.X.shape[1]} features\n", flush=True)
    rows, times = [], []
    for engine in (PRODUCT, REFERENCE):
        warm_up(ENGINES[engine], data.task, setting)
        fitted, fit_seconds = harness.timed(partial(ENGINES[engine], data, setting))
        probabilities, predict_seconds = harness.timed(partial(fitted.predict, data.X_test))
        accuracy = np.mean(probabilities.argmax(axis=1) == data.y_test)
        times.append((fit_seconds, predict_seconds))
        scores = f"{data.test_loss(probabilities):.4f}", f"{accuracy:.2%}"
        rows.append([engine, *map(harness.format_seconds, times[-1]), *scores])
    rows.append(["Speed-up", *(f"{theirs / ours:.1f}x" for ours, theirs in zip(*times, strict=True)), "", ""])
    harness.print_table(["Engine", "Fit", "Predict", "Test log loss", "Test accuracy"], rows)


def main():
    setting = Setting(threads=count_threads(None))
    harness.print_setup(setting.threads, (PRODUCT, REFERENCE))
    show("Handwritten digits", datasets.split("multiclass", *load_digits(return_X_y=True)), setting)
    show("Generated, two classes", datasets.load("tall_binary"), setting)


if __name__ == "__main__":
    main()
