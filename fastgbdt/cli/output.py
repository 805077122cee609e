"""Write results whole or not at all."""

import contextlib
import itertools
import os
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO

from fastgbdt.cli.program import UsageError
from fastgbdt.data.space import temporary_folder
from fastgbdt.trees.file import replacing

_MOST_BYTES_HELD = 2**26


def check_destination(path: str | None, inputs: Iterable[str | None]) -> None:
    """Refuse, before any long work, a path that cannot be written or that would spoil an input."""
    if path is None or path == "-":
        return
    destination = Path(os.path.realpath(path))
    for source in map(Path, filter(None, inputs)):
        if source.is_dir() and destination.is_relative_to(source.resolve()) and destination.suffix != ".gbdt":
            raise UsageError(f"--out {path} lies in the input folder {source}. Choose another place.")
        sources = itertools.chain([source], source.rglob("*")) if destination.is_file() else ()
        if any(each.exists() and each.samefile(destination) for each in sources):
            raise UsageError(f"--out {path} would overwrite an input. Choose another name.")
    if destination.is_dir() or path.endswith(("/", os.sep)):
        raise UsageError(f"--out {path} is a folder. Name a file.")
    if _is_file(path) and not os.access(destination.parent, os.W_OK):
        fault = "cannot be written to" if destination.parent.is_dir() else "does not exist"
        raise ValueError(f"Cannot save to {path}: the folder {destination.parent} {fault}.")


def _is_file(path: str) -> bool:
    """As against a pipe or a device. /dev/stdout may lead to a file, which the shell has open."""
    return not path.startswith("/dev/std") and (os.path.isfile(path) or not os.path.exists(path))


@contextlib.contextmanager
def writing(path: str | None) -> Iterator[IO[bytes]]:
    """A file whose contents reach ``path``, or standard output, only if the block ends without an error."""
    try:
        if path not in (None, "-") and _is_file(str(path)):
            with replacing(str(path)) as file:
                yield file
            return
        with contextlib.ExitStack() as stack:
            held = stack.enter_context(
                tempfile.SpooledTemporaryFile(_MOST_BYTES_HELD, dir=temporary_folder())
            )
            yield held
            held.seek(0)
            sys.stdout.flush()
            sink = sys.stdout.buffer if path in (None, "-") else stack.enter_context(open(str(path), "ab"))
            shutil.copyfileobj(held, sink)
            sink.flush()
    except OSError as error:
        error.filename = error.filename or path or "standard output"
        raise
