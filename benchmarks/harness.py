"""What every benchmark needs: options, clocks, a memory gauge and a Markdown table."""

import argparse
import math
import multiprocessing
import os
import platform
import re
import time
from concurrent.futures import ProcessPoolExecutor
from importlib import metadata
from pathlib import Path

PACKAGES = ("fastgbdt", "scikit-learn", "lightgbm", "xgboost-cpu", "hessboost", "bonsai-gbt", "numpy")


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


def best_time(function, repeats=3, least_seconds=0.1):
    """Seconds a call, in the best of ``repeats`` runs. A run repeats a quick call for ``least_seconds``."""

    def run(calls):
        start = time.perf_counter()
        for _ in range(calls):
            function()
        return (time.perf_counter() - start) / calls

    calls = 1
    while (seconds := run(calls)) * calls < least_seconds:
        calls *= 2
    return min([seconds, *(run(calls) for _ in range(repeats - 1))])


def with_peak_memory(function):
    """The result of a call, and the most bytes by which resident memory grew during it: NaN except on Linux.

    Call it through `in_fresh_process`: an allocator's free lists hide what a later call needs.
    """
    if platform.system() != "Linux":
        return function(), math.nan

    def peak():
        return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])

    Path("/proc/self/clear_refs").write_text("5")  # brings the peak down to the present size
    before = peak()
    result = function()
    return result, peak() - before


def in_fresh_process(function, *arguments):
    """Call a module-level function in a new interpreter, away from other engines' threads and heaps."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def format_seconds(seconds):
    scale, unit = (1, "s") if seconds >= 0.9995 else (1e3, "ms") if seconds >= 0.9995e-3 else (1e6, "us")
    return f"{float(f'{seconds * scale:.3g}'):g} {unit}"


def print_table(header, rows, text_columns=1):
    """A Markdown table. Columns after the first ``text_columns`` are aligned right."""
    rule = ["---" if column < text_columns else "--:" for column in range(len(header))]
    for cells in (header, rule, *rows):
        print("| " + " | ".join(map(str, cells)) + " |")
    print(flush=True)


def print_setup(threads, packages=PACKAGES):
    """The hardware, and the versions of those ``packages`` that are installed."""
    cpu_info = Path("/proc/cpuinfo")
    model = cpu_info.exists() and re.search(r"model name\s*: (.*)", cpu_info.read_text())
    processor = model[1] if model else platform.machine()
    found = [(name, each.version) for name in packages for each in metadata.distributions(name=name)]
    versions = ", ".join(f"{name} {version}" for name, version in dict(found).items())
    print(f"{processor}, {os.cpu_count()} cores, {platform.system()}. Threads: {threads}.")
    print(f"Python {platform.python_version()}, {versions}.\n", flush=True)
