"""Find a row among sorted row numbers: a sparse column's, or a sample's."""

from libc.stdint cimport int32_t


cdef inline Py_ssize_t first_from(
    const int32_t* indices, Py_ssize_t low, Py_ssize_t high, Py_ssize_t row
) noexcept nogil:
    """The first entry from `low` whose index is at least `row`, or else `high`."""
    cdef Py_ssize_t middle
    while low < high:
        middle = (low + high) // 2
        if indices[middle] < row:
            low = middle + 1
        else:
            high = middle
    return low
