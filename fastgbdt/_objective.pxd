"""What a tree minimises. A leaf whose rows sum to gradient G and hessian H has, at value w, the objective

    f(w) = G w + (H + l2) w^2 / 2 + l1 |w|.

A split's gain is the node's objective less its children's, each at its best value within the node's bounds.
"""

from libc.math cimport fabs
from libc.stdint cimport int64_t

from fastgbdt._simd cimport f64v, lane_bits, lane_doubles, lane_max, lane_min, splat
from fastgbdt._tree cimport Node


cdef struct Rules:
    # In the units of the sums that they apply to.
    double l1
    double l2
    double least_hessian
    double least_count
    int most_thresholds  # that a node tries for each feature; 0 for all


cdef inline f64v magnitude(f64v x) noexcept nogil:
    return lane_doubles(lane_bits(x) & <int64_t>0x7FFFFFFFFFFFFFFFULL)


cdef inline f64v leaf_value(f64v gradient, f64v curvature, const Node* node, const Rules* rules) noexcept nogil:
    """The w that minimises f within the node's bounds. `curvature` is H + l2."""
    cdef f64v pull = lane_min(lane_max(gradient, splat(-rules.l1)), splat(rules.l1)) - gradient
    return lane_min(lane_max(pull / curvature, splat(node.lower)), splat(node.upper))


cdef inline double sign_of(double x) noexcept nogil:
    return (x > 0) - (x < 0)


cdef inline f64v slope(f64v gradient, f64v curvature, const Node* node, const Rules* rules) noexcept nogil:
    """The derivative of a child's f at the node's value."""
    return gradient + (curvature * node.value + rules.l1 * sign_of(node.value))


cdef inline f64v descent(
    f64v gradient, f64v curvature, f64v value, const Node* node, const Rules* rules
) noexcept nogil:
    """How far a child's f falls from the node's value to `value`.

    Expanding about the node's value keeps the digits that a difference of G^2 / H terms would cancel.
    """
    cdef f64v step = node.value - value
    return step * (slope(gradient, curvature, node, rules) - 0.5 * curvature * step) + rules.l1 * (
        fabs(node.value) - magnitude(value) - sign_of(node.value) * step
    )


cdef inline double leaf_cost(const Node* node, const Rules* rules) noexcept nogil:
    """The penalty that a second leaf at the node's value would add."""
    return 0.5 * rules.l2 * node.value * node.value + rules.l1 * fabs(node.value)
