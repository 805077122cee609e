import os
import threading
import time

import numpy as np
import pytest

from fastgbdt import _cpu, _sums, _tree


@pytest.mark.parametrize("n_threads", [1, 3])
def test_mapping_keeps_the_order(n_threads):
    assert _cpu.map_in_threads(lambda n: n * n, iter(range(50)), n_threads) == [n * n for n in range(50)]
    assert _cpu.map_in_threads(str, [], n_threads) == []


def test_mapping_works_on_several_items_at_once_in_the_callers_context():
    meeting = threading.Barrier(3, timeout=60)
    with np.errstate(over="raise"):
        found = _cpu.map_in_threads(lambda _: (meeting.wait(), np.geterr()["over"]), range(3), 3)
    assert sorted(found) == [(place, "raise") for place in range(3)]


@pytest.mark.parametrize("n_threads", [1, 3])
def test_mapping_raises_the_earliest_error_and_skips_the_rest(n_threads):
    begun = []

    def work(n):
        begun.append(n)
        time.sleep(0.05 * (n == 0))
        raise KeyError(n)

    with pytest.raises(KeyError, match="0"):
        _cpu.map_in_threads(work, range(100), n_threads)
    assert len(begun) <= n_threads


@pytest.mark.skipif(not os.path.isdir("/proc/self/task"), reason="lists threads in /proc")
def test_small_jobs_between_large_ones_keep_the_same_workers():
    _cpu.start_threads(8)
    before = set(os.listdir("/proc/self/task"))
    for n_rows in (100, 40_000, 70_000):
        scores, leaves = np.zeros(n_rows), np.zeros(n_rows, np.int32)
        _tree.add_leaf_values(scores, leaves, np.ones(1), 8)
        assert _sums.fixed_sums(scores, 1.0, None, 1, 8).tolist() == [[n_rows, 0]]
        _cpu.start_threads(8)
    assert set(os.listdir("/proc/self/task")) <= before
