"""A connection between two workers, which Dask opens, authenticates and encrypts by its own settings."""

import asyncio
import contextlib
import pickle
import queue
import selectors
import socket
import ssl
import struct
from collections.abc import Callable
from typing import Any

import numpy as np
from distributed.comm import Comm
from distributed.comm.tcp import TCP

POLL_SECONDS = 0.1
_LENGTHS = struct.Struct("<QQ")
_NOT_READY = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)


class WorkerLostError(ConnectionError):
    """A worker died, or could not be reached, during a fit."""


class Link:
    """Made on the worker's event loop, and used from one other thread at a time."""

    def __init__(self, comm: Comm) -> None:
        self._comm, self._loop = comm, asyncio.get_running_loop()
        self._inbox: queue.SimpleQueue[Any] = queue.SimpleQueue()

    async def serve(self) -> None:
        """Do the event loop's part, for as long as it has one."""
        with contextlib.suppress(OSError):
            while True:
                self._inbox.put(await self._comm.read())
        self._inbox.put(None)

    def swap(self, value: Any, check: Callable[[], None]) -> Any:
        """Send a value and return the other end's. ``check`` is called during a long wait, and may raise.

        An array that is returned may share memory with the link, and lasts only until the next swap.
        """
        buffers: list[pickle.PickleBuffer] = []
        is_array = isinstance(value, np.ndarray)
        head = pickle.dumps(value, 5, buffer_callback=buffers.append if is_array else None)
        head, body = self._swap_bytes(head, buffers[0].raw() if buffers else memoryview(b""), check)
        return pickle.loads(head, buffers=[body])

    def _swap_bytes(self, head: bytes, body: memoryview, check: Callable[[], None]) -> Any:
        message = [head, bytes(body)]
        asyncio.run_coroutine_threadsafe(self._comm.write(message), self._loop).result()
        while True:
            with contextlib.suppress(queue.Empty):
                if (answer := self._inbox.get(timeout=POLL_SECONDS)) is None:
                    raise ConnectionResetError
                return answer
            check()

    def greet(self, is_caller: bool, check: Callable[[], None]) -> None:
        """Make sure that both ends are ready for the first swap."""

    def close(self) -> None:
        asyncio.run_coroutine_threadsafe(self._comm.close(), self._loop)


class SocketLink(Link):
    """Takes the socket of a TCP or TLS connection away from the event loop.

    A tree needs dozens of swaps, and one through the event loop costs about ten times as much.
    """

    def __init__(self, comm: TCP) -> None:
        stream = comm.stream
        stream.io_loop.remove_handler(stream.socket)
        self._socket, stream.socket = stream.socket, socket.socket()
        comm.abort()  # closes only the stand-in
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._socket, selectors.EVENT_READ)
        self._unsent: list[memoryview] = []
        self._buffer = bytearray()

    async def serve(self) -> None:
        pass

    def _swap_bytes(self, head: bytes, body: memoryview, check: Callable[[], None]) -> Any:
        self._unsent = [memoryview(_LENGTHS.pack(len(head), len(body)) + head), body]
        self._send()
        head_size, body_size = _LENGTHS.unpack(self._receive(_LENGTHS.size, check))
        answer = bytes(self._receive(head_size, check)), self._receive(body_size, check)
        while self._send():
            self._wait(selectors.EVENT_WRITE, check)
        return answer

    def _send(self) -> bool:
        """Send what the socket has room for, and say whether any is left."""
        with contextlib.suppress(*_NOT_READY):
            while self._unsent:
                if part := self._unsent[0]:
                    self._unsent[0] = part[self._socket.send(part) :]
                else:
                    del self._unsent[0]
        return bool(self._unsent)

    def _receive(self, n_bytes: int, check: Callable[[], None]) -> memoryview:
        """Go on sending meanwhile: two ends that both only send a long message would wait for ever."""
        if len(self._buffer) < n_bytes:
            self._buffer = bytearray(n_bytes)
        rest = whole = memoryview(self._buffer)[:n_bytes]
        while rest:
            try:
                if not (n_received := self._socket.recv_into(rest)):
                    raise ConnectionResetError
                rest = rest[n_received:]
            except _NOT_READY:
                self._wait(selectors.EVENT_READ | (selectors.EVENT_WRITE if self._send() else 0), check)
        return whole

    def _wait(self, events: int, check: Callable[[], None]) -> None:
        self._selector.modify(self._socket, events)
        if not self._selector.select(POLL_SECONDS):
            check()

    def greet(self, is_caller: bool, check: Callable[[], None]) -> None:
        # The caller takes its socket last. Until then, its event loop would swallow whatever came.
        if is_caller:
            self._socket.send(b"!")
        else:
            self._receive(1, check)

    def close(self) -> None:
        self._selector.close()
        self._socket.close()


def make_link(comm: Comm) -> Link:
    return SocketLink(comm) if isinstance(comm, TCP) else Link(comm)
