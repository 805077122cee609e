"""Room for large arrays: memory up to a limit, and past it, mapped temporary files.

The files have no name, or on Windows are deleted when closed, so not even a killed process leaves one behind.
"""

import contextlib
import errno
import math
import mmap
import os
import sys
import tempfile
from collections.abc import Iterator
from typing import IO, Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fastgbdt.parallel.memory import free_memory

SHARE_OF_FREE_MEMORY = 0.5  # the rest is for scores, gradients and row lists
ALWAYS_FITS = 16 << 20  # without a limit, so few bytes are not worth asking what is free
ALIGNMENT = 64
DISK_FOLDER = "/var/tmp"  # /tmp is often memory


def temporary_folder() -> str:
    is_chosen = any(os.environ.get(name) for name in ("TMPDIR", "TEMP", "TMP"))
    return DISK_FOLDER if not is_chosen and os.access(DISK_FOLDER, os.W_OK) else tempfile.gettempdir()


@contextlib.contextmanager
def temporary_file() -> Iterator[IO[bytes]]:
    """A file to fill and then map. It lasts as long as the mapping."""
    folder = temporary_folder()
    try:
        with tempfile.TemporaryFile(prefix="fastgbdt-", dir=folder) as file:
            yield file
    except OSError as error:
        if error.errno == errno.ENOMEM:
            raise MemoryError("There is no address space left to map a temporary file.") from None
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise OSError(
            error.errno,
            f"Cannot write a temporary file in {folder}: {error.strerror}. Make room there, or set "
            "TMPDIR to a folder on another disk.",
        ) from None


def _map_zeros(n_bytes: int) -> NDArray[np.uint8]:
    with temporary_file() as file:
        # The disk is claimed first: a mapped page that finds it full kills the process.
        if sys.platform == "linux":
            os.posix_fallocate(file.fileno(), 0, n_bytes)
        else:
            zeros = bytes(1 << 20)
            file.writelines(zeros[: n_bytes - start] for start in range(0, n_bytes, len(zeros)))
            file.flush()
        mapping = mmap.mmap(file.fileno(), n_bytes)
    if sys.platform == "linux":
        with contextlib.suppress(OSError):  # a kernel may lack huge pages
            mapping.madvise(mmap.MADV_HUGEPAGE)
    return np.frombuffer(mapping, np.uint8)


class Space:
    """Hands out arrays, at most ``limit`` bytes of them in memory. No limit means a share of what is free."""

    def __init__(self, limit: float | None = None) -> None:
        self._limit = limit
        self._n_held = self._n_mapped = 0
        self._unused: NDArray[np.uint8] = np.empty(0, np.uint8)

    def empty(self, shape: tuple[int, ...], dtype: DTypeLike, headroom: int = 0) -> NDArray[Any]:
        """An array that is in memory if it and ``headroom`` more bytes fit there."""
        n_bytes = math.prod(shape) * np.dtype(dtype).itemsize
        if n_bytes and not self._fits(n_bytes + headroom):
            return self._mapped(n_bytes).view(dtype).reshape(shape)
        self._n_held += n_bytes
        return np.empty(shape, dtype)

    def keep(self, values: NDArray[Any]) -> NDArray[Any]:
        """A copy of ``values`` in this space."""
        kept = self.empty(values.shape, values.dtype)
        kept[...] = values
        return kept

    def shorten(self, array: NDArray[Any], length: int) -> NDArray[Any]:
        """``array[:length]``, with the memory of the rest given back. There must be no views of it."""
        if array.flags.owndata:
            self._n_held -= array[length:].nbytes
            array.resize((length, *array.shape[1:]), refcheck=False)
        return array[:length]

    def _fits(self, n_bytes: int) -> bool:
        if self._limit is None:
            if self._n_held + n_bytes <= ALWAYS_FITS:
                return True
            self._limit = SHARE_OF_FREE_MEMORY * free_memory()
        return self._n_held + n_bytes <= self._limit

    def _mapped(self, n_bytes: int) -> NDArray[np.uint8]:
        if n_bytes > len(self._unused):
            # Each mapping holds a file open, and a process may have as few as 256, so the files grow.
            self._unused = _map_zeros(max(n_bytes, self._n_mapped // 8))
            self._n_mapped += len(self._unused)
        part, self._unused = self._unused[:n_bytes], self._unused[n_bytes + -n_bytes % ALIGNMENT :]
        return part
