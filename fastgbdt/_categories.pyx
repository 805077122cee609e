"""Turn categories into codes by hashing."""

import numpy as np

cimport cython
from cpython.object cimport PyObject
from libc.stdint cimport int32_t, uint64_t, uintptr_t

from fastgbdt._random cimport mix

cdef enum:
    RECENT = 4096


def encode_text(values):
    """The code of each object in a 1-D array, -1 if it is not text, and the texts in the order of codes."""
    cdef object[::1] objects = np.require(values, object, ["C", "W"])
    result = np.empty(len(values), np.int32)
    cdef int32_t[::1] codes = result
    # Readers of files reuse one object for equal strings, and an address is quicker to compare than text.
    cdef uintptr_t[::1] recent_addresses = np.zeros(RECENT, np.uintp)
    cdef int32_t[::1] recent_codes = np.empty(RECENT, np.int32)
    cdef dict known = {}
    cdef Py_ssize_t row, slot
    cdef uintptr_t address
    for row in range(codes.shape[0]):
        value = objects[row]
        address = <uintptr_t><PyObject*>value
        slot = mix(0, address) % RECENT
        if recent_addresses[slot] != address:
            recent_addresses[slot] = address
            if isinstance(value, str):
                text = value if type(value) is str else str.__str__(value)
                code = known.get(text)
                recent_codes[slot] = known.setdefault(text, len(known)) if code is None else code
            else:
                recent_codes[slot] = -1
        codes[row] = recent_codes[slot]
    return result, np.fromiter(known, object, len(known))


@cython.final
cdef class KeyIndex:
    """Finds 64-bit keys in a fixed array of them, by open addressing."""

    cdef const uint64_t[::1] keys
    cdef int32_t[::1] positions

    def __cinit__(self, const uint64_t[::1] keys not None):
        self.keys = keys
        # At most a quarter full, so that the first probe nearly always settles it.
        self.positions = np.full(4 << len(keys).bit_length(), -1, np.int32)
        cdef Py_ssize_t position
        with nogil:
            for position in range(keys.shape[0]):
                self.positions[self.slot(keys[position])] = <int32_t>position

    cdef inline Py_ssize_t slot(self, uint64_t key) noexcept nogil:
        cdef uint64_t last = self.positions.shape[0] - 1, slot = mix(0, key) & last
        while self.positions[slot] >= 0 and self.keys[self.positions[slot]] != key:
            slot = (slot + 1) & last
        return slot

    def find(self, const uint64_t[::1] keys not None):
        """The position of each key, or -1."""
        result = np.empty(keys.shape[0], np.int32)
        cdef int32_t[::1] found = result
        cdef Py_ssize_t row
        with nogil:
            for row in range(keys.shape[0]):
                found[row] = self.positions[self.slot(keys[row])]
        return result
