"""The leaves that wait to be split, and the bounded pool that holds their histograms."""

from libc.stdint cimport int32_t
from libc.string cimport memmove

from fastgbdt._memory cimport Memory
from fastgbdt._tree cimport NONE, Node

cdef enum:
    FEWEST_SLOTS = 3
    MOST_SLOTS = 512


cdef class Frontier:
    """With no limit on leaves, every split is made in any order, and depth first needs the fewest slots."""

    def __cinit__(self, Py_ssize_t most_nodes, bint is_best_first, Py_ssize_t histogram_size, spare_slots):
        self.memory = Memory()
        self.is_best_first, self.histogram_size = is_best_first, histogram_size
        self.queue = <int32_t*>self.memory.zeros(most_nodes + 1, sizeof(int32_t))
        # Half a tree's leaves may wait at once, but the poorer half of those are seldom split.
        self.n_slots = FEWEST_SLOTS + min(most_nodes // 8, spare_slots, MOST_SLOTS)
        self.pool = <double*>self.memory.zeros(self.n_slots * histogram_size, sizeof(double))
        self.waiting = <int32_t*>self.memory.zeros(self.n_slots, sizeof(int32_t))
        self.free_slots = <int32_t*>self.memory.zeros(self.n_slots, sizeof(int32_t))

    cdef void clear(self, Node* nodes) noexcept nogil:
        cdef int i
        self.nodes, self.first, self.end, self.n_free = nodes, 0, 0, self.n_slots
        for i in range(self.n_slots):
            self.free_slots[i], self.waiting[i] = self.n_slots - 1 - i, NONE

    cdef void push(self, Py_ssize_t node, Py_ssize_t splits_left) noexcept nogil:
        """Queue a leaf, behind those of equal gain, and drop any that the remaining splits cannot reach."""
        cdef Py_ssize_t middle, high = self.end, place = self.first if self.is_best_first else self.end
        while place < high:
            middle = (place + high) // 2
            if self.nodes[self.queue[middle]].split.gain < self.nodes[node].split.gain:
                place = middle + 1
            else:
                high = middle
        memmove(self.queue + place + 1, self.queue + place, (self.end - place) * sizeof(int32_t))
        self.queue[place] = self.waiting[self.nodes[node].slot] = <int32_t>node
        self.end += 1
        while self.end - self.first > splits_left:
            self.reclaim(self.queue[self.first])
            self.first += 1

    cdef Py_ssize_t pop(self) noexcept nogil:
        if self.end == self.first:
            return NONE
        self.end -= 1
        cdef Py_ssize_t node = self.queue[self.end]
        if self.nodes[node].slot != NONE:
            self.waiting[self.nodes[node].slot] = NONE
        return node

    cdef void lend(self, Py_ssize_t node) noexcept nogil:
        """Give the node a slot: the last one freed, or else that of the waiting leaf with the least gain."""
        cdef Py_ssize_t slot, other, poorest = NONE
        if self.n_free == 0:
            for slot in range(self.n_slots):
                other = self.waiting[slot]
                if other != NONE and (poorest == NONE or self.nodes[other].split.gain < self.nodes[poorest].split.gain):
                    poorest = other
            self.reclaim(poorest)
        self.n_free -= 1
        self.nodes[node].slot = self.free_slots[self.n_free]

    cdef void reclaim(self, Py_ssize_t node) noexcept nogil:
        if self.nodes[node].slot != NONE:
            self.free_slots[self.n_free] = self.nodes[node].slot
            self.waiting[self.nodes[node].slot] = NONE
            self.n_free += 1
            self.nodes[node].slot = NONE

    cdef double* histogram(self, Py_ssize_t node) noexcept nogil:
        return self.pool + self.nodes[node].slot * self.histogram_size
