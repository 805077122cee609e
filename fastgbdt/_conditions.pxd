"""From a block's values to codes, and from codes to the mask of the rows that each condition sends right."""

from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t
from libc.string cimport memset

from fastgbdt._masks cimport (
    LOOKUP_LANES,
    PARTS,
    Mask,
    count_if_above,
    descend,
    look_up,
    transpose_bits,
    transpose_words,
    words,
)
from fastgbdt._predictor cimport TILE, order_key
from fastgbdt._simd cimport i64v


cdef packed struct Input:  # trees.layout.INPUT
    int64_t table_start
    int64_t n_codes
    int32_t first_condition
    int32_t n_conditions
    int32_t depth
    int32_t first_tile


cdef inline uint32_t category_code(double value, int64_t n_codes) noexcept nogil:
    """The code itself, or `n_codes` for one that no set holds, or one more for NaN."""
    return <int32_t>(value if (value >= 0) & (value < n_codes) else <double>n_codes) + (value != value)


cdef inline uint64_t search(const uint64_t* table, int depth, double value) noexcept nogil:
    """How many thresholds lie below a value, or all ones for NaN. Level n of the table starts at 2^n."""
    cdef uint64_t key = order_key(value), node = 1
    for _ in range(depth):
        node = descend(node, key, table + node)
    return node - (1ULL << depth)


cdef inline uint64_t search_eight(const uint64_t* table, int depth, const uint64_t* keys) noexcept nogil:
    """A byte for each of `keys[0]`, `keys[8]` and so on. Their steps take turns, since each waits for a load."""
    cdef uint64_t nodes[8]
    cdef uint64_t codes = 0
    cdef int i
    for i in range(8):
        nodes[i] = 1
    for _ in range(depth):
        for i in range(8):
            nodes[i] = descend(nodes[i], keys[8 * i], table + nodes[i])
    for i in range(8):
        codes += nodes[i] << 8 * i
    return codes - (0x0101010101010101ULL << depth)


cdef inline void search_level(const uint64_t* level, int size, const words* keys, words* codes) noexcept nogil:
    cdef int i
    for i in range(8):
        codes[i] = count_if_above(codes[i] + codes[i], keys[i], look_up(level, codes[i], size))


cdef inline words search_in_lanes(const uint64_t* table, int depth, const words* keys) noexcept nogil:
    """As `search_eight`, in each of eight lanes."""
    cdef words codes[8]
    cdef int i, level
    for i in range(8):
        codes[i] = keys[0] & 0
    for level in range(min(depth, 5)):
        search_level(table + (1 << level), 16, keys, codes)
    if depth > 5:
        search_level(table + 32, 32, keys, codes)
    if depth > 6:
        search_level(table + 64, 64, keys, codes)
    if depth > 7:
        search_level(table + 128, 128, keys, codes)
    for i in range(1, 8):
        codes[0] |= codes[i] << (8 * i)
    return codes[0]


cdef inline void search_tile(const uint64_t* table, int depth, const double* values, Mask* out) noexcept nogil:
    """As `search`, for a tile's values side by side."""
    cdef uint64_t keys[TILE]
    cdef int i
    for i in range(TILE):
        keys[i] = order_key(values[i])
    if LOOKUP_LANES == 8:
        (<words*>out)[0] = search_in_lanes(table, depth, <words*>keys)
    else:
        for i in range(8):
            (<uint64_t*>out)[i] = search_eight(table, depth, &keys[i])


cdef inline void test_thresholds(
    const Input* spec, Mask* tiles, Py_ssize_t n_rows, Mask* above
) noexcept nogil:
    """Fill `above[k]` with the rows whose code exceeds k, and `tiles[0]` with those that are missing."""
    cdef Py_ssize_t bit, k, part, size, n_tiles = (n_rows + TILE - 1) // TILE, n = spec.n_conditions
    cdef i64v ones
    if n_tiles < 8:
        memset(tiles + n_tiles, 0, (8 - n_tiles) * sizeof(Mask))
    transpose_bits(tiles)
    memset(above, 0, sizeof(Mask))
    # The comparisons of the codes' lowest bits are extended by one more bit at a time.
    for bit in range(spec.depth):
        size = 1 << bit
        for part in range(PARTS):
            ones = tiles[bit].parts[part]
            tiles[0].parts[part] &= ones
            for k in range(min(size, n - size)):
                above[size + k].parts[part] = above[k].parts[part] & ones
            for k in range(min(size, n)):
                above[k].parts[part] |= ones


cdef inline void test_sets(
    const Input* spec, const uint64_t* answers, const uint32_t* codes, Py_ssize_t n_rows, Mask* outside
) noexcept nogil:
    """Fill `outside[k]` with the rows that set k sends right. One look-up answers for 64 sets."""
    cdef Py_ssize_t eight, w
    cdef uint64_t* out
    for _ in range(spec.n_conditions // 64):
        for eight in range((n_rows + 7) // 8):
            out = <uint64_t*>(outside + eight % 8 * 8 + eight // 8)
            for w in range(min(8, n_rows - 8 * eight)):
                out[w] = answers[codes[8 * eight + w]]
        transpose_words(outside)
        answers, outside = answers + spec.n_codes + 2, outside + 64
