"""Fit fastgbdt and its peers in the plain setting, binning included, each run in a fresh process."""

import math
import sys
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks import datasets, harness, results
from benchmarks.engines import ENGINES, PRODUCT, Setting
from benchmarks.results import REFERENCE, Job, Result

HEADLINE_SHAPES = ["tall_binary", "tall_regression", "covertype_binary", "house_16h"]
CONTENDING = 1.3  # a peer within this many times the fastest one's time may be the fastest in another run
LONG_SECONDS = 0.3  # a shorter call is repeated


class Effort(NamedTuple):
    """How much time goes on peers. The product runs to its end, and a peer gets at least as long."""

    time_limit: float = math.inf
    patience: float = math.inf  # times the fastest peer so far; scikit-learn is exempt, as the reference
    repeats: int = 1

    def limit(self, engine, found):
        fastest = results.best_peer(found)[1].fit_seconds
        seconds = self.time_limit
        if engine != REFERENCE and not math.isnan(fastest):
            seconds = min(seconds, max(1.0, self.patience * fastest))
        if engine == PRODUCT or math.isinf(seconds):
            return None
        return max(seconds, found[PRODUCT].fit_seconds) if PRODUCT in found else seconds


def warm_up(fit, task, setting):
    """Load what the engine imports on first use, which is no part of a fit's time or memory."""
    data = datasets.generate(task, 200, 4, n_test=10)
    fit(data, replace(setting, rounds=1)).predict(data.X_test)


def write_arrays(data, folder):
    for name, array in vars(data).items():
        if isinstance(array, np.ndarray):
            np.save(Path(folder, name), array)
        elif hasattr(array, "nnz"):
            from scipy import sparse

            sparse.save_npz(Path(folder, name), array, compressed=False)


def read_array(path):
    if path.suffix == ".npy":
        return np.load(path)
    from scipy import sparse

    return sparse.load_npz(path)


def measure(engine, task, folder, setting, time_limit):
    """The seconds and extra bytes of a fit, the seconds of a prediction, and that prediction."""
    data = datasets.Dataset(task, **{path.stem: read_array(path) for path in Path(folder).iterdir()})
    warm_up(ENGINES[engine], task, setting)
    fit = partial(ENGINES[engine], data, setting)
    fitted, seconds, extra_bytes = harness.measured(fit, time_limit)
    if seconds < LONG_SECONDS:
        seconds = harness.best_time(fit)
    predict = partial(fitted.predict, data.X_test)
    prediction, predict_seconds = harness.timed(predict)
    if predict_seconds < LONG_SECONDS:
        predict_seconds = harness.best_time(predict, repeats=2, least_seconds=0.05)
    return seconds, extra_bytes, predict_seconds, prediction


def contenders(found):
    """The product, and the peers that finished nearly as soon as the fastest."""
    most = CONTENDING * results.best_peer(found)[1].fit_seconds
    return [
        engine
        for engine, result in found.items()
        if engine == PRODUCT or (result.fit_seconds <= most and not result.is_cut_off)
    ]


def compare(data, engines, setting, effort):
    """Each engine's quickest run. Contenders repeat in turns, so that a noisy minute does not fall on one."""
    found = {}
    with tempfile.TemporaryDirectory() as folder:
        write_arrays(data, folder)
        for repeat in range(effort.repeats):
            for engine in contenders(found) if repeat else engines:
                arguments = (engine, data.task, folder, setting, effort.limit(engine, found))
                try:
                    *figures, prediction = harness.in_fresh_process(measure, *arguments)
                    result = Result(*figures, float(data.test_loss(prediction)))
                    found[engine] = min(result, found.get(engine, result))
                except harness.CutOff as cut_off:
                    found.setdefault(engine, Result(*cut_off.args, is_cut_off=True))
                except ChildProcessError as error:
                    if engine == PRODUCT:
                        raise
                    print(f"Left out, since it failed: {engine}. {error}", file=sys.stderr)
    return found


def leaders(path, shape, engines):
    """Those ``engines`` that contended on the shape in a saved run, fastest first, and the leanest peer."""
    runs = [found for job, found in results.load([path])[0].items() if job.shape == shape]
    if not runs:
        return engines
    found = max(runs, key=len)
    fastest = sorted(contenders(found), key=lambda engine: found[engine].fit_seconds)
    chosen = dict.fromkeys([PRODUCT, *fastest, results.best_peer(found, "extra_bytes")[0], REFERENCE])
    return [engine for engine in chosen if engine in engines]


def parse_options():
    parser = harness.argument_parser(__doc__)
    add = parser.add_argument
    add("--shapes", nargs="+", choices=[*datasets.SHAPES, "all"], default=HEADLINE_SHAPES)
    add("--skip", nargs="+", choices=[*datasets.SHAPES, *ENGINES], default=[], metavar="SHAPE_OR_ENGINE")
    add("--engines", nargs="+", choices=list(ENGINES), default=list(ENGINES), help="run in this order")
    add("--rounds", type=int, default=Setting.rounds)
    add(
        "--time-limit",
        type=float,
        default=math.inf,
        metavar="SECONDS",
        help="cut off a peer after this, or the product's time if longer",
    )
    add(
        "--patience",
        type=float,
        default=math.inf,
        metavar="RATIO",
        help="cut off a peer, except scikit-learn, at this many times the fastest peer so far",
    )
    add(
        "--leaders",
        type=Path,
        metavar="FILE",
        help="of the peers, run only scikit-learn and each shape's fastest and leanest in this saved run",
    )
    add("--save", type=Path, metavar="FILE", help="add the results to this JSON file, shape by shape")
    return parser.parse_args()


def main():
    options = parse_options()
    harness.print_setup(options.threads)
    shapes = datasets.SHAPES if "all" in options.shapes else options.shapes
    engines = [engine for engine in options.engines if engine not in options.skip]
    effort, jobs = Effort(options.time_limit, options.patience, options.repeats), {}
    for name in [shape for shape in shapes if shape not in options.skip]:
        try:
            data = datasets.load(name, options.data)
        except FileNotFoundError as error:
            print(f"### {name}\n\nLeft out: {error}.\n")
            continue
        setting = Setting(options.threads, options.rounds, datasets.SHAPES[name].leaves)
        job = Job(options.threads, name, options.rounds, "{:,} x {:,}".format(*data.X.shape))
        print(f"### {name}\n\n{job.size}, {data.task}; {len(data.X_test):,} test rows.")
        print(f"{setting.rounds} rounds, {setting.leaves} leaves.\n", flush=True)
        chosen = leaders(options.leaders, name, engines) if options.leaders else engines
        jobs[job] = compare(data, chosen, setting, effort)
        results.print_shape(jobs[job])
        if options.save:
            results.save(options.save, job, jobs[job])
    results.print_summary(jobs, options.threads)


if __name__ == "__main__":
    main()
