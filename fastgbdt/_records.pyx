"""Read dicts as rows of features, in the few microseconds that predicting one row may take."""

import numpy as np

from cpython.dict cimport PyDict_GetItemWithError
from cpython.object cimport PyObject
from libc.math cimport NAN

cdef object empty = np.empty


cdef class Field:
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

    cdef bint read(self, value, double* out) except -1:
        """Write the feature, or return false if the value is not of the column's kind."""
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


cdef inline bint is_plain_number(value):
    return isinstance(value, float) or type(value) is int or type(value) is bool


def read_records(tuple fields not None, records):
    """A row of features for each dict, or None if anything is unusual enough for the general reader."""
    result = empty((len(records), len(fields)))
    cdef double[:, ::1] rows = result
    cdef Py_ssize_t row, feature
    cdef PyObject* value
    cdef Field field
    try:
        for row in range(rows.shape[0]):
            record = records[row]
            if not isinstance(record, dict):
                return None
            for feature in range(rows.shape[1]):
                field = <Field?>fields[feature]
                value = PyDict_GetItemWithError(record, field.key)
                if value == NULL or not field.read(<object>value, &rows[row, feature]):
                    return None
    except (TypeError, OverflowError):
        return None
    return result
