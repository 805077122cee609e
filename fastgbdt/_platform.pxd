from libc.stdint cimport int64_t, uint64_t


cdef extern from "_platform.h" nogil:
    bint has_avx2()
    bint has_avx512()
    uint64_t byte_of(uint64_t word, int i)  # in the order of memory
    void prefetch(const void* address)
    void prefetch_far(const void* address)  # into the second cache
    void prefetch_to_write(const void* address)
    int64_t atomic_read(int64_t* address)
    void atomic_write(int64_t* address, int64_t value)
    bint atomic_swap_if(int64_t* address, int64_t old, int64_t value)
    void spin_pause()
    void yield_core()
    void release_openmp_threads()


cdef inline int useful_threads(Py_ssize_t n_shares, int n_threads) noexcept nogil:
    """All or one. libgomp ends the workers that a smaller region leaves out, and the next must start new ones."""
    return n_threads if n_shares > 1 else 1
