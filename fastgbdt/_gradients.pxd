from fastgbdt._platform cimport prefetch

cdef enum:
    RUN = 128  # rows that stay in the first cache from one vectorised loop to the next


cdef inline void fetch_later_run(const void* values, Py_ssize_t item_size) noexcept nogil:
    """Each loop reads in a burst, too short for the processor to prefetch: unaided, half its time is waiting."""
    cdef Py_ssize_t line
    for line in range(RUN * item_size // 64 if values else 0):
        prefetch(<const char*>values + 2 * RUN * item_size + 64 * line)


cdef class Gradients:
    cdef readonly Py_ssize_t n_outputs, n_rows
    cdef readonly bint has_hessians

    cdef void fill(
        self, Py_ssize_t output, Py_ssize_t start, Py_ssize_t n, double* gradient, double* hessian
    ) noexcept nogil
