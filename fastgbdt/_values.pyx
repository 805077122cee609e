"""Give a tree's nodes their values, within the bounds that monotonic constraints set."""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t

from fastgbdt._objective cimport Rules, descent, leaf_cost, leaf_value
from fastgbdt._simd cimport f64v, lane, splat
from fastgbdt._tree cimport NONE, Node, nodes_of


cdef inline f64v curvature_of(const Node* node, const Rules* rules) noexcept nogil:
    return splat(max(node.sums.hessian, rules.least_hessian) + rules.l2)


cdef inline double best_value(const Node* node, const Rules* rules) noexcept nogil:
    return lane(leaf_value(splat(node.sums.gradient), curvature_of(node, rules), node, rules), 0)


cdef void set_root_value(Node* root, const Rules* rules) noexcept nogil:
    root.lower, root.upper = -INFINITY, INFINITY
    root.value = best_value(root, rules)


cdef void set_child_values(const Node* node, Node* left, int sign, const Rules* rules) noexcept nogil:
    """Give both children bounds and values. A monotonic split, of `sign` 1 or -1, divides the node's range."""
    cdef Node* right = left + 1
    cdef double middle
    left.lower = right.lower = node.lower
    left.upper = right.upper = node.upper
    if sign:
        middle = 0.5 * (best_value(left, rules) + best_value(right, rules))
        if sign > 0:
            left.upper = right.lower = middle
        else:
            left.lower = right.upper = middle
    left.value = best_value(left, rules)
    right.value = best_value(right, rules)


cdef void set_values(Node* nodes, Py_ssize_t n_nodes, const int32_t* signs, const Rules* rules) noexcept nogil:
    """Work out a whole tree's values and gains from its sums."""
    cdef Node* node
    cdef Node* child
    cdef Py_ssize_t i, side
    set_root_value(nodes, rules)
    for i in range(n_nodes):
        node = nodes + i
        node.split.gain = 0
        if node.left != NONE:
            set_child_values(node, nodes + node.left, signs[node.split.feature], rules)
            for side in range(2):
                child = nodes + node.left + side
                node.split.gain += lane(
                    descent(splat(child.sums.gradient), curvature_of(child, rules), splat(child.value), node, rules), 0
                )
            node.split.gain = max(node.split.gain - leaf_cost(node, rules), 0.0)


def constrain_values(tree, const double[::1] leaf_values, const int32_t[::1] signs):
    """`leaf_values` by node, clipped from the root down until they obey the monotonic `signs`."""
    clipped = tree.copy()
    cdef Node* nodes = nodes_of(clipped)
    cdef Rules rules = Rules(0, 0, 0, 0, 0)
    cdef Py_ssize_t i, left
    # Sums whose Newton value is a leaf's own value, and above the leaves, their weighted mean.
    for i in range(len(tree) - 1, -1, -1):
        left = nodes[i].left
        if left == NONE:
            nodes[i].sums.hessian = nodes[i].cover or nodes[0].cover * 1e-18
            nodes[i].sums.gradient = -leaf_values[i] * nodes[i].sums.hessian
        else:
            nodes[i].sums.hessian = nodes[left].sums.hessian + nodes[left + 1].sums.hessian
            nodes[i].sums.gradient = nodes[left].sums.gradient + nodes[left + 1].sums.gradient
    set_values(nodes, len(tree), &signs[0], &rules)
    return clipped["value"].copy()
