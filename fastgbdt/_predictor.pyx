"""Send rows down trees."""

import numpy as np

from libc.stdint cimport int32_t, int64_t, uint32_t

from fastgbdt._columns cimport Columns, widen


cdef packed struct Node:
    int32_t feature
    int32_t left
    double threshold
    int32_t category_start
    int32_t category_size
    double gain
    double cover
    int32_t count
    int32_t missing_left


def walk(const Node[::1] tree, const uint32_t[::1] words, Columns columns):
    result = np.empty(columns.n_rows, np.int32)
    cdef int32_t[::1] leaves = result
    cdef Py_ssize_t row
    cdef const Node* node
    cdef double x
    cdef bint left
    with nogil:
        for row in range(columns.n_rows):
            node = &tree[0]
            while node.feature >= 0:
                widen(&columns.columns[node.feature], NULL, row, 1, &x)
                if x != x:
                    left = node.missing_left
                elif node.category_size:
                    left = 0 <= x < 32.0 * node.category_size and (
                        words[node.category_start + <int64_t>x // 32] >> (<int64_t>x % 32) & 1
                    )
                else:
                    left = x <= node.threshold
                node = &tree[node.left + (not left)]
            leaves[row] = node - &tree[0]
    return result
