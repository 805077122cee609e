"""The container of a ``.gbdt`` file: a JSON header and named arrays. docs/file-format.md describes it."""

import contextlib
import json
import math
import os
import re
import stat
import struct
import sys
import zlib
from collections.abc import Iterator, Mapping
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from fastgbdt.trees.forest import NODE

MAGIC = b"\x89GBDT\r\n\x1a"
NEWEST_VERSION = 2

_START = struct.Struct("<8sII")  # magic, version, checksum of all that follows
_LENGTHS = struct.Struct("<QQ")  # of the file, of the header
_HEADER_START = _START.size + _LENGTHS.size
_PLAIN_TYPE = re.compile(r"\|[biu]1|<[iuf][248]|(<U|\|S)[1-9][0-9]{0,7}|<[Mm]8\[[A-Za-z]{1,2}\]")

type Arrays = Mapping[str, NDArray[Any]]


def pack(model: Mapping[str, Any], arrays: Arrays, version: int = 1) -> bytes:
    """The bytes of a file that holds a JSON-able description and arrays."""
    sections, chunks, start = {}, [], 0
    for name, array in arrays.items():
        kind, data = _encode(name, array)
        sections[name] = {"type": kind, "shape": array.shape, "start": start, "size": len(data)}
        chunks += [data, bytes(-len(data) % 8)]
        start += len(data) + -len(data) % 8
    header = _to_json({"model": model, "sections": sections})
    header += b" " * (-len(header) % 8)
    body = [_LENGTHS.pack(_HEADER_START + len(header) + start, len(header)), header, *chunks]
    checksum = 0
    for chunk in body:
        checksum = zlib.crc32(chunk, checksum)
    return b"".join([_START.pack(MAGIC, version, checksum), *body])


def unpack(data: bytes) -> tuple[Any, Arrays]:
    """The description and the arrays, which are views of ``data``."""
    view = memoryview(data)
    _check_start(data[:_HEADER_START])
    length, header_length = _LENGTHS.unpack_from(data, _START.size)
    if length != len(data):
        fault = "truncated" if len(data) < length else "damaged"
        raise ValueError(
            f"The model file is {fault}: it has {len(data):,} bytes, and should have {length:,}."
        )
    if zlib.crc32(view[_START.size :]) != _START.unpack_from(data)[2]:
        raise ValueError("The model file is damaged: its checksum does not match its contents.")
    try:
        header = json.loads(data[_HEADER_START : _HEADER_START + header_length])
        body, arrays, end = view[_HEADER_START + header_length :], {}, 0
        for name, section in sorted(header["sections"].items(), key=lambda item: _extent(item[1])):
            start, size = _extent(section)
            # Sections that overlapped could make a small file fill any amount of memory.
            if not end <= start <= start + size <= len(body) or start % 8:
                raise ValueError(f"the section {name!r} is out of place")
            arrays[name], end = _decode(section, body[start : start + size]), start + size
        return header["model"], arrays
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError) as error:
        raise ValueError(f"The model file has a faulty header or section: {error!r}.") from error


def read(path: str | os.PathLike[str]) -> bytes:
    with open(os.fspath(path), "rb", buffering=0) as file:
        start = file.read(len(MAGIC))
        _check_magic(start)  # before reading on: a wrong path may name something endless
        if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
            return start + file.readall()
        file.seek(0)  # joining the start to the rest would copy it all
        return file.readall()


def write(path: str | os.PathLike[str], data: bytes) -> None:
    with replacing(path) as file:
        file.write(data)


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Replace the file in one step, so that a crash leaves either the old contents or the new."""
    path = os.path.realpath(path)
    mode = os.stat(path).st_mode if os.path.exists(path) else None
    if mode is not None and not stat.S_ISREG(mode):
        raise ValueError(f"Cannot save to {path!r}, which exists and is not a file.")
    if not os.path.isdir(folder := os.path.dirname(path)):
        raise FileNotFoundError(f"Cannot save to {path!r}: there is no folder {folder!r}.")
    temporary = os.path.join(folder, f".{os.urandom(8).hex()}.gbdt.tmp")
    try:
        with open(temporary, "xb") as file:
            if mode is not None:
                os.chmod(temporary, stat.S_IMODE(mode))
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary, path)
    finally:
        if os.path.exists(temporary):
            os.remove(temporary)


def _check_magic(start: bytes) -> None:
    if start[: len(MAGIC)] != MAGIC[: len(start)]:
        raise ValueError("This is not a fastgbdt model file. For another library's model, use convert().")


def _check_start(start: bytes) -> None:
    _check_magic(start)
    if len(start) < _HEADER_START:
        raise ValueError(f"The model file is truncated: it has only {len(start)} bytes.")
    if not 1 <= (version := _START.unpack_from(start)[1]) <= NEWEST_VERSION:
        raise ValueError(
            f"The model file has format {version}, and this fastgbdt reads up to {NEWEST_VERSION}. Unless "
            "the file is damaged, it needs a newer fastgbdt."
        )


def _to_json(value: object) -> bytes:
    def as_plain(item: object) -> Any:
        if isinstance(item, np.integer | np.bool_):
            return item.item()
        raise TypeError(f"A model file cannot hold {item!r}, of type {type(item).__name__}.")

    return json.dumps(value, default=as_plain, separators=(",", ":")).encode()


def _extent(section: Any) -> tuple[int, int]:
    return section["start"], section["size"]


def _encode(name: str, array: NDArray[Any]) -> tuple[str, bytes | memoryview]:
    if array.dtype == NODE:
        return "node", _bytes_of(array)
    if array.dtype.kind in "OT" and _are_scalars(values := array.ravel().tolist()):
        return "json", _to_json(values)
    dtype = array.dtype.newbyteorder("<")
    if not _PLAIN_TYPE.fullmatch(dtype.str):
        raise TypeError(f"A model file cannot hold the {array.dtype} values of {name!r}.")
    return dtype.str, _bytes_of(array.astype(dtype, copy=False))


def _bytes_of(array: NDArray[Any]) -> memoryview:
    return array.ravel().view(np.uint8).data


def _decode(section: Any, data: memoryview) -> NDArray[Any]:
    kind, shape = section["type"], section["shape"]
    if kind == "json":
        values = json.loads(bytes(data))
        if not isinstance(values, list) or not _are_scalars(values):
            raise ValueError("a json section is not a flat list")
        array = np.array(values, object)
    elif kind == "node" or _PLAIN_TYPE.fullmatch(kind):
        array = np.frombuffer(data, NODE if kind == "node" else kind)
    else:
        raise ValueError(f"{kind!r} is not a type of section")
    if array.dtype.kind == "U" and array.view("<u4").max(initial=0) > sys.maxunicode:
        raise ValueError("a text section is not Unicode")
    if len(shape) > 32 or not all(type(n) is int and n >= 0 for n in shape) or math.prod(shape) != len(array):
        raise ValueError("a section does not have its stated shape")
    array.flags.writeable = False
    return array.reshape(shape)


def _are_scalars(values: list[Any]) -> bool:
    return all(isinstance(value, str | int | float | np.integer | np.bool_) for value in values)
