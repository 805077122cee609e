"""A mask is a set of a block's 512 rows, a bit each. A tile holds a byte for each of 64 rows.

Row `64 t + 8 i + w` is bit `8 i + t` of a mask's word `w`, and byte `i` of word `w` in tile `t`. In that
order, numbers go into and out of masks by shifts within words, which every instruction set has.
"""

from libc.stdint cimport int64_t, uint64_t

from fastgbdt._simd cimport i64v, shift_down


cdef extern from "_lookup.h" nogil:
    enum: PARTS, LOOKUP_LANES
    ctypedef struct Mask:  # eight words, in PARTS vectors
        i64v* parts
    ctypedef uint64_t words  # LOOKUP_LANES of them
    ctypedef double reals
    reals as_reals(words bits)
    words look_up(const uint64_t* table, words index, int size)  # with several lanes, higher bits are ignored
    uint64_t descend(uint64_t node, uint64_t key, const uint64_t* threshold)
    words count_if_above(words count, words a, words b)


cdef inline void swap_bits(i64v* rows, int distance, int shift, int64_t low_bits) noexcept nogil:
    """One stage in transposing 8 by 8 squares: exchange the blocks that lie off the diagonal."""
    cdef int pair, i
    cdef i64v differing
    for pair in range(4):
        i = pair // distance * 2 * distance + pair % distance
        differing = (shift_down(rows[i], shift) ^ rows[i + distance]) & low_bits
        rows[i], rows[i + distance] = rows[i] ^ (differing << shift), rows[i + distance] ^ differing


cdef inline void transpose_bits(Mask* masks) noexcept nogil:
    """Turn eight tiles into a mask for each of their bytes' bits, or back."""
    cdef i64v rows[8]
    cdef int part, i
    for part in range(PARTS):
        for i in range(8):
            rows[i] = masks[i].parts[part]
        swap_bits(rows, 1, 1, 0x5555555555555555LL)
        swap_bits(rows, 2, 2, 0x3333333333333333LL)
        swap_bits(rows, 4, 4, 0x0F0F0F0F0F0F0F0FLL)
        for i in range(8):
            masks[i].parts[part] = rows[i]


cdef inline void transpose_words(Mask* masks) noexcept nogil:
    """Turn a word for each row, placed at `64 i + 8 t + w`, into a mask for each of the words' bits."""
    cdef i64v rows[8]
    cdef int tile, part, i
    for tile in range(8):
        for part in range(PARTS):
            for i in range(8):
                rows[i] = masks[8 * i + tile].parts[part]
            swap_bits(rows, 1, 8, 0x00FF00FF00FF00FFLL)
            swap_bits(rows, 2, 16, 0x0000FFFF0000FFFFLL)
            swap_bits(rows, 4, 32, 0x00000000FFFFFFFFLL)
            for i in range(8):
                masks[8 * i + tile].parts[part] = rows[i]
    for i in range(8):
        transpose_bits(masks + 8 * i)
