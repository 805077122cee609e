from libc.stdint cimport int32_t

from fastgbdt._objective cimport Rules
from fastgbdt._tree cimport Node


cdef void set_root_value(Node* root, const Rules* rules) noexcept nogil
cdef void set_child_values(const Node* node, Node* left, int sign, const Rules* rules) noexcept nogil
cdef void set_values(Node* nodes, Py_ssize_t n_nodes, const int32_t* signs, const Rules* rules) noexcept nogil
