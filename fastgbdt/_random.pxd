"""Random draws as hashes, so that none depends on threads, chunks or shards."""

from libc.stdint cimport uint32_t, uint64_t


cdef inline uint64_t mix(uint64_t key, uint64_t number) noexcept nogil:
    """SplitMix64's output at position `number` of the stream that starts at `key`."""
    cdef uint64_t z = key + (number + 1) * 0x9E3779B97F4A7C15ULL
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9ULL
    z = (z ^ (z >> 27)) * 0x94D049BB133111EBULL
    return z ^ (z >> 31)


cdef inline uint32_t row_hash(uint64_t key, uint32_t row) noexcept nogil:
    """32 random bits for a global row number, in 32-bit operations, which AVX2 can vectorise."""
    cdef uint32_t z = (row + <uint32_t>key) * 0x9E3779B1U
    z = (z ^ (z >> 16) ^ <uint32_t>(key >> 32)) * 0x85EBCA6BU
    z = (z ^ (z >> 13)) * 0xC2B2AE35U
    return z ^ (z >> 16)
