"""Fits on a cluster give the model of one process, and end promptly when anything goes wrong."""

import _thread
import contextlib
import itertools
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from distributed import Client, LocalCluster, futures_of, wait
from sklearn.base import clone

from fastgbdt import GBDTClassifier, GBDTRanker, GBDTRegressor, GBDTSurvival
from fastgbdt.callbacks import Callback, Checkpoint
from fastgbdt.dask import WorkerLostError, fit
from fastgbdt.dask.placement import place

N_ROWS = 600
SIZES = (100, 0, 150, 1, 149, 200)
SMALL = {"max_iter": 3, "max_leaf_nodes": 5, "early_stopping": False}
FOR_EVER = SMALL | {"max_iter": 10**6}

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(N_ROWS, 4))
y = X[:, 0] + X[:, 1] * X[:, 2] + RANDOM.normal(size=N_ROWS)
WEIGHTS = RANDOM.uniform(size=N_ROWS) * (RANDOM.uniform(size=N_ROWS) > 0.1)


NO_DASHBOARD = {
    "dashboard_address": None,
    "scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"},
}


@pytest.fixture(scope="module")
def cluster():
    """Real processes, which accept nothing but TLS."""
    options = {"n_workers": 3, "threads_per_worker": 1, "security": True, "memory_limit": None}
    with dask.config.set({"distributed.scheduler.work-stealing": False}):
        # A worker of Dask 2027.1 sometimes loses its TLS connection as it starts.
        for _ in range(8):
            with LocalCluster(**options, **NO_DASHBOARD) as cluster:
                with Client(cluster, set_as_default=False) as client:
                    # Side by side, which is quicker.
                    client.run(exec, "import fastgbdt.dask, dask.dataframe", {}, on_error="ignore")
                    is_whole = len(client.nthreads()) == 3
                if is_whole:
                    yield cluster
                    return
    pytest.fail("Dask could not start three workers.")


@pytest.fixture
def client(cluster):
    with Client(cluster, set_as_default=False) as client:
        client.wait_for_workers(3, timeout=60)
        yield client


def lazy(array):
    return da.from_array(array, (SIZES, *array.shape[1:]))


def placed(client, table, homes):
    """``table`` with each partition on the worker that ``homes`` gives the number of."""
    workers, cuts = sorted(client.nthreads()), itertools.pairwise(np.cumsum([0, *SIZES]))
    parts = [table[start:end].copy() for start, end in cuts]
    futures = [
        client.scatter([part], workers=[workers[home]], hash=False)[0]
        for part, home in zip(parts, homes, strict=True)
    ]
    if isinstance(table, pd.DataFrame):
        return dd.from_delayed(futures, meta=table[:0], verify_meta=False)
    name = futures[0].key + "-rows"
    graph = {(name, index, 0): future for index, future in enumerate(futures)}
    return da.Array(graph, name, (SIZES, table.shape[1:]), table.dtype)


def assert_same(estimator, expected):
    assert estimator.model_.to_bytes() == expected.model_.to_bytes()


def assert_as_in_one_process(client, estimator, **arguments):
    collections = {name: lazy(array) for name, array in arguments.items()}
    assert_same(fit(clone(estimator), client=client, **collections), estimator.fit(**arguments))


def assert_idle_and_usable(client):
    def count_running(dask_worker):
        return len(dask_worker.state.all_running_tasks)

    while any(client.run(count_running).values()):
        time.sleep(0.02)
    assert_as_in_one_process(client, GBDTRegressor(**SMALL), X=X, y=y)


def at_round(n_rounds, rank, action):
    class Acting(Callback):  # local, so that it is pickled by value
        def on_round(self, training):
            if (training.n_rounds, training.reducer.rank) == (n_rounds, rank):
                action()

    return Acting()


@pytest.mark.parametrize(
    "homes", [(0, 0, 0, 0, 0, 0), (1, 1, 1, 0, 0, 0), (0, 0, 1, 1, 2, 2), (0, 1, 2, 1, 0, 2)]
)
def test_any_placement_gives_one_model_and_moves_no_rows(client, homes):
    estimator = GBDTRegressor(**SMALL | {"early_stopping": True}, subsample=0.5, max_features=0.5)
    rows = client.persist(placed(client, X, homes))
    with client.as_current():
        wait(rows)
    before = client.who_has(futures_of(rows))
    assert_same(fit(clone(estimator), rows, y, client), estimator.fit(X, y))
    assert client.who_has(futures_of(rows)) == before


@pytest.mark.parametrize(
    ("estimator", "arguments"),
    [
        (GBDTRegressor(loss="quantile", quantile=[0.2, 0.8]), {"y": np.sort(y), "sample_weight": WEIGHTS}),
        (GBDTRegressor(loss="poisson"), {"y": np.floor(abs(y)), "exposure": WEIGHTS + 1, "offset": X[:, 3]}),
        (GBDTRegressor(), {"y": np.column_stack([y, y**2])}),
        (GBDTRegressor(loss=lambda y, raw: (raw - y, np.ones_like(y))), {"y": y}),
        (GBDTRanker(), {"y": np.digitize(y, [0, 1]), "groups": np.arange(N_ROWS) // 7}),
        (GBDTSurvival(), {"y": np.exp(y), "event": WEIGHTS > 0.3}),
    ],
)
def test_losses_and_what_goes_with_the_rows(client, estimator, arguments):
    assert_as_in_one_process(client, estimator.set_params(**SMALL | {"max_iter": 2}), X=X, **arguments)


def test_a_default_fit_on_a_frame_with_classes_and_categories_that_one_worker_has(client):
    frame = pd.DataFrame(
        {"x": X[:, 0], "few": np.arange(N_ROWS) // 130, "many": RANDOM.integers(40, size=N_ROWS)}
    )
    frame = frame.astype({"few": str, "many": "category"}).assign(weight=WEIGHTS + 1)
    frame["label"] = np.where(np.arange(N_ROWS) > 590, "rare", np.where(y > 0, "yes", "no"))
    estimator = GBDTClassifier(max_iter=2, max_leaf_nodes=4, validation_fraction=0.2, class_weight="balanced")
    fitted = fit(
        clone(estimator), placed(client, frame, (0, 1, 2, 2, 0, 0)), "label", client, sample_weight="weight"
    )
    assert_same(fitted, estimator.fit(frame[["x", "few", "many"]], frame["label"], frame["weight"]))
    assert list(fitted.classes_) == ["no", "rare", "yes"]


def test_partitions_with_their_own_categories_and_a_target_that_shares_a_shuffle(client):
    frame = pd.DataFrame({"code": np.arange(N_ROWS) % 9, "x": X[:, 0], "y": y})
    rows = dd.from_pandas(frame, npartitions=5).shuffle("code").astype({"code": "category"})
    estimator = GBDTRegressor(**SMALL)
    fitted = fit(clone(estimator), rows[["code", "x"]], rows["y"], client)
    estimator.fit(frame[["code", "x"]].astype({"code": "category"}), y)
    assert list(fitted.is_categorical_) == [True, False]
    np.testing.assert_allclose(fitted.predict(frame), estimator.predict(frame))


def test_files_are_read_once_and_on_the_worker_that_uses_them(client, tmp_path):
    frame = pd.DataFrame(X, columns=list("abcd")).assign(y=y, **{f"unused{n}": 0 for n in range(10)})
    dd.from_pandas(frame, npartitions=12).to_parquet(tmp_path, compute_kwargs={"scheduler": "sync"})
    rows, estimator = dd.read_parquet(tmp_path), GBDTRegressor(**SMALL)
    assert_same(
        fit(clone(estimator), rows[list("abcd")], rows["y"], client), estimator.fit(frame[list("abcd")], y)
    )
    with place(client, {"X": rows[list("abcd")], "y": rows["y"]}, "", move_rows=False) as (futures, runs):
        client.gather(futures)
        holders = client.who_has(futures["X"])
        assert len(runs) == 3
        assert all(worker in holders[futures["X"][n].key] for worker, partitions in runs for n in partitions)


def test_validation_rows_in_another_order_of_workers_stop_the_fit(client):
    estimator = GBDTRegressor(max_leaf_nodes=4, learning_rate=1, early_stopping=True, n_iter_no_change=2)
    rows, held = placed(client, X, (0, 0, 0, 1, 1, 1)), placed(client, X[::-1], (2, 1, 1, 0, 0, 1))
    fitted = fit(clone(estimator), rows, y, client, X_val=held, y_val=lazy(y))
    assert_same(fitted, estimator.fit(X, y, X_val=X[::-1], y_val=y))
    assert fitted.n_iter_ < 10


def test_sparse_blocks_and_blocks_of_columns(client):
    estimator, dense = GBDTRegressor(**SMALL), X * (X > 0)
    estimator.fit(dense, y)
    sparse = lazy(dense).map_blocks(scipy.sparse.csr_matrix)
    assert_same(fit(clone(estimator), sparse, da.from_array(y, 77), client), estimator)
    assert_same(fit(clone(estimator), da.from_array(dense, (250, 3)), y, client), estimator)


def test_many_runs_get_a_warning_unless_rows_may_move(client, monkeypatch):
    monkeypatch.setattr("fastgbdt.dask.fitting.MANY_SHARDS", 1)
    rows, estimator = placed(client, X, (0, 0, 1, 2, 0, 1)), GBDTRegressor(**SMALL)
    with pytest.warns(UserWarning, match="move_rows"):
        fit(estimator, rows, y, client)

    def note_shards(self, training):
        assert training.reducer.n_shards == 3

    counting = type("Counting", (Callback,), {"on_start": note_shards})()
    assert_same(fit(clone(estimator), rows, y, client, move_rows=True, callbacks=[counting]), estimator)


def test_progress_and_warnings_reach_the_client(client, capsys):
    estimator = GBDTRegressor(**SMALL | {"early_stopping": True}, verbose=1)
    for _ in range(2):
        with pytest.warns(UserWarning, match="No row can be held out") as caught:
            fit(estimator, lazy(X), y, client, groups=np.zeros(N_ROWS))
        assert len(caught) == 1
        assert "3/3" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"X": X}, TypeError, "X must be a Dask"),
        ({"y": y[1:]}, ValueError, "y has 599 rows"),
        ({"y": "price"}, ValueError, "no column named 'price'"),
        ({"y": None}, ValueError, "requires y"),
        ({"y": dd.from_pandas(pd.Series(y), npartitions=2)}, ValueError, "partitioned alike"),
        ({"weights": WEIGHTS}, TypeError, "'weights'"),
        ({"y_val": y}, ValueError, "X_val was not provided"),
        ({"callbacks": [Checkpoint("absent/model.gbdt")]}, FileNotFoundError, "absent"),
        ({"y": np.append(y[1:], np.nan)}, ValueError, r"(?s)NaN.*row 348.*partition 4"),
        ({"X": lazy(X).map_blocks(lambda _: 1 / 0, meta=X[:0])}, ZeroDivisionError, "zero"),
    ],
)
def test_bad_input_is_named(client, arguments, error, message):
    estimator = GBDTRegressor(**SMALL)
    with pytest.raises(error, match=message):
        fit(estimator, client=client, **{"X": lazy(X), "y": y} | arguments)
    assert not hasattr(estimator, "model_")


def test_a_target_in_another_order_or_cut_elsewhere_is_refused(client):
    rows, target = dd.from_pandas(pd.DataFrame(X), npartitions=2), pd.Series(y)
    backwards = dd.from_pandas(target[::-1], npartitions=2, sort=False)
    with pytest.raises(ValueError, match="another index"):
        fit(GBDTRegressor(**SMALL), rows, backwards, client)
    with pytest.raises(ValueError, match="partitioned alike"):
        fit(GBDTRegressor(**SMALL), rows, dd.from_pandas(target, chunksize=400), client)
    assert fit(GBDTRegressor(**SMALL), rows, backwards.values, client).n_iter_


@pytest.mark.filterwarnings("ignore:Computing mixed collections")
@pytest.mark.parametrize("in_frames", [("X", "sample_weight"), ("y", "offset")])
def test_arrays_and_frames_in_turn_keep_their_roles(client, in_frames):
    arguments = {"X": X, "y": y, "sample_weight": np.exp(y / 9), "offset": np.cos(y)}
    collections = {name: lazy(array) for name, array in arguments.items()}
    collections |= {name: dd.from_dask_array(collections[name]) for name in in_frames}
    estimator = GBDTRegressor(**SMALL)
    assert_same(fit(clone(estimator), client=client, **collections), estimator.fit(**arguments))


def test_without_dask_the_error_says_what_to_install():
    code = "import sys; sys.modules['distributed'] = None; import fastgbdt.dask"
    assert (
        'pip install ".[dask]"'
        in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    )


def test_workers_with_another_version_are_refused(client, monkeypatch):
    monkeypatch.setattr("fastgbdt.dask.fitting.__version__", "0.0")
    with pytest.raises(RuntimeError, match=r"client has fastgbdt 0\.0,"):
        fit(GBDTRegressor(**SMALL), lazy(X), y, client)


def test_two_fits_at_once(client):
    estimators = [GBDTRegressor(**SMALL | {"max_iter": 10}, learning_rate=rate) for rate in (0.1, 0.5)]
    with ThreadPoolExecutor() as pool:
        fitted = list(pool.map(lambda estimator: fit(clone(estimator), lazy(X), y, client), estimators))
    for one, estimator in zip(fitted, estimators, strict=True):
        assert_same(one, estimator.fit(X, y))


def test_an_error_on_one_worker_is_the_one_raised(client):
    with pytest.raises(ZeroDivisionError):
        fit(GBDTRegressor(**FOR_EVER), lazy(X), y, client, callbacks=[at_round(2, 1, lambda: 1 / 0)])
    assert_idle_and_usable(client)


def test_an_interrupt_stops_the_workers(client, tmp_path):
    def interrupt():
        while not (has_ended.wait(0.02) or checkpoint.load()):
            pass
        if not has_ended.is_set():
            _thread.interrupt_main()

    checkpoint, has_ended = Checkpoint(tmp_path / "model.gbdt", every=2), threading.Event()
    with ThreadPoolExecutor() as pool, contextlib.ExitStack() as stack:
        stack.callback(has_ended.set)
        pool.submit(interrupt)
        with pytest.raises(KeyboardInterrupt):
            fit(GBDTRegressor(**FOR_EVER), lazy(X), y, client, callbacks=[checkpoint])
    assert_idle_and_usable(client)


def test_a_killed_worker_leaves_an_error_and_a_checkpoint_to_resume(client, tmp_path):
    estimator, checkpoint = GBDTRegressor(**SMALL | {"max_iter": 8}), Checkpoint(tmp_path / "model", every=2)
    death = at_round(5, 0, lambda: os._exit(1))
    with pytest.raises(WorkerLostError) as kept_traceback:
        fit(estimator, lazy(X), y, client, callbacks=[checkpoint, death], init_model=checkpoint)
    assert checkpoint.load().forest.n_rounds == 4
    fit(estimator, lazy(X), y, client, callbacks=[checkpoint], init_model=checkpoint)
    assert_same(estimator, clone(estimator).fit(X, y))
    assert "tls://127.0.0.1" in str(kept_traceback.value)


def test_workers_that_are_threads(monkeypatch):
    monkeypatch.setattr("distributed.comm.inproc.get_ip", lambda: "127.0.0.1")  # not a look at the network
    with Client(processes=False, n_workers=2, threads_per_worker=1, **NO_DASHBOARD):
        assert_as_in_one_process(None, GBDTRegressor(**SMALL), X=X, y=y)
