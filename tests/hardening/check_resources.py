"""Memory that runs out, memory that is not given back, interrupts, and sizes past 32 bits."""

import gc
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from tasks import TASKS, table, task

import fastgbdt
from fastgbdt import GBDTRegressor, Model

PACKAGE = Path(fastgbdt.__file__).parent


@pytest.mark.parametrize("n_threads", [1, 2])
@pytest.mark.parametrize(
    "job", ["multiclass", "text", "sparse", "mapped", "ranking", "survival", "predict", "explain"]
)
def test_a_failed_allocation_raises_memory_error(job, n_threads):
    # With these, glibc returns freed memory and has no other thread's arena to fall back on. So each large
    # allocation meets the limit.
    allocator = {
        "MALLOC_MMAP_THRESHOLD_": "16384",
        "MALLOC_TRIM_THRESHOLD_": "16384",
        "MALLOC_ARENA_MAX": "1",
    }
    environment = os.environ | allocator | {"PYTHONPATH": str(PACKAGE.parent)}
    command = [sys.executable, Path(__file__).with_name("starved_jobs.py"), job, str(n_threads)]
    endings = json.loads(subprocess.check_output(command, env=environment, timeout=250))
    assert endings.keys() == {"MemoryError", "done"}


def test_no_array_is_read_through_an_index_that_needs_a_buffer():
    folders = ["bins", "boosting", "data", "estimators", "losses"]
    command = [sys.executable, "-m", "pytest", "-q", "-n", "2", "-p", "index_watch", *folders]
    here = Path(__file__).parent
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(here), str(PACKAGE.parent)])}
    assert subprocess.run(command, env=environment, cwd=here.parent, check=False).returncode == 0


def holdings():
    gc.collect()
    process = psutil.Process()
    return np.array(
        [process.memory_info().rss, sys.getallocatedblocks(), process.num_fds(), process.num_threads()]
    )


def assert_nothing_leaks(step, n_steps):
    """Caches fill in the first fifth. After that, an object or 10 kB a step would show."""
    for number in range(n_steps):
        if number == n_steps // 5:
            before = holdings()
        step(number)
    assert (holdings() - before <= [4 << 20, n_steps // 2, 0, 0]).all(), holdings() - before


def test_a_thousand_fits_leak_nothing():
    options = [{}, {"subsample": 0.5}, {"early_stopping": True}, {"step": "leaf_search"}, {"memory_limit": 0}]
    forms = [
        np.asarray,
        sparse.csr_array,
        lambda X: pd.DataFrame(X).assign(plan=X[:, 0].round(1).astype(str)),
    ]

    def fit(number):
        name = list(TASKS)[number % len(TASKS)]
        estimator, arguments = task(name, 200, max_iter=2, **options[number % len(options)])
        X = forms[number % len(forms)](arguments.pop("X"))
        estimator.fit(X, **arguments).predict(X)
        with pytest.raises(ValueError, match="monotonic_cst"):  # this fails with the table already read
            estimator.set_params(monotonic_cst=[1]).fit(X, **arguments)

    assert_nothing_leaks(fit, 1300)


def test_a_million_predictions_leak_nothing():
    X, y = table(600)
    frame = pd.DataFrame(X, columns=list("abcd")).assign(plan=X[:, 0].round(1).astype(str))
    plain, named = (
        GBDTRegressor(max_iter=5, early_stopping=False).fit(each, y).model_ for each in (X, frame)
    )
    row, record, stored = X[:1], frame.iloc[0].to_dict(), sparse.csr_array(X)
    references = [sys.getrefcount(each) for each in (X, row, record, record["plan"])]

    def predict(_):
        for _ in range(500):
            plain.predict(row)
            named.predict(record)
        for model, rows in ((plain, X), (plain, stored), (Model.from_bytes(named.to_bytes()), frame)):
            model.predict(rows), model.apply(rows), model.shap_values(rows[:8])
        with pytest.raises(ValueError, match="features"):
            plain.predict(X[:1, :2])

    assert_nothing_leaks(predict, 1000)
    assert [sys.getrefcount(each) for each in (X, row, record, record["plan"])] == references


def run_until_line(job, last):
    """Interrupt ``job`` before the package's line of that number, counted as they run. Return the count."""
    n_lines = 0

    def trace(frame, event, _):
        nonlocal n_lines
        n_lines += event == "line"
        if event == "line" and n_lines == last:
            raise KeyboardInterrupt
        return trace if frame.f_code.co_filename.startswith(str(PACKAGE)) else None

    sys.settrace(trace)
    try:
        job()
    finally:
        sys.settrace(None)
    return n_lines


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("warm_start", [False, True])
@pytest.mark.parametrize("early_stopping", [False, "auto"])
def test_a_fit_interrupted_at_any_line_is_all_or_nothing(warm_start, early_stopping):
    estimator, arguments = task(
        "huber", 200, max_iter=2, early_stopping=early_stopping, warm_start=warm_start
    )
    earlier = vars(estimator.fit(**arguments).set_params(max_iter=3)).copy()
    earlier_bytes = estimator.model_.to_bytes()

    def fit():
        estimator.__dict__ = earlier.copy()
        return estimator.fit(**arguments).model_

    expected, n_lines = fit().to_bytes(), run_until_line(fit, None)
    for last in np.linspace(1, n_lines, 120, dtype=int).tolist():
        with pytest.raises(KeyboardInterrupt):
            run_until_line(fit, last)
        is_as_it_was = all(vars(estimator)[name] is value for name, value in earlier.items())
        assert estimator.model_.to_bytes() == (earlier_bytes if is_as_it_was else expected)
    assert fit().to_bytes() == expected


@pytest.mark.skipif(psutil.virtual_memory().available < 9 << 30, reason="needs 9 GB of free memory")
def test_more_cells_than_32_bits_count():
    """The last columns and the last rows lie past 2^31 cells, whether stored by row or by column."""
    n_rows, n_columns = 2_200_000, 1000
    X = np.resize(
        np.random.default_rng(0).integers(200, size=(4099, n_columns), dtype=np.uint8), (n_rows, n_columns)
    )
    X[-30_000:, -2] = 250
    y = 1.0 * (X[:, -1] >= 70) + 10.0 * (X[:, -2] == 250)
    settings = {"max_iter": 1, "learning_rate": 1.0, "max_leaf_nodes": 4, "early_stopping": False}
    model = GBDTRegressor(**settings, memory_limit=8 << 30).fit(X, y).model_
    assert_allclose(model.predict(X), y, atol=1e-9)
    counts = model.forest.nodes["count"] * (model.forest.nodes["feature"] < 0)
    assert_array_equal(np.bincount(model.apply(X)[:, 0]), counts)
    assert_allclose(model.shap_values(X[::-1000]).sum(axis=1) + model.expected_value_, y[::-1000], atol=1e-9)
