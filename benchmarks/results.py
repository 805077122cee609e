"""Merge the JSON files of ``benchmarks.fit --save``, and print their tables.

Where files hold the same engine on the same shape, threads and rounds, the later file's result stands.
"""

import argparse
import json
import math
import statistics
from pathlib import Path
from typing import NamedTuple

from benchmarks import datasets, harness
from benchmarks.engines import PRODUCT, Setting

REFERENCE = "scikit-learn"


class Job(NamedTuple):
    threads: int
    shape: str
    rounds: int
    size: str  # rows x features

    @property
    def label(self):
        return self.shape if self.rounds == Setting.rounds else f"{self.shape}, {self.rounds} rounds"


class Result(NamedTuple):
    """NaN is unknown. The time and memory of a fit that was cut off are lower bounds."""

    fit_seconds: float = math.nan
    extra_bytes: float = math.nan
    predict_seconds: float = math.nan
    loss: float = math.nan
    is_cut_off: bool = False

    @property
    def bound(self):
        return "over " if self.is_cut_off else ""


def load(paths):
    """Each job's results by engine, in the order of the shapes, and the setups that they were measured on."""
    jobs, setups = {}, {}
    for path in paths:
        content = json.loads(Path(path).read_text())
        setups |= dict.fromkeys(content["setups"])
        for record in content["results"]:
            job = Job(*map(record.get, Job._fields))
            known = {name: record[name] for name in Result._fields if name in record}
            jobs.setdefault(job, {})[record["engine"]] = Result(**known)
    order = sorted(jobs, key=lambda job: (-job.threads, list(datasets.SHAPES).index(job.shape), job.rounds))
    return {job: jobs[job] for job in order}, list(setups)


def save(path, job, results):
    """Add one job's results to the file, in place of any that it has for the same engines."""
    jobs, setups = load([path] if path.exists() else [])
    jobs[job] = jobs.get(job, {}) | results
    records = [
        {**each._asdict(), "engine": engine}
        | {name: value for name, value in result._asdict().items() if not math.isnan(value)}
        for each, by_engine in jobs.items()
        for engine, result in by_engine.items()
    ]
    setups = list(dict.fromkeys([*setups, harness.describe_setup(job.threads)]))
    path.write_text(json.dumps({"setups": setups, "results": records}, indent=1) + "\n")


def best_peer(results, measure="fit_seconds"):
    """The name and the result of the peer that is least in ``measure``."""
    known = [
        (name, result)
        for name, result in results.items()
        if name != PRODUCT and not math.isnan(getattr(result, measure))
    ]
    return min(known, key=lambda pair: getattr(pair[1], measure), default=("", Result()))


def comparable(jobs, threads):
    """The jobs on that many threads that both the product and a peer ran."""
    return {
        job: results
        for job, results in jobs.items()
        if job.threads == threads and PRODUCT in results and best_peer(results)[0]
    }


def _cell(form, value, prefix=""):
    return "" if math.isnan(value) else prefix + (form(value) if callable(form) else form.format(value))


def _reference_loss(results):
    losses = (results.get(name, Result()).loss for name in (REFERENCE, "lightgbm"))
    return next((loss for loss in losses if not math.isnan(loss)), math.nan)


def print_shape(results):
    """Time is relative to the first engine's, and loss to scikit-learn's, or failing that LightGBM's."""
    first = next(iter(results.values()), None)
    rows = [
        [
            engine,
            _cell(harness.format_seconds, result.fit_seconds, result.bound),
            _cell("{:.2f}x", result.fit_seconds / first.fit_seconds, result.bound),
            _cell("{:,.1f} MB", result.extra_bytes / 1e6, result.bound),
            _cell(harness.format_seconds, result.predict_seconds),
            _cell("{:.5g}", result.loss),
            _cell("{:.3f}", result.loss / _reference_loss(results)),
        ]
        for engine, result in results.items()
    ]
    header = ["Engine", "Fit", "Fit, relative", "Peak extra memory", "Predict", "Test loss", "Loss, relative"]
    harness.print_table(header, rows)


def _speed_ups(results):
    """Over the fastest peer, over scikit-learn and in prediction: each ratio, and whether it is a bound."""
    ours, predictor = results[PRODUCT], best_peer(results, "predict_seconds")[1]
    peers = best_peer(results)[1], results.get(REFERENCE, Result())
    ratios = [(peer.fit_seconds / ours.fit_seconds, peer.bound) for peer in peers]
    return [*ratios, (predictor.predict_seconds / ours.predict_seconds, "")]


def mean_speed_up(pairs):
    """The geometric mean of those ratios that are known, as text."""
    known = [ratio for ratio, _ in pairs if not math.isnan(ratio)]
    return f"{max(bound for _, bound in pairs)}{statistics.geometric_mean(known):.2f}x" if known else ""


def _summary_row(job, results):
    ours, (name, fastest) = results[PRODUCT], best_peer(results)
    leanest = best_peer(results, "extra_bytes")[1]
    return [
        job.label,
        job.size,
        harness.format_seconds(ours.fit_seconds),
        f"{name}, {fastest.bound}{harness.format_seconds(fastest.fit_seconds)}",
        *(_cell("{:.2f}x", *pair) for pair in _speed_ups(results)),
        _cell("{:.3f}", ours.loss / _reference_loss(results)),
        *(_cell("{:,.0f}", result.extra_bytes / 1e6, result.bound) for result in (ours, leanest)),
    ]


def print_summary(jobs, threads):
    """The product against each shape's best peers."""
    if not (jobs := comparable(jobs, threads)):
        return
    rows = list(map(_summary_row, jobs, jobs.values(), strict=True))
    means = map(mean_speed_up, zip(*map(_speed_ups, jobs.values()), strict=True))
    header = ["Shape", "Size", PRODUCT, "Fastest peer", "Speed-up", f"Over {REFERENCE}", "Predict speed-up"]
    header += ["Loss, relative", "Memory, MB", "Leanest peer's"]
    print(f"### Summary, threads: {threads}\n")
    harness.print_table(header, [*rows, ["Geometric mean", "", "", "", *means, "", "", ""]])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--details", action="store_true", help="also a table of every engine for each shape")
    options = parser.parse_args()
    jobs, setups = load(options.files)
    print(*setups, sep="\n\n", end="\n\n")
    for job, results in jobs.items() if options.details else ():
        print(f"### {job.label}, threads: {job.threads}\n")
        print_shape(results)
    for threads in dict.fromkeys(job.threads for job in jobs):
        print_summary(jobs, threads)


if __name__ == "__main__":
    main()
