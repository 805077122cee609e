"""How fit time follows threads, a busy machine and the size of the job, and the time to a peer's accuracy."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from unittest import mock

from benchmarks import datasets, fit, harness
from benchmarks.engines import ENGINES, PRODUCT, Setting
from benchmarks.serial import serial

SIZES = [(500, 20), (5_000, 20), (50_000, 30), (1_000_000, 30)]
SLOW_SHAPES = {"very_tall", "fashion_mnist"}
CROWD = 8  # threads
BASE_JOB = {"rows": 100_000, "features": 30, "rounds": 100}
# The shape, its fastest peer, and the sampled fit that is timed against that peer's plain one.
SAMPLED_FITS = [
    ("tall_binary", "hessboost-rounded", {"subsample": 0.1, "learning_rate": 0.2}),
    ("tall_regression", "hessboost-rounded", {"subsample": 0.1, "learning_rate": 0.2}),
    ("covertype_binary", "lightgbm-rounded", {"subsample": 0.2, "learning_rate": 0.2}),
]


def fit_seconds(data, setting, repeats, **extra):
    fit.warm_up(ENGINES[PRODUCT], data.task, setting)
    return harness.best_time(lambda: ENGINES[PRODUCT](data, setting, **extra), repeats)


def fit_beside_another(size, setting, barrier):
    data = datasets.generate("binary", *size, n_test=10)
    call = partial(ENGINES[PRODUCT], data, setting)
    n_fits = max(2, round(3 / fit_seconds(data, setting, 1)))
    barrier.wait()
    return harness.timed(lambda: [call() for _ in range(n_fits)])[1] / n_fits


def crowded_seconds(size, repeats):
    """``n_jobs`` is held to the usable cores, so this is a machine that claims more of them than it has."""
    data = datasets.generate("binary", *size, n_test=10)
    with mock.patch("fastgbdt.parallel.threads.usable_cores", return_value=CROWD):
        return fit_seconds(data, Setting(CROWD), repeats)


def threads(options):
    """Two fits at once are each fairly due twice the time that one takes alone."""
    setting, rows = Setting(options.threads), []
    context = multiprocessing.get_context("spawn")
    for size in SIZES:
        data = datasets.generate("binary", *size, n_test=10)
        one, many = (fit_seconds(data, each, options.repeats) for each in (Setting(1), setting))
        with context.Manager() as manager, ProcessPoolExecutor(2, context) as pool:
            barrier = manager.Barrier(2)
            futures = [pool.submit(fit_beside_another, size, setting, barrier) for _ in range(2)]
            together = sum(future.result() for future in futures) / 2
        crowded = harness.in_fresh_process(crowded_seconds, size, options.repeats)
        times = map(harness.format_seconds, (one, many))
        ratios = [f"{one / many:.2f}x", f"{together / (2 * many):.2f}", f"{crowded / many:.2f}"]
        rows.append([f"{size[0]:,} x {size[1]}", *times, *ratios])
    header = ["Table", "One thread", f"{options.threads} threads", "Speed-up"]
    header += ["Two fits at once, to fair share", f"{CROWD} threads, to {options.threads}"]
    harness.print_table(header, rows)


def cores(options):
    """Each shape on one thread, and on twice as many up to ``--threads``. The counts take turns."""
    counts = sorted({*(2**i for i in range(options.threads.bit_length())), options.threads})
    rows = []
    for name, shape in datasets.SHAPES.items():
        if name in SLOW_SHAPES or (options.data is None and shape.size is None):
            continue
        data, settings = datasets.load(name, options.data), [Setting(n, leaves=shape.leaves) for n in counts]
        runs = [[fit_seconds(data, setting, 1) for setting in settings] for _ in range(options.repeats)]
        one, *more = map(min, zip(*runs, strict=True))
        rows.append([name, harness.format_seconds(one), *(f"{one / seconds:.1f}x" for seconds in more)])
    harness.print_table(["Shape", "One thread", *map(str, counts[1:])], rows)


def growth(options):
    def cost(rows, features, rounds):
        data, setting = (
            datasets.generate("binary", rows, features, n_test=10),
            Setting(options.threads, rounds),
        )
        return fit.compare(data, [PRODUCT], setting, fit.Effort(repeats=options.repeats))[PRODUCT]

    base = cost(**BASE_JOB)
    larger = {name: cost(**BASE_JOB | {name: 10 * size}) for name, size in BASE_JOB.items()}
    rows = [
        [name, f"{each.fit_seconds / base.fit_seconds:.1f}x", f"{each.extra_bytes / base.extra_bytes:.1f}x"]
        for name, each in larger.items()
    ]
    harness.print_table(["Ten times the", "Time", "Peak extra memory"], rows)


def accuracy(options):
    """The rounds are the fewest that reach the peer's test loss, found from one longer fit."""
    setting, rows = Setting(options.threads), []
    for shape, peer, extra in SAMPLED_FITS:
        if options.data is None and datasets.SHAPES[shape].size is None:
            continue
        data = datasets.load(shape, options.data)
        fit.warm_up(ENGINES[peer], data.task, setting)
        fitted, peer_seconds = harness.timed(partial(ENGINES[peer], data, setting))
        goal = data.test_loss(fitted.predict(data.X_test))
        longer = ENGINES[PRODUCT](data, replace(setting, rounds=200), **extra).model
        stages = longer.staged_predict if data.task == "regression" else longer.staged_predict_proba
        rounds = next(n for n, stage in enumerate(stages(data.X_test), 1) if data.test_loss(stage) <= goal)
        seconds = fit_seconds(data, replace(setting, rounds=rounds), options.repeats, **extra)
        times = map(harness.format_seconds, (peer_seconds, seconds))
        settings = [str(extra["subsample"]), str(extra["learning_rate"]), str(rounds)]
        rows.append([shape, *settings, *times, f"{peer_seconds / seconds:.1f}x"])
    harness.print_table(["Shape", "subsample", "Rate", "Rounds", "Peer", "fastgbdt", "Speed-up"], rows)


TOPICS = {topic.__name__: topic for topic in (threads, cores, serial, growth, accuracy)}


def main():
    parser = harness.argument_parser(__doc__)
    parser.add_argument("--topics", nargs="+", choices=TOPICS, default=list(TOPICS))
    options = parser.parse_args()
    harness.print_setup(options.threads)
    for name in options.topics:
        TOPICS[name](options)


if __name__ == "__main__":
    main()
