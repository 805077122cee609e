"""The threads and shards that grow one tree together.

A tree takes about a hundred parallel steps, some only microseconds long. They all run inside one OpenMP
region, where thread 0 posts tasks and any thread claims them. A step then ends when its tasks do, without
waiting at a barrier for a thread that the operating system has put aside.
"""

import numpy as np

from cpython.buffer cimport PyBUF_WRITE
from cpython.exc cimport PyErr_CheckSignals
from cpython.memoryview cimport PyMemoryView_FromMemory
from cython.parallel cimport parallel, threadid
from libc.stdint cimport int64_t
from openmp cimport omp_get_wtime

from fastgbdt._memory cimport Memory
from fastgbdt._platform cimport atomic_add, atomic_read, atomic_write, spin_pause, yield_core

cdef enum:
    DISMISSED = -1
    SPINS_BEFORE_YIELDING = 1000
    LEAST_SHARED_WORK = 4000  # cycles; posting a job costs about a tenth of this

cdef double SHORTEST_WINDOW = 0.004  # seconds
cdef double LEAST_WORKING_SHARE = 0.85


cdef inline void idle(int* spins) noexcept nogil:
    if spins[0] < SPINS_BEFORE_YIELDING:
        spins[0] += 1
        spin_pause()
    else:
        yield_core()


cdef inline bint is_open(int64_t queue) noexcept nogil:
    # A queue holds its end above its next task, so that one atomic addition claims a task or finds none.
    return queue & 0xFFFFFFFFLL < queue >> 32


cdef class Team:
    def __cinit__(self, int n_threads, reducer):
        self.n_threads = self.n_active = n_threads
        self.reducer = reducer
        self.has_peers = reducer.n_shards > 1
        self.memory = Memory()
        self.queues = <Counter*>self.memory.zeros(n_threads + 2, sizeof(Counter))
        self.jobs_posted = self.queues + n_threads
        self.tasks_done = self.queues + n_threads + 1

    cdef int host(self, Task body, void* context) except -1:
        """Call `body` without the GIL, with the other threads standing by. Raise what went wrong in it."""
        cdef double started = omp_get_wtime()
        self.failed = False
        self.jobs_posted.value = 0
        with nogil:
            if self.n_active == 1:
                self.lead(body, context)
            else:
                with parallel(num_threads=self.n_active):
                    if threadid() == 0:
                        self.lead(body, context)
                    else:
                        self.serve(threadid())
        self.adapt(omp_get_wtime() - started)
        if self.failed:
            failure, self.failure = self.failure, None
            raise failure
        return 0

    cdef void lead(self, Task body, void* context) noexcept nogil:
        cdef double started = omp_get_wtime()
        body(context, 0, 0)
        atomic_write(&self.jobs_posted.value, DISMISSED)
        self.seconds_working += omp_get_wtime() - started

    cdef void adapt(self, double seconds) noexcept:
        """Rest half the threads when other programs keep them from the region's barriers, longer each time.

        That changes no result. Without it, two threads beside one busy program take twice as long as one.
        """
        self.seconds += seconds
        if self.seconds < max(SHORTEST_WINDOW, self.rest):
            return
        if self.n_active > 1 and self.seconds_working < LEAST_WORKING_SHARE * self.seconds:
            self.n_active //= 2
            self.rest = SHORTEST_WINDOW * (1 << self.n_rests)
            self.n_rests = min(self.n_rests + 2, 8)
        elif self.n_active < self.n_threads:
            self.n_active, self.rest = min(2 * self.n_active + 1, self.n_threads), 0
        else:
            self.n_rests = max(self.n_rests - 1, 0)
        self.seconds = self.seconds_working = 0

    cdef void run(self, Task task, void* context, Py_ssize_t n_tasks, double work) noexcept nogil:
        """Run tasks 0 to `n_tasks` - 1, which take about `work` cycles in all. Only a body calls this."""
        cdef int64_t index, thread, n_threads = self.n_active
        cdef int spins = 0
        if n_threads == 1 or n_tasks == 1 or work < LEAST_SHARED_WORK:
            for index in range(n_tasks):
                task(context, index, 0)
            return
        self.task, self.context = task, context
        atomic_write(&self.tasks_done.value, 0)
        # Each thread starts on the same share of every job, whose data its cache then still holds.
        for thread in range(n_threads):
            atomic_write(
                &self.queues[thread].value,
                (n_tasks * (thread + 1) // n_threads) << 32 | n_tasks * thread // n_threads,
            )
        atomic_add(&self.jobs_posted.value, 1)
        self.take_tasks(0)
        while atomic_read(&self.tasks_done.value) < n_tasks:
            idle(&spins)

    cdef void serve(self, int thread) noexcept nogil:
        cdef int64_t posted, seen = 0
        cdef int spins = 0
        while True:
            posted = atomic_read(&self.jobs_posted.value)
            if posted == DISMISSED:
                return
            if posted == seen:
                idle(&spins)
            else:
                seen, spins = posted, 0
                self.take_tasks(thread)

    cdef void take_tasks(self, int thread) noexcept nogil:
        cdef int64_t* queue
        cdef int64_t claim
        cdef int step
        for step in range(self.n_active):
            queue = &self.queues[(thread + step) % self.n_active].value
            while is_open(atomic_read(queue)):
                claim = atomic_add(queue, 1)
                if is_open(claim):
                    self.task(self.context, claim & 0xFFFFFFFFLL, thread)
                    atomic_add(&self.tasks_done.value, 1)

    cdef void add_integers(self, int64_t* values, Py_ssize_t n) noexcept nogil:
        if self.has_peers:
            with gil:
                self.exchange(values, n, "i8", False)

    cdef void add_doubles(self, double* values, Py_ssize_t n) noexcept nogil:
        if self.has_peers:
            with gil:
                self.exchange(values, n, "f8", False)

    cdef void take_largest(self, int64_t* values, Py_ssize_t n) noexcept nogil:
        if self.has_peers:
            with gil:
                self.exchange(values, n, "i8", True)

    cdef void exchange(self, void* values, Py_ssize_t n, str dtype, bint largest) noexcept:
        """Replace 8-byte `values` by their sum or maximum over all shards."""
        if self.failed or n == 0:
            return
        try:
            own = np.frombuffer(PyMemoryView_FromMemory(<char*>values, 8 * n, PyBUF_WRITE), dtype)
            self.reducer.reduce_in_place(np.maximum if largest else np.add, own)
        except BaseException as failure:
            self.failure, self.failed = failure, True

    cdef void check_interrupt(self) noexcept nogil:
        with gil:
            try:
                PyErr_CheckSignals()
            except BaseException as failure:
                self.failure, self.failed = failure, True
