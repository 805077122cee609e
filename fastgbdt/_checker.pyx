"""Check every node of a forest that may have come from anywhere."""

import numpy as np

from libc.math cimport isfinite, isnan
from libc.stdint cimport int64_t, uint8_t

from fastgbdt._nodes cimport Node

cdef enum:
    LEAF = -1
    MOST_SET_WORDS = 1 << 26  # so that a set's codes fit in 31 bits

PARENT_FAULT = "a node has no parent, or several"


def find_fault(
    const Node[:] nodes, const double[:, :] values, const int64_t[:] starts, int64_t n_features, int64_t n_words
):
    """The first fault, or "". `starts` must rise from 0 to the number of nodes, each of which has `values`."""
    cdef uint8_t[::1] has_parent = np.zeros(nodes.shape[0], np.uint8)
    cdef Py_ssize_t tree, index, output, left
    cdef const Node* node
    for tree in range(starts.shape[0] - 1):
        has_parent[starts[tree]] = True
        for index in range(starts[tree], starts[tree + 1]):
            node = &nodes[index]
            if not has_parent[index]:
                return PARENT_FAULT
            if node.feature == LEAF:
                for output in range(values.shape[1]):
                    if not isfinite(values[index, output]):
                        return "a value is not finite"
                continue
            left = starts[tree] + node.left
            if not index < left < starts[tree + 1] - 1:
                return "a child is out of place"
            if has_parent[left] or has_parent[left + 1]:
                return PARENT_FAULT
            has_parent[left] = has_parent[left + 1] = True
            if not 0 <= node.feature < n_features:
                return "a split names a feature that does not exist"
            if not 0 <= node.missing_left <= 1:
                return "missing_left is neither 0 nor 1"
            if node.category_size == 0:
                if isnan(node.threshold):
                    return "a threshold is NaN"
            elif not (
                0 < node.category_size < MOST_SET_WORDS and 0 <= node.category_start <= n_words - node.category_size
            ):
                return "a category set is out of range"
    return ""
