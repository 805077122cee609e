"""A fit from Parquet files under a memory limit, beside one in memory and XGBoost's external memory mode.

Memory is the peak of the whole process other than file cache, which only Linux reports.
"""

import math
import re
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks import datasets, engines, harness
from fastgbdt.data.space import temporary_folder

N_FEATURES = 30
PART_ROWS = 1_000_000
NAMES = [f"x{feature}" for feature in range(N_FEATURES)]
STATUS = Path("/proc/self/status")


def write_parts(folder, task, n_rows):
    """The files, in order. Those that an earlier run left are used again."""
    folder = folder / f"{task}-{n_rows}"
    folder.mkdir(parents=True, exist_ok=True)
    paths = []
    for number, start in enumerate(range(0, n_rows, PART_ROWS)):
        paths.append(folder / f"part-{number}.parquet")
        if not paths[-1].exists():
            size = min(PART_ROWS, n_rows - start)
            data = datasets.generate(task, size, N_FEATURES, n_test=1, seed=number + 1)
            table = pa.table([*data.X.T, data.y], [*NAMES, "y"])
            pq.write_table(table, folder / "_unfinished", use_dictionary=["y"])
            (folder / "_unfinished").rename(paths[-1])
    return paths


def read_part(path):
    table = pq.read_table(path)
    return np.column_stack([table[name] for name in NAMES]), table["y"].to_numpy()


def fit_ours(X, y, task, setting, **extra):
    """The predicting function, and when each round ended."""
    from fastgbdt import GBDTClassifier, GBDTRegressor
    from fastgbdt.callbacks import Callback

    class Clock(Callback):
        def on_round(self, training):
            ends.append(time.perf_counter())

    ends, kind = [], GBDTClassifier if task == "binary" else GBDTRegressor
    model = kind(early_stopping=False, max_iter=setting.rounds, n_jobs=setting.threads, verbose=0, **extra)
    model.fit(X, y, callbacks=[Clock()])
    return model.predict_proba if task == "binary" else model.predict, ends


def streamed(paths, test, setting, options):
    return lambda: fit_ours(paths[0].parent, "y", test.task, setting, memory_limit=options.memory_limit)


def in_memory(paths, test, setting, options):
    n_rows = count_rows(paths)
    X, y = np.empty((n_rows, N_FEATURES), np.float32), np.empty(n_rows, np.float32)
    for start, path in zip(range(0, n_rows, PART_ROWS), paths, strict=True):
        X[start : start + PART_ROWS], y[start : start + PART_ROWS] = read_part(path)
    return lambda: fit_ours(X, y, test.task, setting)


def xgboost_external(paths, test, setting, options):
    import xgboost

    class Parts(xgboost.DataIter):
        def reset(self):
            self.left = list(paths)

        def next(self, input_data):
            if has_more := bool(self.left):
                X, y = read_part(self.left.pop(0))
                input_data(data=X, label=y)
            return has_more

    class Clock(xgboost.callback.TrainingCallback):
        def after_iteration(self, *_):
            ends.append(time.perf_counter())
            return len(ends) > 1 and ends[-1] - ends[0] > options.time_limit

    def fit():
        with tempfile.TemporaryDirectory(dir=temporary_folder()) as cache:
            parts = Parts(cache_prefix=f"{cache}/pages")
            parts.reset()
            rows = xgboost.ExtMemQuantileDMatrix(parts, max_bin=setting.bins, nthread=setting.threads)
            parameters = engines._xgboost_parameters(test, setting)
            model = xgboost.train(parameters, rows, setting.rounds, callbacks=[Clock()])
            del rows  # which removes its pages
        return model.inplace_predict, ends

    ends = []
    return fit


# Each loads what is not to be timed, and returns the fit.
ENGINES = {"streamed": streamed, "in-memory": in_memory, "xgboost-external": xgboost_external}


def count_rows(paths):
    return sum(pq.read_metadata(path).num_rows for path in paths)


def watch_memory(done):
    """The most anonymous memory seen, in bytes."""
    peak = 0 if STATUS.exists() else math.nan
    while STATUS.exists() and not done.wait(0.01):
        peak = max(peak, 1024 * int(re.search(r"RssAnon:\s*(\d+)", STATUS.read_text())[1]))
    return peak


def measure(engine, paths, options):
    import sklearn.base  # noqa: F401  every engine imports it, which is no part of a fit

    setting, n_rows = engines.Setting(options.threads, options.rounds), count_rows(paths)
    test = datasets.generate(options.task, 10_000, N_FEATURES, n_test=100_000)
    fit, done = ENGINES[engine](paths, test, setting, options), threading.Event()
    with ThreadPoolExecutor(1) as pool:
        peak, started = pool.submit(watch_memory, done), time.perf_counter()
        try:
            predict, ends = fit()
        finally:
            done.set()
    a_round = (ends[-1] - ends[0]) / max(len(ends) - 1, 1)
    seconds = ends[-1] - started + a_round * (options.rounds - len(ends))
    is_whole = len(ends) == options.rounds
    return [
        engine,
        f"{n_rows:,}",
        harness.format_seconds(seconds) + ("" if is_whole else f", projected from {len(ends)} rounds"),
        *map(harness.format_seconds, (ends[0] - started - a_round, a_round, seconds / n_rows)),
        f"{peak.result() / 1e9:.2f} GB",
        f"{test.test_loss(predict(test.X_test)):.4f}" if is_whole else "",
    ]


def main():
    parser = harness.argument_parser(__doc__)
    parser.add_argument("--rows", type=int, default=50_000_000)
    parser.add_argument("--rounds", type=int, default=100)
    parser.add_argument("--task", choices=["binary", "regression"], default="binary")
    parser.add_argument("--folder", type=Path, help="where to keep the files (default: they are deleted)")
    parser.add_argument("--memory-limit", type=float, default=1e9, help="bytes (default: 1e9)")
    parser.add_argument("--rows-in-memory", type=int, default=50_000_000, help="the most that fit")
    parser.add_argument("--time-limit", type=float, default=120, help="seconds of rounds for XGBoost")
    parser.add_argument("--engines", nargs="+", choices=ENGINES, default=list(ENGINES))
    options = parser.parse_args()
    harness.print_setup(options.threads, ("fastgbdt", "xgboost-cpu", "pyarrow", "numpy"))
    with tempfile.TemporaryDirectory(dir=temporary_folder()) as scratch:
        paths = write_parts(options.folder or Path(scratch), options.task, options.rows)
        fewer = paths[: math.ceil(options.rows_in_memory / PART_ROWS)]
        rows = [
            harness.in_fresh_process(measure, engine, fewer if engine == "in-memory" else paths, options)
            for engine in options.engines
        ]
    header = ["Engine", "Rows", "Fit", "Before the rounds", "A round", "Fit, a row", "Memory", "Test loss"]
    harness.print_table(header, rows)


if __name__ == "__main__":
    main()
