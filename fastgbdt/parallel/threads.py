"""How many threads to use, and keeping them from ending the process or hanging a forked child."""

import contextlib
import ctypes
import functools
import math
import operator
import os
import sys

from fastgbdt import _cpu

if sys.platform == "linux":
    import resource

_USUAL_STACK = 8 << 20  # bytes
_OMP_PAUSE_SOFT = 1
_QUOTA_FILES = (
    ("/sys/fs/cgroup/cpu.max",),
    ("/sys/fs/cgroup/cpu/cpu.cfs_quota_us", "/sys/fs/cgroup/cpu/cpu.cfs_period_us"),
)


def _release_threads() -> None:
    """libgomp's workers do not survive a fork, and a child that inherits its records of them hangs."""
    _cpu.release_threads()
    # PyTorch makes its copy's symbols global, so the kernels that load after it run on that copy instead.
    if pause_global_copy := getattr(ctypes.pythonapi, "omp_pause_resource_all", None):
        pause_global_copy(_OMP_PAUSE_SOFT)


def _start_runtime() -> None:
    """LLVM's libomp handles forks itself, unless it starts under this variable, which scikit-learn sets."""
    setting = os.environ.pop("KMP_INIT_AT_FORK", None)
    _cpu.openmp_thread_limit()
    if setting is not None:
        os.environ["KMP_INIT_AT_FORK"] = setting


if hasattr(os, "register_at_fork"):
    _start_runtime()
    os.register_at_fork(before=_release_threads)


@functools.cache
def _container_quota() -> float:
    """The cores' worth of time that a control group (version 2, or else 1) grants."""
    for paths in _QUOTA_FILES:
        with contextlib.suppress(OSError, ValueError):
            words = []
            for path in paths:
                with open(path) as file:
                    words += file.read().split()
            quota, period = map(int, words)
            if quota > 0:
                return math.ceil(quota / period)
    return math.inf


def usable_cores() -> int:
    """The cores that this process may use, by affinity and container quota."""
    return int(min(_cpu.allowed_cores(), _container_quota()))


def count_threads(n_jobs: int | None) -> int:
    """Turn ``n_jobs`` into a number of threads, never more than the usable cores.

    ``None`` follows ``OMP_NUM_THREADS`` and threadpoolctl; -1 is every core, -2 all but one, and so on.
    """
    cores = usable_cores()
    if n_jobs is None:
        n_jobs = _cpu.openmp_thread_limit()
    if operator.index(n_jobs) == 0:
        raise ValueError("n_jobs must not be 0: pass a number of threads, -1 or None.")
    return _fit_in_memory(int(min(n_jobs, cores) if n_jobs > 0 else max(1, cores + 1 + n_jobs)))


def _fit_in_memory(n_threads: int) -> int:
    """libgomp ends the process if a thread finds no room for its stack.

    So under a limit on address space, threads start before the job can take that room, or it runs on one.
    """
    if sys.platform != "linux" or n_threads == 1:
        return n_threads
    if resource.getrlimit(resource.RLIMIT_AS)[0] == resource.RLIM_INFINITY:
        return n_threads
    import mmap

    stack = max(_USUAL_STACK, resource.getrlimit(resource.RLIMIT_STACK)[0])
    try:
        mmap.mmap(-1, 2 * n_threads * stack).close()
    except OSError:
        return 1
    return _cpu.start_threads(n_threads)
