"""The threads and shards that grow one tree together.

A tree takes about a hundred parallel steps, some only microseconds long. They all run inside one OpenMP
region, where thread 0 posts tasks and any thread claims them. A step then ends when its tasks do, without
waiting at a barrier for a thread that the operating system has put aside.

Each thread has the same share of every job, whose data its cache then still holds. It turns to the others'
shares only if the job drags on, so in a short step no two threads write to one cache line.
"""

import numpy as np

from cpython.buffer cimport PyBUF_WRITE
from cpython.exc cimport PyErr_CheckSignals
from cpython.memoryview cimport PyMemoryView_FromMemory
from cython.parallel cimport parallel, threadid
from libc.stdint cimport int64_t
from libc.string cimport memset
from openmp cimport omp_get_wtime

from fastgbdt._memory cimport Memory
from fastgbdt._platform cimport atomic_read, atomic_swap_if, atomic_write, spin_pause, yield_core

cdef enum:
    DISMISSED = -1
    SPINS_BEFORE_HELPING = 32
    SPINS_BEFORE_YIELDING = 1000
    LEAST_SHARED_WORK = 4000  # cycles; posting a job costs about a tenth of this
    LONG_SHARE = 10000  # cycles
    FEWEST_LONG_SHARES = 16

cdef double SHORTEST_WINDOW = 0.004  # seconds
cdef double LEAST_WORKING_SHARE = 0.85
cdef double MOST_RESCUED_SHARE = 0.4


cdef inline void idle(int* spins) noexcept nogil:
    if spins[0] < SPINS_BEFORE_YIELDING:
        spins[0] += 1
        spin_pause()
    else:
        yield_core()


cdef inline int64_t claim(int64_t* claims, int64_t job, int64_t share) noexcept nogil:
    """The place of a task in a share, or -1 if none is left. A thread that wakes late may ask of an old job."""
    cdef int64_t seen, taken, fresh = job >> 32 << 32
    while True:
        seen = atomic_read(claims)
        taken = max(seen - fresh, 0)
        if taken >= share:
            return -1
        if atomic_swap_if(claims, seen, fresh + taken + 1):
            return taken


cdef class Team:
    def __cinit__(self, int n_threads, reducer):
        self.n_threads = self.n_active = n_threads
        self.reducer = reducer
        self.has_peers = reducer.n_shards > 1
        self.memory = Memory()
        self.board = <Board*>self.memory.zeros(1, sizeof(Counter))
        self.claims = <Counter*>self.memory.zeros(2 * n_threads + 1, sizeof(Counter))
        self.tasks_done, self.tasks_posted = self.claims + n_threads, self.claims + 2 * n_threads
        self.shares_rescued = <Counter*>self.memory.zeros(n_threads, sizeof(Counter))

    cdef int host(self, Task body, void* context) except -1:
        """Call `body` without the GIL, with the other threads standing by. Raise what went wrong in it."""
        cdef double started = omp_get_wtime()
        self.failed = False
        self.board.job = 0
        memset(self.claims, 0, (2 * self.n_threads + 1) * sizeof(Counter))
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
        atomic_write(&self.board.job, DISMISSED)
        self.seconds_working += omp_get_wtime() - started

    cdef void adapt(self, double seconds) noexcept:
        """Rest half the threads when they lack cores, for longer each time.

        That changes no result. Without it, two threads beside one busy program take twice as long as one.
        """
        self.seconds += seconds
        if self.seconds < max(SHORTEST_WINDOW, self.rest):
            return
        if self.n_active > 1 and self.is_crowded():
            self.n_active //= 2
            self.rest = SHORTEST_WINDOW * (1 << self.n_rests)
            self.n_rests = min(self.n_rests + 2, 8)
        elif self.n_active < self.n_threads:
            self.n_active, self.rest = min(2 * self.n_active + 1, self.n_threads), 0
        else:
            self.n_rests = max(self.n_rests - 1, 0)
        self.seconds = self.seconds_working = self.n_long_shares = 0
        memset(self.shares_rescued, 0, self.n_threads * sizeof(Counter))

    cdef bint is_crowded(self) noexcept:
        """Whether threads have been late for the region's barriers, or absent from its jobs."""
        cdef int64_t thread, n_rescued = 0
        for thread in range(self.n_active):
            n_rescued += self.shares_rescued[thread].value
        return (
            self.seconds_working < LEAST_WORKING_SHARE * self.seconds
            or n_rescued > MOST_RESCUED_SHARE * max(self.n_long_shares, FEWEST_LONG_SHARES)
        )

    cdef void run(self, Task task, void* context, Py_ssize_t n_tasks, double work) noexcept nogil:
        """Run tasks 0 to `n_tasks` - 1, which take about `work` cycles in all. Only a body calls this."""
        cdef int64_t index, job
        cdef int spins = 0
        if self.n_active == 1 or n_tasks == 1 or work < LEAST_SHARED_WORK:
            for index in range(n_tasks):
                task(context, index, 0)
            return
        job = ((self.board.job >> 32) + 1) << 32 | n_tasks
        self.board.task, self.board.context = task, context
        self.board.is_long = work > LONG_SHARE * self.n_active
        self.n_long_shares += self.board.is_long * min(n_tasks, self.n_active)
        atomic_write(&self.board.job, job)
        self.tasks_posted.value += n_tasks
        self.take_tasks(job, 0, 1, 0)
        while not self.is_done():
            if spins == SPINS_BEFORE_HELPING:
                self.take_tasks(job, 1, self.n_active, 0)
            idle(&spins)

    cdef void serve(self, int thread) noexcept nogil:
        cdef int64_t job, seen = 0
        cdef int spins = 0
        while True:
            job = atomic_read(&self.board.job)
            if job == DISMISSED:
                return
            if job != seen:
                seen, spins = job, 0
                self.take_tasks(job, thread, thread + 1, thread)
                continue
            if spins == SPINS_BEFORE_HELPING:
                self.take_tasks(job, thread + 1, thread + self.n_active, thread)
            idle(&spins)

    cdef void take_tasks(self, int64_t job, int first, int last, int thread) noexcept nogil:
        """Run what is left of the shares from `first` up to `last`, going round."""
        cdef int64_t step, owner, start, stop, place, n_done = 0, n_tasks = job & 0xFFFFFFFFLL, n = self.n_active
        for step in range(first, last):
            owner = step % n
            start, stop = (n_tasks * owner + n - 1) // n, (n_tasks * (owner + 1) + n - 1) // n
            place = claim(&self.claims[owner].value, job, stop - start)
            if place == 0 and owner != thread:
                self.shares_rescued[thread].value += self.board.is_long
            while place >= 0:
                self.board.task(self.board.context, start + place, thread)
                n_done += 1
                place = claim(&self.claims[owner].value, job, stop - start)
        if n_done:
            atomic_write(&self.tasks_done[thread].value, self.tasks_done[thread].value + n_done)

    cdef bint is_done(self) noexcept nogil:
        cdef int64_t thread, n_done = 0
        for thread in range(self.n_active):
            n_done += atomic_read(&self.tasks_done[thread].value)
        return n_done == self.tasks_posted.value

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
