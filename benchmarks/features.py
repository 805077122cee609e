"""Each loss, step rule and option, and each use of a model, small and large, beside the fastest peer with it.

A case marked * has no counterpart in the peers, and stands beside their Newton fit of the log loss.
"""

import time

from benchmarks import harness
from benchmarks.cases import CASES, N_FEATURES
from benchmarks.engines import ENGINES, PRODUCT, Setting
from benchmarks.fit import CONTENDING, LONG_SECONDS

WARM_UP_ROWS = 200


def compare(case, n_rows, setting, options):
    """The product's time, and the fastest peer's name and time."""

    def seconds(call, repeats):
        return harness.best_time(call, repeats, least_seconds=0.02, clock=options.clock)

    calls = {engine: CASES[case](engine, n_rows, setting) for engine in (PRODUCT, *options.peers)}
    times = {engine: seconds(call, 1) for engine, call in calls.items() if call}
    peers = [engine for engine in times if engine != PRODUCT]
    most = min(CONTENDING * min(map(times.get, peers), default=0), LONG_SECONDS)
    for engine in times if options.repeats > 1 else ():
        if times[engine] < (LONG_SECONDS if engine == PRODUCT else most):
            times[engine] = min(times[engine], seconds(calls[engine], options.repeats - 1))
    fastest = min(peers, key=times.get, default=None)
    return times[PRODUCT], fastest, times.get(fastest)


def cells(ours, peer, theirs):
    if peer is None:
        return [harness.format_seconds(ours), "", ""]
    return [
        harness.format_seconds(ours),
        f"{peer}, {harness.format_seconds(theirs)}",
        f"{theirs / ours:.2f}x",
    ]


def main():
    peers = [engine for engine in ENGINES if engine != PRODUCT]
    parser = harness.argument_parser(__doc__)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES), metavar="CASE")
    parser.add_argument("--rows", nargs="+", type=int, default=[2_000, 100_000], help="a table for each")
    parser.add_argument("--peers", nargs="+", choices=peers, default=peers)
    parser.add_argument(
        "--cpu-time",
        dest="clock",
        action="store_const",
        const=time.process_time,
        default=time.perf_counter,
        help="time the processor instead of the wall: for one thread on a busy machine",
    )
    options = parser.parse_args()
    harness.print_setup(options.threads)
    for n_rows in options.rows:
        harness.print_table(
            [f"{n_rows:,} x {N_FEATURES}", PRODUCT, "Fastest peer", "Speed-up"], _rows(n_rows, options)
        )


def _rows(n_rows, options):
    for case in options.cases:
        for engine in (PRODUCT, *options.peers):  # loads what is imported on first use
            if call := CASES[case](engine, WARM_UP_ROWS, Setting(options.threads, rounds=1)):
                call()
        yield [case.replace("*", r"\*"), *cells(*compare(case, n_rows, Setting(options.threads), options))]


if __name__ == "__main__":
    main()
