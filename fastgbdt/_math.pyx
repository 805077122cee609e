"""Functions of arrays that give the same bits on every instruction set, as NumPy's do not."""

import numpy as np

from cpython.buffer cimport PyBUF_C_CONTIGUOUS, PyBuffer_Release, PyObject_GetBuffer
from libc.math cimport fabs

ctypedef void (*Formula)(const double* x, double* out, Py_ssize_t n, Py_ssize_t width) noexcept nogil

cdef object asarray = np.asarray, empty = np.empty, FLOAT64 = np.dtype(np.float64)


cdef object evaluate(Formula formula, values, bint in_pairs=False):
    # Bare buffers, because two typed views would cost more than all the rest of a call on one row.
    cdef Py_buffer source, out
    values = asarray(values, FLOAT64, "C")
    result = empty((values.size, 2) if in_pairs else values.shape)
    PyObject_GetBuffer(values, &source, PyBUF_C_CONTIGUOUS)
    PyObject_GetBuffer(result, &out, PyBUF_C_CONTIGUOUS)
    cdef Py_ssize_t n = source.len // 8, width = source.shape[source.ndim - 1] if source.ndim else 1
    if n > 1024:
        with nogil:
            formula(<double*>source.buf, <double*>out.buf, n, width)
    elif n > 0:
        formula(<double*>source.buf, <double*>out.buf, n, width)
    PyBuffer_Release(&source)
    PyBuffer_Release(&out)
    return result


cdef void exp_each(const double* x, double* out, Py_ssize_t n, Py_ssize_t _width) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        out[i] = exp(x[i])


cdef void log_each(const double* x, double* out, Py_ssize_t n, Py_ssize_t _width) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        out[i] = log(x[i])


cdef void sigmoid_each(const double* x, double* out, Py_ssize_t n, Py_ssize_t _width) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        out[i] = 1.0 / (1.0 + exp(-x[i]))


cdef void sigmoid_both(const double* x, double* out, Py_ssize_t n, Py_ssize_t _width) noexcept nogil:
    cdef Py_ssize_t i
    cdef double odds, larger
    for i in range(n):
        odds = exp(-fabs(x[i]))
        larger = 1.0 / (1.0 + odds)
        out[2 * i] = larger * (odds if x[i] > 0.0 else 1.0)
        out[2 * i + 1] = larger * (1.0 if x[i] > 0.0 else odds)


cdef void softmax_rows(const double* x, double* out, Py_ssize_t n, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t i, row
    cdef double largest, total
    for row in range(n // width):
        largest = x[row * width]
        for i in range(row * width, (row + 1) * width):
            largest = max(largest, x[i])
        for i in range(row * width, (row + 1) * width):
            out[i] = x[i] - largest
    exp_each(out, out, n, width)
    for row in range(n // width):
        total = 0.0
        for i in range(row * width, (row + 1) * width):
            total += out[i]
        for i in range(row * width, (row + 1) * width):
            out[i] /= total


def array_exp(values):
    return evaluate(exp_each, values)


def array_log(values):
    return evaluate(log_each, values)


def sigmoid(values):
    return evaluate(sigmoid_each, values)


def sigmoid_pairs(values):
    """A row of sigmoid(-x) and sigmoid(x) for each value, both accurate however small."""
    return evaluate(sigmoid_both, values, True)


def softmax(values):
    """Along the last axis."""
    return evaluate(softmax_rows, values)


# In Cython these two names belong to the scalar functions.
globals().update(exp=array_exp, log=array_log)
