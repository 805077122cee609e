"""The share of a fit that runs on one thread, from two threads sampled by Linux's perf.

Time outside parallel regions would say too little, since a tree grows inside one region, whose other threads
spin while the first works alone. So each sample is taken as work or as waiting. If two threads do W seconds
of work in T seconds, of which S are alone, then T = S + (W - S) / 2, and the serial share is S / W. That
counts uneven loads as serial. It needs two idle cores, and leave to sample the kernel, whose page faults are
work: run as root, or with kernel.perf_event_paranoid at 1.
"""

import os
import re
import signal
import subprocess
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path

from benchmarks import datasets, harness
from benchmarks.engines import ENGINES, PRODUCT, Setting
from benchmarks.fit import warm_up

PERIOD = 250e-6  # seconds of a thread's time between samples
SHAPES = ["tall_binary", "tall_regression", "deep"]
WAITING_CODE = re.compile(r"Team_(serve|run)\b|libgomp")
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
    """A function of the product's kernels, or the name of any other library."""
    symbol, library = re.fullmatch(r"\s*\w+ (.*) \((.*)\)", frame).groups()
    name = Path(library).name.partition(".")[0]
    found = "_isa" in library and re.search(rf"{name}_\d*([A-Za-z_]+)", symbol)
    return f"{name}.{found[1]}" if found else name


def measure(shape, folder):
    """The seconds of the fit, those of work, and by place, how many more the first thread worked there."""
    with tempfile.TemporaryDirectory() as scratch:
        path = str(Path(scratch, "samples"))
        first, start, end = harness.in_fresh_process(sample_fit, shape, folder, path)
        samples = Counter(read_work(path, start, end))
    alone = defaultdict(float)
    for (thread, place), count in samples.items():
        alone[place] += PERIOD * (count if thread == first else -count)
    return end - start, PERIOD * samples.total(), alone


def serial(options):
    """The best run of each shape, since whatever else the machine does looks like serial time."""
    rows = []
    for shape in SHAPES:
        runs = [measure(shape, options.data) for _ in range(options.repeats)]
        seconds, work, alone = min(runs, key=lambda run: run[0] / run[1])
        largest = sorted(alone, key=alone.get, reverse=True)[:5]
        places = ", ".join(f"`{place}` {alone[place] / work:.1%}" for place in largest)
        rows.append(
            [shape, places, *map(harness.format_seconds, (seconds, work)), f"{2 * seconds / work - 1:.1%}"]
        )
    harness.print_table(["Shape", "Most on the first thread alone", "Fit", "Work", "Serial share"], rows, 2)
