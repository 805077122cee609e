from libc.stdint cimport int32_t, uint64_t

from fastgbdt._tree cimport Feature, Node, Split


cdef struct Rules:
    # In the units of the sums that they apply to.
    double l1
    double l2
    double least_hessian
    double least_count
    int most_thresholds  # that a node tries for each feature; 0 for all


cdef void set_root_value(Node* root, const Rules* rules) noexcept nogil
cdef void set_child_values(const Node* node, Node* left, int sign, const Rules* rules) noexcept nogil
cdef void set_values(Node* nodes, Py_ssize_t n_nodes, const int32_t* signs, const Rules* rules) noexcept nogil
cdef bint is_better(const Split* split, const Split* best) noexcept nogil
cdef void search_feature(
    const Node* node,
    const Rules* rules,
    const Feature* feature,
    int number,
    int sign,
    uint64_t key,
    const double* cells,
    const double* upcoming,
    int n_planes,
    Split* best,
) noexcept nogil
