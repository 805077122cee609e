"""Training on a local Dask cluster of one-thread workers, beside one process, LightGBM and XGBoost.

The rows are on the workers before the clock starts. Every fit includes binning.
"""

import functools
import pickle
from dataclasses import replace

import dask.array
import numpy as np
from distributed import Client, LocalCluster

import fastgbdt.dask
from benchmarks import datasets, engines, harness
from fastgbdt import GBDTClassifier
from fastgbdt.dask.network import find_partners
from fastgbdt.estimators.inputs import Inputs
from fastgbdt.parallel.reducer import Elsewhere, run_shards

N_FEATURES = 30
WARMING_ROWS = 5000
TRAFFIC_ROWS = 400_000  # once bins and leaves are full, more rows add no traffic
LOOPBACK = "127.0.0.1"


def make_estimator(setting):
    return GBDTClassifier(max_iter=setting.rounds, early_stopping=False, n_jobs=setting.threads)


def fit_fastgbdt(client, X, y, data, setting):
    return fastgbdt.dask.fit(make_estimator(setting), X, y, client).predict_proba


def fit_lightgbm(client, X, y, data, setting):
    import lightgbm

    estimator = lightgbm.DaskLGBMClassifier(
        n_estimators=setting.rounds, client=client, tree_learner="data", verbosity=-1
    )
    return estimator.fit(X, y).to_local().predict_proba


def fit_xgboost(client, X, y, data, setting):
    from xgboost import collective
    from xgboost import dask as xgboost

    rows = xgboost.DaskQuantileDMatrix(client, X, y, max_bin=setting.bins)
    parameters, tracker = (
        engines._xgboost_parameters(data, setting),
        collective.Config(tracker_host_ip=LOOPBACK),
    )
    return xgboost.train(client, parameters, rows, setting.rounds, coll_cfg=tracker)[
        "booster"
    ].inplace_predict


PEERS = {"LightGBM": fit_lightgbm, "XGBoost": fit_xgboost}


def scatter(client, array, n_partitions):
    """``array`` in equal partitions, which are dealt to the workers in turn."""
    workers, parts = sorted(client.nthreads()), np.array_split(array, n_partitions)
    futures = [
        client.scatter(part, workers=[workers[index % len(workers)]], hash=False)
        for index, part in enumerate(parts)
    ]
    blocks = zip(futures, parts, strict=True)
    return dask.array.concatenate([dask.array.from_delayed(f, part.shape, part.dtype) for f, part in blocks])


def time_on_cluster(client, fit, data, setting, n_partitions, repeats):
    """The best time, and the test loss."""
    few = [scatter(client, array[:WARMING_ROWS], n_partitions) for array in (data.X, data.y)]
    fit(client, *few, data, replace(setting, rounds=1))  # for the imports
    rows = [scatter(client, array, n_partitions) for array in (data.X, data.y)]
    runs = [harness.timed(lambda: fit(client, *rows, data, setting)) for _ in range(repeats)]
    return min(seconds for _, seconds in runs), data.test_loss(runs[0][0](data.X_test))


def compare(data, options):
    n_workers, setting = options.threads, engines.Setting(threads=1, rounds=options.rounds)
    estimator = make_estimator(replace(setting, threads=n_workers))
    alone = harness.best_time(lambda: estimator.fit(data.X, data.y), options.repeats)
    loss = data.test_loss(estimator.predict_proba(data.X_test))
    yield "fastgbdt, one process", harness.format_seconds(alone), "1.00", f"{loss:.5f}"
    cases = [
        ("fastgbdt", fit_fastgbdt, n_workers),
        (f"fastgbdt, {options.partitions} partitions dealt in turn", fit_fastgbdt, options.partitions),
        *((name, fit, n_workers) for name, fit in PEERS.items() if not options.no_peers),
    ]
    quiet = {"dashboard": False, "dashboard_address": f"{LOOPBACK}:0"}
    with (
        LocalCluster(
            n_workers=n_workers, threads_per_worker=1, host=LOOPBACK, memory_limit=None,
            security=options.tls or None, dashboard_address=None, scheduler_kwargs=quiet,
        ) as cluster,
        Client(cluster) as client,
    ):  # fmt: skip
        for name, fit, n_partitions in cases:
            seconds, loss = time_on_cluster(client, fit, data, setting, n_partitions, options.repeats)
            yield name, harness.format_seconds(seconds), f"{seconds / alone:.2f}", f"{loss:.5f}"


class Meter(Elsewhere):
    """Counts what a worker would send in each step of its exchanges."""

    n_exchanges = n_bytes = 0

    def combine(self, operation, value):
        self.n_exchanges += 1
        self.n_bytes += len(pickle.dumps(value, pickle.HIGHEST_PROTOCOL))
        return value


def count_traffic(data, rounds):
    """The exchanges and bytes of a whole fit in two shards."""
    halves = (np.array_split(array[:TRAFFIC_ROWS], 2) for array in (data.X, data.y))
    fit, meter = make_estimator(engines.Setting(threads=1, rounds=rounds))._fit, Meter()
    shards = [Inputs(*half) for half in zip(*halves, strict=True)]
    run_shards(
        [functools.partial(fit, shard, Inputs(None, None), None, None) for shard in shards], None, meter
    )
    return np.array([meter.n_exchanges, meter.n_bytes])


def describe_traffic(data, rounds):
    n_exchanges, n_bytes = (count_traffic(data, 1 + rounds) - count_traffic(data, 1)) / rounds
    for n_workers in (2, 8, 100):
        guest, partners = find_partners(0, n_workers)
        steps, sends = len(partners) + 2 * bool(guest), len(partners) + bool(guest)
        yield n_workers, f"{n_exchanges:.0f}", f"{n_exchanges * steps:.0f}", f"{n_bytes * sends / 1e6:.1f} MB"


def main():
    parser = harness.argument_parser(__doc__)
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--rounds", type=int, default=100)
    parser.add_argument("--partitions", type=int, default=8, help="for the case with several a worker")
    parser.add_argument("--tls", action="store_true", help="encrypt Dask's traffic; the peers' stays plain")
    parser.add_argument("--no-peers", action="store_true")
    options = parser.parse_args()
    harness.print_setup(options.threads, ("fastgbdt", "distributed", "lightgbm", "xgboost-cpu", "numpy"))
    data = datasets.generate("binary", options.rows, N_FEATURES)
    print(f"{options.rows:,} x {N_FEATURES}, log loss, {options.rounds} rounds, {options.threads} workers.\n")
    times = list(compare(data, options))  # before the table starts, since the peers print as they go
    harness.print_table(["Engine", "Fit", "Against one process", "Test loss"], times)
    header = ["Workers", "Exchanges a tree", "Steps in sequence", "Sent by the busiest worker"]
    harness.print_table(header, describe_traffic(data, min(options.rounds, 20)))


if __name__ == "__main__":
    main()
