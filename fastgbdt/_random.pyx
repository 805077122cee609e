"""Random draws as hashes, so that none depends on threads, chunks or shards."""

import numpy as np

from libc.stdint cimport uint32_t, uint64_t


def derive_key(uint64_t key, *numbers):
    """The key of an independent stream, named by `numbers`: a purpose, a round, an output."""
    for number in numbers:
        key = mix(key, number)
    return key


def row_hashes(uint64_t key, Py_ssize_t first_row, Py_ssize_t n_rows):
    """32 random bits for each of a run of global row numbers."""
    result = np.empty(n_rows, np.uint32)
    cdef uint32_t[::1] hashes = result
    cdef Py_ssize_t row
    with nogil:
        for row in range(n_rows):
            hashes[row] = row_hash(key, <uint32_t>(first_row + row))
    return result
