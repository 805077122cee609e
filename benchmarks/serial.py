"""The share of a fit that runs on one thread, from two threads sampled by Linux's perf.

Time outside parallel regions would say too little, since a tree grows inside one region, whose other threads
spin while the first works alone. So each sample is taken as work or as waiting. If two threads do W seconds
of work in T seconds, of which S are alone, then T = S + (W - S) / 2, and the serial share is S / W. That
counts uneven loads as serial. It needs two idle cores, and leave to sample the kernel, whose page faults are
work: run as root, or with kernel.perf_event_paranoid at 1.

A second figure says where to look: the share of the work that lies in functions which the other threads all
but never enter. On a busy machine both are too high, since the first thread then takes short tasks itself.
"""

import os
import re
import shutil
import signal
import subprocess
import tempfile
import time
from collections import Counter
from pathlib import Path

from benchmarks import datasets, harness
from benchmarks.engines import ENGINES, PRODUCT, Setting
from benchmarks.fit import warm_up

PERIOD = 250e-6  # seconds of a thread's time between samples
SHAPES = ["tall_binary", "tall_regression", "deep"]
MOST_SHARED = 0.03  # of a serial function's samples on other threads
WAITING_CODE = re.compile(r"Team_(serve|run|is_done)\b|libgomp")
WAITING_CALL = re.compile(r"sched_yield|futex")


def sample_fit(shape, folder, path):
    """Record one fit to ``path``. Return this thread's number, and the times of the fit's start and end."""
    data, setting = datasets.load(shape, folder), Setting(2, leaves=datasets.SHAPES[shape].leaves)
    warm_up(ENGINES[PRODUCT], data.task, setting)
    command = ["perf", "record", "-q", "-g", "-N", "-e", "cpu-clock", "-k", "monotonic"]
    with subprocess.Popen(
        [*command, "-c", f"{PERIOD * 1e9:.0f}", "-o", path, "-p", str(os.getpid())]
    ) as perf:
        try:
            time.sleep(1)  # for it to attach
            start = time.monotonic()
            ENGINES[PRODUCT](data, setting)
            return os.getpid(), start, time.monotonic()
        finally:
            perf.send_signal(signal.SIGINT)


def read_work(path, start, end):
    """The thread and the place in the code of each sample between two times that is not waiting."""
    command = ["perf", "script", "-i", path, "-F", "tid,time,ip,sym,dso", "--no-inline"]
    for sample in subprocess.check_output(command, text=True).strip().split("\n\n"):
        heading, *frames = sample.strip().splitlines()
        thread, moment = heading.rstrip(": ").split()
        # A page fault belongs to the code that caused it.
        frame = next((frame for frame in frames if "kernel.kallsyms" not in frame), "0 ? (kernel)")
        if start <= float(moment) <= end and not (WAITING_CODE.search(frame) or WAITING_CALL.search(sample)):
            yield int(thread), place_of(frame)


def place_of(frame):
    """A function of the product's kernels by its plain name, or else a library and its symbol."""
    symbol, library = re.fullmatch(r"\s*\w+ (.*) \((.*)\)", frame).groups()
    name = Path(library).name.partition(".")[0]
    found = "_isa" in library and re.search(rf"{name}_(\w+)", re.sub(r"(?<=_)\d+", "", symbol))
    return f"{name}.{found[1]}" if found else f"{name}:{symbol}"


def measure(shape, folder):
    """The seconds of the fit, those of work, and the share of the work in each serial function."""
    with tempfile.TemporaryDirectory() as scratch:
        path = str(Path(scratch, "samples"))
        first, start, end = harness.in_fresh_process(sample_fit, shape, folder, path)
        samples = list(read_work(path, start, end))
    everywhere = Counter(place for _, place in samples)
    shared = Counter(place for thread, place in samples if thread != first)
    alone = {
        place: count / len(samples)
        for place, count in everywhere.most_common()
        if shared[place] <= MOST_SHARED * count
    }
    return end - start, PERIOD * len(samples), alone


def serial(options):
    """The best run of each shape, since whatever else the machine does looks like serial time."""
    if not shutil.which("perf"):
        print("The serial share is left out, since it needs Linux's perf.\n")
        return
    rows = []
    for shape in SHAPES:
        runs = [measure(shape, options.data) for _ in range(options.repeats)]
        seconds, work, alone = min(runs, key=lambda run: run[0] / run[1])
        largest = ", ".join(f"`{place}` {share:.1%}" for place, share in list(alone.items())[:4])
        shares = [f"{share:.1%}" for share in (2 * seconds / work - 1, sum(alone.values()))]
        rows.append([shape, largest, *map(harness.format_seconds, (seconds, work)), *shares])
    header = ["Shape", "Largest serial functions", "Fit", "Work", "Serial share", "In serial functions"]
    harness.print_table(header, rows, text_columns=2)
