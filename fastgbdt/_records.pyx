"""Read dicts as rows of features, in the few microseconds that predicting one row may take."""

import numpy as np

from cpython.dict cimport PyDict_GetItemWithError
from cpython.object cimport PyObject
from libc.math cimport NAN
from libc.stdint cimport int64_t

cdef object empty = np.empty


cdef class Reading:
    """How a dict gives one feature."""

    cdef bint read(self, record, double* out) except -1:
        """Write the feature, or return false if a value is absent, or not of its column's kind."""
        return False


cdef class Field(Reading):
    """How the value under one key becomes one feature."""

    cdef object key, read_scalar
    cdef str kind
    cdef dict codes
    cdef const double[::1] outputs
    cdef bint is_text, is_number

    def __cinit__(self, key, str kind, dict codes, const double[::1] outputs, read_scalar):
        """A column of categories has `codes`, and one of `outputs` for each code and then for missing."""
        if codes is not None and (outputs is None or max(codes.values(), default=-1) + 1 >= len(outputs)):
            raise ValueError("A column's lookup must have an entry for each category, and one more.")
        self.key, self.kind, self.read_scalar = key, kind, read_scalar
        self.codes, self.outputs = codes, outputs
        self.is_text, self.is_number = kind == "text", kind == "number"

    cdef bint read(self, record, double* out) except -1:
        cdef PyObject* found = PyDict_GetItemWithError(record, self.key)
        if found == NULL:
            return False
        value = <object>found
        if value is None:
            value = NAN
        elif not (type(value) is str if self.is_text else self.is_number and is_plain_number(value)):
            kind, value = self.read_scalar(value, "")
            if kind is not None and kind != self.kind:
                return False
        if self.codes is None:
            out[0] = value
        else:
            out[0] = self.outputs[<Py_ssize_t>self.codes.get(value, self.outputs.shape[0] - 1)]
        return True


cdef class PairField(Reading):
    """The sum of two readings is a key. `outputs` has one for each of the sorted `keys`, then for others."""

    cdef Reading first, second
    cdef const int64_t[::1] keys
    cdef const double[::1] outputs

    def __cinit__(self, Reading first not None, Reading second not None, keys not None, outputs not None):
        self.first, self.second, self.keys, self.outputs = first, second, keys, outputs
        if self.outputs.shape[0] != self.keys.shape[0] + 1:
            raise ValueError("A pair's lookup must have an entry for each key, and one more.")

    cdef bint read(self, record, double* out) except -1:
        cdef double first, second
        if not (self.first.read(record, &first) and self.second.read(record, &second)):
            return False
        cdef int64_t key = <int64_t>(first + second)
        cdef Py_ssize_t n_keys = self.keys.shape[0], low = 0, high = n_keys, middle
        while low < high:
            middle = (low + high) // 2
            if self.keys[middle] < key:
                low = middle + 1
            else:
                high = middle
        out[0] = self.outputs[low if low < n_keys and self.keys[low] == key else n_keys]
        return True


cdef class DerivedField(Reading):
    """A function of another reading."""

    cdef Reading source
    cdef object function

    def __cinit__(self, Reading source not None, function):
        self.source, self.function = source, function

    cdef bint read(self, record, double* out) except -1:
        if not self.source.read(record, out):
            return False
        out[0] = self.function(out[0])
        return True


cdef inline bint is_plain_number(value):
    return isinstance(value, float) or type(value) is int or type(value) is bool


def read_records(tuple fields not None, records):
    """A row of features for each dict, or None if anything is unusual enough for the general reader."""
    result = empty((len(records), len(fields)))
    cdef double[:, ::1] rows = result
    cdef Py_ssize_t row, feature
    try:
        for row in range(rows.shape[0]):
            record = records[row]
            if not isinstance(record, dict):
                return None
            for feature in range(rows.shape[1]):
                if not (<Reading?>fields[feature]).read(record, &rows[row, feature]):
                    return None
    except (TypeError, OverflowError):
        return None
    return result
