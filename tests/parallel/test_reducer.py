import math

import numpy as np
import pytest

from fastgbdt.parallel import threads
from fastgbdt.parallel.reducer import ALONE, run_shards


@pytest.mark.parametrize("scale", [1e-250, 1, 1e250])
def test_totals_are_accurate_and_the_same_in_any_order_or_division(scale):
    random = np.random.default_rng(0)
    values, labels = scale * random.standard_cauchy(70_000), random.integers(0, 3, 70_000, np.int32)
    totals = ALONE.totals(values, labels, 4)
    assert totals.tolist() == pytest.approx(
        [math.fsum(values[labels == k]) for k in range(4)], rel=1e-13, abs=0
    )
    parts = np.split(random.permutation(len(values)), [0, 50_000])
    jobs = [lambda reducer, rows=rows: reducer.totals(values[rows], labels[rows], 4, 3) for rows in parts]
    assert all(np.array_equal(each, totals) for each in run_shards(jobs))


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_total_with_a_term_that_is_not_finite_is_nan(bad):
    assert math.isnan(ALONE.total(np.array([1.0, bad])))


def test_a_shard_that_fails_releases_the_others():
    with pytest.raises(ZeroDivisionError):
        run_shards([lambda reducer: reducer.gather(1), lambda reducer: 1 / 0])


def test_n_jobs_counts_from_the_usable_cores(monkeypatch):
    monkeypatch.setattr(threads, "usable_cores", lambda: 6)
    monkeypatch.setattr(threads._cpu, "openmp_thread_limit", lambda: 4)
    assert [threads.count_threads(n) for n in (None, 1, 5, 1000, -1, -2, -99)] == [4, 1, 5, 6, 6, 5, 1]
    with pytest.raises(ValueError, match="n_jobs"):
        threads.count_threads(0)


@pytest.mark.parametrize(
    ("text", "cores"), [("150000 100000\n", 2), ("max 100000\n", math.inf), ("-1 1", math.inf)]
)
def test_a_container_quota_is_read(text, cores, tmp_path, monkeypatch):
    (tmp_path / "cpu.max").write_text(text)
    monkeypatch.setattr(threads, "_QUOTA_FILES", [[tmp_path / "absent"], [tmp_path / "cpu.max"]])
    assert threads._container_quota.__wrapped__() == cores


def test_shards_that_make_different_calls_get_an_error():
    with pytest.raises(RuntimeError, match="out of step"):
        run_shards([lambda reducer: reducer.gather(1), lambda reducer: None])
