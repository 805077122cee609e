"""Work out the next tree's root histogram from this tree's nodes, which saves a quarter of a tall fit.

Under squared error, a leaf's value adds to the gradients of all its rows. So the next root is this one, plus
each node's row counts times the amount by which its value differs from its parent's. That is exact if values
are whole units of a word. The rounder checks every row, and if one is off, the root is built as usual.
"""

from libc.math cimport rint
from libc.stdint cimport int64_t
from libc.string cimport memcpy

from fastgbdt._memory cimport Memory
from fastgbdt._rounding cimport COUNT_BITS, COUNTED
from fastgbdt._running_sums cimport FLOATS, Running, lanes_at
from fastgbdt._simd cimport LANES, f64v
from fastgbdt._tree cimport NONE, Feature, Node


cdef inline double step_of(Forecast forecast, const Node* node) noexcept nogil:
    """An even number of units, since a gradient halfway between two is rounded to the even one."""
    return 2 * rint(0.5 * forecast.learning_rate * node.value)


cdef class Forecast:
    """A `learning_rate` of at most 1 keeps the sums below 2^53."""

    def __cinit__(self, double learning_rate, Py_ssize_t most_nodes, Py_ssize_t histogram_size):
        self.memory, self.learning_rate = Memory(), learning_rate
        self.root = <double*>self.memory.zeros(histogram_size, sizeof(double))
        self.steps = <int64_t*>self.memory.zeros(most_nodes, sizeof(int64_t))

    cdef double enter(self, const Node* nodes, Py_ssize_t node) noexcept nogil:
        """Note a node whose histogram is about to be made, and return its `change` for `add`."""
        cdef Py_ssize_t parent = nodes[node].parent
        cdef double step = step_of(self, nodes + node)
        self.steps[node], self.is_made = <int64_t>step * (1 << COUNT_BITS), True
        return step if parent == NONE else step - step_of(self, nodes + parent)

    cdef void add(self, const Feature* feature, Running sums, double change, bint is_root) noexcept nogil:
        """Take in one feature of a node's histogram."""
        cdef f64v* gradients = <f64v*>(self.root + 2 * feature.first_cell)
        cdef Py_ssize_t i
        if is_root:
            memcpy(gradients, sums.cells, 2 * sums.n_cells * sizeof(double))
        for i in range(sums.n_cells // LANES):
            gradients[i] += lanes_at(FLOATS if sums.form == FLOATS else COUNTED, &sums, i).count * change
