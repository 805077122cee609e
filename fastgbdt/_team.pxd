from libc.stdint cimport int64_t

from fastgbdt._memory cimport Memory

ctypedef void (*Task)(void* context, Py_ssize_t index, int thread) noexcept nogil


cdef struct Counter:
    int64_t value
    int64_t padding[15]  # to 128 bytes, so that no two counters share a cache line


cdef struct Board:
    int64_t job  # its number, above its count of tasks
    Task task
    void* context
    bint is_long  # enough for a thread with a core to start on its share


cdef class Team:
    cdef readonly int n_threads, n_active
    cdef int n_rests
    cdef double seconds, seconds_working, rest
    cdef readonly object reducer
    cdef bint has_peers  # other shards
    cdef bint failed
    cdef object failure
    cdef Memory memory
    cdef Board* board
    cdef Counter* claims  # for each thread's share: the number of a job, above how many of its tasks are taken
    cdef Counter* tasks_done  # by each thread, in this region
    cdef Counter* tasks_posted
    cdef Counter* shares_rescued  # by each thread, in long jobs: started in place of their owners
    cdef int64_t n_long_shares

    cdef int host(self, Task body, void* context) except -1
    cdef void lead(self, Task body, void* context) noexcept nogil
    cdef void adapt(self, double seconds) noexcept
    cdef bint is_crowded(self) noexcept
    cdef void run(self, Task task, void* context, Py_ssize_t n_tasks, double work) noexcept nogil
    cdef void serve(self, int thread) noexcept nogil
    cdef void take_tasks(self, int64_t job, int first, int last, int thread) noexcept nogil
    cdef bint is_done(self) noexcept nogil
    cdef void add_integers(self, int64_t* values, Py_ssize_t n) noexcept nogil
    cdef void add_doubles(self, double* values, Py_ssize_t n) noexcept nogil
    cdef void take_largest(self, int64_t* values, Py_ssize_t n) noexcept nogil
    cdef void exchange(self, void* values, Py_ssize_t n, str dtype, bint largest) noexcept
    cdef void check_interrupt(self) noexcept nogil
