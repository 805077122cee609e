from libc.stdint cimport uint64_t

from fastgbdt._objective cimport Rules
from fastgbdt._running_sums cimport Running
from fastgbdt._tree cimport Feature, Node, Split


cdef bint is_better(const Split* split, const Split* best) noexcept nogil
cdef void search_feature(
    const Node* node,
    const Rules* rules,
    const Feature* feature,
    int number,
    int sign,
    uint64_t key,
    const Running* sums,
    const double* upcoming,
    Split* best,
) noexcept nogil
