"""What the processor and the OpenMP runtime offer."""

from contextvars import copy_context

from cython.parallel cimport prange
from openmp cimport omp_get_max_threads, omp_get_num_procs

from fastgbdt._platform cimport has_avx2, has_avx512, release_openmp_threads


def supported_instruction_sets():
    """The names of the builds that this processor can run, fastest first."""
    return ["avx512"] * bool(has_avx512()) + ["avx2"] * bool(has_avx2()) + ["baseline"]


def openmp_thread_limit():
    """The limit that OMP_NUM_THREADS and threadpoolctl set."""
    return omp_get_max_threads()


def allowed_cores():
    """How many cores the process's affinity allows."""
    return omp_get_num_procs()


def start_threads(int n_threads):
    """Run a parallel region, whose workers then wait for the next. Return how many tasks ran: `n_threads`."""
    cdef int _thread, n_started = 0
    for _thread in prange(n_threads, nogil=True, num_threads=n_threads):
        n_started += 1
    return n_started


def release_threads():
    """Let this thread's idle OpenMP workers exit. The next parallel region starts new ones."""
    release_openmp_threads()


def map_in_threads(work, items, int n_threads):
    """For `work` that releases the GIL. As in a loop, it sees the caller's context, and the earliest error wins."""
    if n_threads == 1:
        return list(map(work, items))
    cdef list results = list(items)
    cdef dict errors = {}
    context = copy_context()
    cdef Py_ssize_t i, n = len(results)
    for i in prange(n, nogil=True, num_threads=n_threads, schedule="dynamic"):
        with gil:
            work_on(context, work, results, i, errors)
    if errors:
        raise errors[min(errors)]
    return results


cdef void work_on(context, work, list items, Py_ssize_t i, dict errors) noexcept:
    try:
        if not errors or i < min(errors):
            items[i] = context.copy().run(work, items[i])
    except BaseException as error:
        errors[i] = error
