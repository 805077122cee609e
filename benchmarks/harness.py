"""What every benchmark needs: options, clocks, a memory gauge and a Markdown table."""

import argparse
import ctypes
import gc
import itertools
import math
import multiprocessing
import os
import platform
import re
import time
import traceback
from importlib import metadata
from pathlib import Path

PACKAGES = ("fastgbdt", "scikit-learn", "lightgbm", "xgboost-cpu", "hessboost", "bonsai-gbt", "numpy")
IS_LINUX = platform.system() == "Linux"

_parent = None  # in a fresh process, the pipe to the one that started it


def argument_parser(description):
    """A parser with the options that all benchmarks share."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data", type=Path, metavar="DIR", help="the folder of real data sets")
    parser.add_argument("--threads", type=int, default=2, help="threads for each engine (default: 2)")
    parser.add_argument("--repeats", type=int, default=3, help="the best of this many runs (default: 3)")
    return parser


def timed(function):
    """The result of a call, and the seconds it took."""
    start = time.perf_counter()
    result = function()
    return result, time.perf_counter() - start


def best_time(function, repeats=3, least_seconds=0.1, clock=time.perf_counter):
    """Seconds a call, in the best of ``repeats`` runs. A run repeats a quick call for ``least_seconds``."""

    def run(calls):
        start = clock()
        for _ in range(calls):
            function()
        return (clock() - start) / calls

    calls = 1
    while (seconds := run(calls)) * calls < least_seconds:
        calls *= 2
    return min([seconds, *(run(calls) for _ in range(repeats - 1))])


class CutOff(Exception):
    """A call ran out of time. Its arguments are the seconds and the extra bytes that it had used by then."""


def measured(function, time_limit=None):
    """The result of a call, its seconds, and its peak of resident bytes above those in use before it.

    The bytes are NaN except on Linux. ``time_limit`` holds only under `in_fresh_process`.
    """
    before = _reset_peak()
    if _parent:
        _parent.send(("limit", (time_limit, before)))
    result, seconds = timed(function)
    extra_bytes = _peak() - before
    if _parent:
        _parent.send(("limit", (None, before)))
    return result, seconds, extra_bytes


def _peak(process="self"):
    status = Path(f"/proc/{process}/status").read_text() if IS_LINUX else ""
    found = re.search(r"VmHWM:\s*(\d+)", status)
    return 1024 * int(found[1]) if found else math.nan


def _reset_peak():
    if IS_LINUX:
        # Freed memory that stayed resident would be reused unseen.
        gc.collect()
        if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):  # only glibc has it
            trim(0)
        Path("/proc/self/clear_refs").write_text("5")  # brings the peak down to the present size
    return _peak()


def in_fresh_process(function, *arguments):
    """Call a module-level function in a new interpreter, away from other engines' threads and heaps.

    Raises `CutOff` if a `measured` call in it passes its limit, and ChildProcessError if it fails.
    """
    context = multiprocessing.get_context("spawn")
    reader, writer = context.Pipe(duplex=False)
    process = context.Process(target=_answer, args=(writer, function, arguments))
    process.start()
    writer.close()
    time_limit = before = None
    try:
        while reader.poll(time_limit):
            kind, content = reader.recv()
            if kind == "result":
                return content
            if kind == "error":
                raise ChildProcessError(content)
            time_limit, before = content
        raise CutOff(time_limit, _peak(process.pid) - before)
    except EOFError:
        process.join()
        raise ChildProcessError(f"The process ended with code {process.exitcode}.") from None
    finally:
        process.kill()
        process.join()


def _answer(parent, function, arguments):
    global _parent
    _parent = parent
    try:
        parent.send(("result", function(*arguments)))
    except Exception:
        parent.send(("error", traceback.format_exc()))


def format_seconds(seconds):
    scale, unit = (1, "s") if seconds >= 0.9995 else (1e3, "ms") if seconds >= 0.9995e-3 else (1e6, "us")
    return f"{float(f'{seconds * scale:.3g}'):g} {unit}"


def print_table(header, rows, text_columns=1):
    """A Markdown table. Columns after the first ``text_columns`` are aligned right."""
    rule = ["---" if column < text_columns else "--:" for column in range(len(header))]
    for cells in itertools.chain([header, rule], rows):
        print("| " + " | ".join(map(str, cells)) + " |", flush=True)
    print(flush=True)


def describe_setup(threads, packages=PACKAGES):
    """The hardware, and the versions of those ``packages`` that are installed."""
    cpu_info = Path("/proc/cpuinfo")
    model = cpu_info.exists() and re.search(r"model name\s*: (.*)", cpu_info.read_text())
    processor = model[1] if model else platform.machine()
    found = [(name, each.version) for name in packages for each in metadata.distributions(name=name)]
    versions = ", ".join(f"{name} {version}" for name, version in dict(found).items())
    return (
        f"{processor}, {os.cpu_count()} cores, {platform.system()}. Threads: {threads}.\n"
        f"Python {platform.python_version()}, {versions}."
    )


def print_setup(threads, packages=PACKAGES):
    print(describe_setup(threads, packages), end="\n\n", flush=True)
