"""Turn categories into codes by hashing."""

import numpy as np

cimport cython
from cpython.buffer cimport PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer
from cpython.list cimport PyList_GET_ITEM
from cpython.object cimport PyObject
from libc.stdint cimport int32_t, uint8_t, uint64_t
from libc.string cimport memcmp, memcpy

from fastgbdt._platform cimport prefetch
from fastgbdt._random cimport mix

# With pointers for objects, so that reading a string writes no reference count.
cdef extern from "Python.h":
    bint is_text "PyUnicode_Check"(PyObject*)
    int character_size "PyUnicode_KIND"(PyObject*)
    Py_ssize_t text_length "PyUnicode_GET_LENGTH"(PyObject*)
    void* text_data "PyUnicode_DATA"(PyObject*)

cdef enum:
    MOST_SLOTS = 1 << 18
    ROWS_AHEAD = 16


def encode_text(values):
    """The code of each object in a 1-D array, -1 if it is not text, and the texts in the order of codes."""
    if not isinstance(values, np.ndarray) or values.dtype != object or values.ndim != 1:
        raise TypeError("Text must come as a 1-D array of objects.")
    cdef Py_buffer view
    PyObject_GetBuffer(values, &view, PyBUF_STRIDES)
    try:
        return encode_objects(<const char*>view.buf, view.strides[0], view.shape[0])
    finally:
        PyBuffer_Release(&view)


cdef tuple encode_objects(const char* objects, Py_ssize_t stride, Py_ssize_t n_rows):
    result = np.empty(n_rows, np.int32)
    cdef int32_t[::1] codes = result
    # The last code seen for each fingerprint. Asking it before the dict is three times as fast, and strings
    # that share a slot only cost the dict's time.
    cdef int32_t[::1] recent = np.full(min(MOST_SLOTS, 2 << len(result).bit_length()), -1, np.int32)
    cdef dict known = {}
    cdef list texts = []
    cdef Py_ssize_t row, slot
    cdef PyObject* value
    for row in range(n_rows):
        prefetch(object_at(objects + min(row + ROWS_AHEAD, n_rows - 1) * stride))
        value = object_at(objects + row * stride)
        if value == NULL or not is_text(value):
            codes[row] = -1
            continue
        slot = fingerprint(value) & (recent.shape[0] - 1)
        if recent[slot] < 0 or not are_equal(value, PyList_GET_ITEM(texts, recent[slot])):
            text = <object>value if type(<object>value) is str else str.__str__(<object>value)
            recent[slot] = known.setdefault(text, len(texts))
            if len(known) > len(texts):
                texts.append(text)
        codes[row] = recent[slot]
    return result, np.fromiter(texts, object, len(texts))


cdef inline PyObject* object_at(const char* place) noexcept:
    cdef PyObject* value
    memcpy(&value, place, sizeof(value))  # a field of a record array need not be aligned
    return value


cdef inline uint64_t fingerprint(PyObject* text) noexcept:
    """A hash of a string's length and bytes, of which a long string gives only a sample."""
    cdef const uint8_t* data = <const uint8_t*>text_data(text)
    cdef Py_ssize_t start = 0, size = text_length(text) * character_size(text)
    cdef uint64_t word = 0, total = size
    if size < 8:
        for start in range(size):
            word = word << 8 | data[start]
        return mix(total << 56, word)
    while start < size - 8:
        memcpy(&word, data + start, 8)
        total = mix(total, word)
        start += max(8, size // 16)
    memcpy(&word, data + size - 8, 8)
    return mix(total, word)


cdef inline bint are_equal(PyObject* text, PyObject* other) noexcept:
    return text == other or (
        text_length(text) == text_length(other)
        and character_size(text) == character_size(other)
        and memcmp(text_data(text), text_data(other), text_length(text) * character_size(text)) == 0
    )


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
