"""What the processor and the OpenMP runtime offer."""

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


def release_threads():
    """Let this thread's idle OpenMP workers exit. The next parallel region starts new ones."""
    release_openmp_threads()
