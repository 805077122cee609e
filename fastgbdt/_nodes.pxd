from libc.stdint cimport int32_t, int64_t, uint32_t


cdef packed struct Node:  # trees.forest.NODE
    int32_t feature
    int32_t left
    double threshold
    int32_t category_start
    int32_t category_size
    double gain
    double cover
    int32_t count
    int32_t missing_left


cdef inline bint goes_left(const Node* node, const uint32_t* category_words, double x) noexcept nogil:
    if x != x:
        return node.missing_left
    if node.category_size == 0:
        return x <= node.threshold
    if not 0 <= x < 32.0 * node.category_size:
        return False
    return category_words[node.category_start + (<int64_t>x >> 5)] >> (<int64_t>x & 31) & 1
