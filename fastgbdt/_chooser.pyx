"""Choose the features that a node may split on: interaction constraints, then a random share."""

import numpy as np

from libc.math cimport ceil
from libc.stdint cimport uint8_t, uint64_t

from fastgbdt._random cimport mix
from fastgbdt._tree cimport NONE, Node


cdef class FeatureChooser:
    """`columns` gives each feature's column. A branch uses at most `most_columns` of them (0: any number),
    all within one row of the membership matrix `groups` (None: any).
    """

    def __cinit__(self, columns, double share, int most_columns, groups):
        self.columns, self.share, self.most_columns, self.groups = columns, share, most_columns, groups
        self.allows_all = share == 1 and most_columns == 0 and groups is None
        n_columns = columns.max() + 1 if groups is None else groups.shape[1]
        self.path = np.zeros(n_columns, np.int32)
        self.open_columns = np.zeros(n_columns, np.uint8)

    cdef void choose(self, const Node* nodes, Py_ssize_t node, uint64_t key, uint8_t* allowed) noexcept nogil:
        cdef Py_ssize_t feature, n_open = 0
        self.open_after(nodes, node)
        for feature in range(self.columns.shape[0]):
            allowed[feature] = self.open_columns[self.columns[feature]]
            n_open += allowed[feature]
        cdef uint64_t n_wanted = <uint64_t>ceil(self.share * n_open)
        key = mix(key, node)
        # Taking each with probability wanted / remaining gives exactly the number wanted.
        for feature in range(self.columns.shape[0]):
            if allowed[feature]:
                allowed[feature] = (mix(key, feature) >> 32) * n_open >> 32 < n_wanted
                n_wanted -= allowed[feature]
                n_open -= 1

    cdef void open_after(self, const Node* nodes, Py_ssize_t node) noexcept nogil:
        """Mark the columns that may join those that the node's ancestors split on."""
        cdef Py_ssize_t group, i, column, n_used = 0
        cdef bint is_grouped = self.groups is not None
        self.open_columns[:] = False
        while nodes[node].parent != NONE:
            node = nodes[node].parent
            column = self.columns[nodes[node].split.feature]
            if not self.open_columns[column]:
                self.open_columns[column] = True
                self.path[n_used] = <int>column
                n_used += 1
        if 0 < self.most_columns <= n_used:
            return
        if not is_grouped:
            self.open_columns[:] = True
            return
        for group in range(self.groups.shape[0]):
            for i in range(n_used):
                if not self.groups[group, self.path[i]]:
                    break
            else:
                for column in range(self.groups.shape[1]):
                    self.open_columns[column] |= self.groups[group, column]
