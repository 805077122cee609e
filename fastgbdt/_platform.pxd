from libc.stdint cimport int64_t, uint64_t


cdef extern from "_platform.h" nogil:
    bint has_avx2()
    bint has_avx512()
    uint64_t byte_of(uint64_t word, int i)  # in the order of memory
    void prefetch(const void* address)
    void prefetch_far(const void* address)  # into the second cache
    int64_t atomic_read(int64_t* address)
    void atomic_write(int64_t* address, int64_t value)
    int64_t atomic_add(int64_t* address, int64_t value)  # returns the earlier value
    void spin_pause()
    void yield_core()
    void release_openmp_threads()
