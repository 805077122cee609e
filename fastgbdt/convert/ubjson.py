"""Read Universal Binary JSON, which XGBoost writes by default. A typed array becomes a NumPy array."""

from typing import Any

import numpy as np

_NUMBERS = {b"i": "i1", b"U": "u1", b"I": ">i2", b"l": ">i4", b"L": ">i8", b"d": ">f4", b"D": ">f8"}
_CONSTANTS = {b"Z": None, b"T": True, b"F": False}


def loads(content: bytes) -> Any:
    return _Parser(content).value()


class _Parser:
    def __init__(self, content: bytes) -> None:
        self.content, self.position = content, 0

    def take(self, size: int) -> bytes:
        if not 0 <= size <= len(self.content) - self.position:
            raise ValueError("it stops in the middle of a value")
        self.position += size
        return self.content[self.position - size : self.position]

    def skip(self, marker: bytes) -> bool:
        """Step over the marker if it comes next."""
        found = self.content.startswith(marker, self.position)
        self.position += found
        return found

    def numbers(self, marker: bytes, count: int) -> Any:
        if marker not in _NUMBERS:
            raise ValueError(f"the marker {marker!r} near byte {self.position} is out of place")
        dtype = np.dtype(_NUMBERS[marker])
        return np.frombuffer(self.take(count * dtype.itemsize), dtype)

    def length(self) -> int:
        return int(self.numbers(self.take(1), 1)[0])

    def text(self) -> str:
        return self.take(self.length()).decode()

    def value(self) -> Any:
        marker = self.take(1)
        if marker == b"{":
            return {self.text(): self.value() for _ in self.entries(b"}")}
        if marker == b"[" and self.skip(b"$"):
            element = self.take(2)[:1]  # the type, then the "#" before the count
            return self.numbers(element, self.length())
        if marker == b"[":
            return [self.value() for _ in self.entries(b"]")]
        if marker == b"S":
            return self.text()
        return _CONSTANTS[marker] if marker in _CONSTANTS else self.numbers(marker, 1).item()

    def entries(self, closer: bytes) -> Any:
        """One step an entry of a container, which has either a count or a closing marker."""
        return range(self.length()) if self.skip(b"#") else iter(lambda: self.skip(closer), True)
