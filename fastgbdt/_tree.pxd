"""The records that the training kernels share. `_tree.pyx` gives them to NumPy."""

from libc.stdint cimport int32_t, int64_t, uint32_t

cdef enum:
    NONE = -1
    CATEGORY_WORDS = 8


cdef struct Feature:
    # A histogram holds, for each feature, `n_cells` running sums of gradients, then of hessians unless
    # they are all 1, then of rows. The cell after the `n_bins` bins of values is for missing values.
    int64_t first_cell
    int32_t n_cells  # a multiple of 8; 0 if the feature can never split
    int32_t n_bins
    int32_t zero_bin  # storage may leave this bin's rows out, as they are the rest of the node
    int32_t is_categorical


cdef struct Sums:
    double gradient
    double hessian
    double count


cdef struct Split:
    double gain
    Sums left
    int32_t feature
    int32_t bin  # the last that goes left
    int32_t missing_left
    int32_t is_categorical
    uint32_t categories[CATEGORY_WORDS]  # those that go left


cdef struct Node:
    Split split  # a leaf's is the one that it would take
    Sums sums
    double cover
    double value
    double lower  # bounds on the values at and below this node, from monotonic constraints
    double upper
    int32_t left  # NONE for a leaf; the right child follows the left
    int32_t parent
    int32_t depth
    int32_t slot  # of its histogram in the pool, or NONE


cdef inline bint goes_left(const Split* split, int bin, int n_bins) noexcept nogil:
    if bin == n_bins:
        return split.missing_left
    if split.is_categorical:
        return split.categories[bin >> 5] >> (bin & 31) & 1
    return bin <= split.bin


cdef inline Sums joined(Sums first, Sums second) noexcept nogil:
    return Sums(first.gradient + second.gradient, first.hessian + second.hessian, first.count + second.count)


cdef inline Sums rest_of(Sums whole, Sums part) noexcept nogil:
    return Sums(whole.gradient - part.gradient, whole.hessian - part.hessian, whole.count - part.count)


cdef Node* nodes_of(tree) except NULL
