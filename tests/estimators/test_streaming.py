"""Files give the model and the answers that the same rows give in memory."""

import contextlib
import errno
import functools
import gc
import os
import sys
import tempfile
import tracemalloc

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.dataset
import pyarrow.parquet as pq
import pytest

from fastgbdt import GBDTClassifier, GBDTRanker, GBDTRegressor, GBDTSurvival
from fastgbdt.bins import edges, sources
from fastgbdt.callbacks import Callback, Checkpoint
from fastgbdt.data import inference, stored
from fastgbdt.data.files import Files, open_files, opened
from fastgbdt.estimators.inputs import Inputs
from fastgbdt.parallel.reducer import run_shards

N_ROWS = 3000
PLAIN = {"early_stopping": False, "max_iter": 5}
OTHERS = ["y", "label", "count", "weight", "exposure", "group", "event"]


@pytest.fixture(autouse=True)
def small_sizes(monkeypatch):
    """Make these tables as awkward as large ones: many batches, a sample, and everything on disk."""
    monkeypatch.setattr(opened, "_BATCH_CELLS", 2**12)
    monkeypatch.setattr(edges, "SAMPLE_ROWS", 700)
    monkeypatch.setattr(sources.StreamedSource, "sampled_values", 3000)
    monkeypatch.setattr(stored, "ALWAYS_FITS", 1000)
    monkeypatch.setattr(inference, "ALWAYS_FITS", 1000)


def make_table(n_rows=N_ROWS, seed=0):
    random = np.random.default_rng(seed)
    x, shop, level = (
        random.normal(size=n_rows),
        random.integers(0, 300, n_rows),
        random.integers(0, 4, n_rows),
    )
    y = x + np.sin(shop) + level + 0.3 * random.normal(size=n_rows)
    is_early = np.arange(n_rows) < n_rows // 2
    rare = np.zeros(n_rows, np.int8)
    rare[random.integers(0, n_rows, 4)] = [1, 2, 3, 4]
    columns = {
        "x": x.astype(np.float32),
        "shop": pa.array([f"shop {number}" for number in shop], mask=random.random(n_rows) < 0.05),
        "level": pa.array(level, mask=random.random(n_rows) < 0.01),
        "late": pa.array(y + random.normal(size=n_rows), mask=is_early),
        "colour": np.where(is_early, "red", random.choice(["blue", "green"], n_rows)),
        "rare": rare,
        "flag": pa.array(y + random.normal(size=n_rows) > 1, mask=~is_early),
        "large": pa.array(2**60 + level, mask=random.random(n_rows) < 0.001),
        "when": np.datetime64("2020-01-01", "us") + (y * 1e5).astype("m8[s]"),
        "empty": pa.nulls(n_rows, pa.float64()),
        "y": y,
        "label": np.array(["a", "b", "c"])[np.digitize(y, [1, 2])],
        "count": np.abs(y).round(),
        "weight": random.integers(0, 3, n_rows) * 0.7,
        "exposure": random.uniform(0.5, 2, n_rows),
        "group": random.integers(0, 150, n_rows),
        "event": random.random(n_rows) < 0.7,
    }
    return pa.table(columns)


TABLE, NEW = make_table(), make_table(900, seed=1)


def features(table):
    return table.drop_columns(OTHERS)


def write(folder, table, names, cuts=(0, 1, 1, 1100)):
    """A folder with the features and the columns ``names``, in uneven parts, one of them empty."""
    folder.mkdir()
    table = table.drop_columns([name for name in OTHERS if name not in names])
    for number, (start, stop) in enumerate(zip(cuts, [*cuts[1:], len(table)], strict=True)):
        pq.write_table(table[start:stop], folder / f"part-{number}.parquet", row_group_size=777)
    return folder


def values(table, names, suffix=""):
    return {
        key + suffix: table.select(name) if type(name) is list else table[name] for key, name in names.items()
    }


def used(names):
    return np.hstack(list(names.values())).tolist()


def same(first, second):
    return first.model_.to_bytes() == second.model_.to_bytes()


def accuracy(estimator, X, y):
    return np.mean(estimator.predict(X) == y) + 1e-3 * np.mean(X["x"].to_numpy())


CASES = {
    "plain": (GBDTRegressor, PLAIN, {"y": "y"}),
    "targets": (GBDTRegressor, PLAIN | {"max_bins": 300}, {"y": ["y", "count"]}),
    "marked": (GBDTRegressor, PLAIN | {"categorical_features": ["level", "large"]}, {"y": "y"}),
    "holdout": (GBDTClassifier, PLAIN | {"early_stopping": True}, {"y": "label", "sample_weight": "weight"}),
    "scorer": (GBDTClassifier, PLAIN | {"early_stopping": True, "scoring": accuracy}, {"y": "label"}),
    "rates": (
        GBDTRegressor, PLAIN | {"loss": "poisson"}, {"y": "count", "exposure": "exposure", "offset": "weight"}
    ),
    "ranking": (GBDTRanker, PLAIN | {"early_stopping": True}, {"y": "count", "groups": "group"}),
    "survival": (GBDTSurvival, PLAIN, {"y": "exposure", "event": "event"}),
    "default": (GBDTRegressor, {"max_iter": 8}, {"y": "y", "sample_weight": "weight"}),
}  # fmt: skip


@pytest.mark.parametrize("case", CASES)
def test_a_folder_gives_the_model_of_its_rows(tmp_path, case):
    kind, parameters, names = CASES[case]
    path = write(tmp_path / "rows", TABLE, used(names))
    streamed = kind(**parameters, memory_limit=0).fit(path, **names)
    assert same(streamed, kind(**parameters).fit(features(TABLE), **values(TABLE, names)))
    names = {key: name for key, name in names.items() if case != "holdout" or key == "y"}
    assert streamed.score(path, **names) == streamed.score(features(TABLE), **values(TABLE, names))


def test_intervals_use_only_the_columns_of_training(tmp_path):
    X, X_val = (rows.select(["x", "late"]) for rows in (TABLE, NEW))
    matrix = np.column_stack(X_val.columns)
    path = write(tmp_path / "new", NEW, OTHERS, (0, 500))
    expected, *others = (
        GBDTRegressor(max_iter=3, early_stopping=True).fit(X, TABLE["y"], X_val=rows, y_val=NEW["y"])
        for rows in (X_val, NEW.select(["y", "late", "x"]), matrix, path)
    )
    assert expected.predict_interval(X_val).shape == (len(NEW), 2)
    assert all(same(other, expected) for other in others)


def test_pairs_and_calendar_parts_come_from_files(tmp_path):
    size = np.digitize(TABLE["x"], [-1, 1]).astype(str)
    table = TABLE.select(["when", "level", "x", "y"]).append_column("size", pa.array(size))
    pq.write_table(table, path := tmp_path / "rows.parquet")
    derived = {"max_category_set": 2, "max_category_pairs": 1, "calendar_features": True}
    streamed, expected = (
        GBDTRegressor(max_iter=3, early_stopping=True, categorical_features=["level"], **derived)
        for _ in "ab"
    )
    schema = streamed.fit(path, "y", X_val=path, y_val="y").model_.schema
    assert schema.pairs
    assert any(feature.calendar for feature in schema.features)
    assert same(streamed, expected.fit(table.drop_columns("y"), table["y"], X_val=table, y_val=table["y"]))


@pytest.mark.parametrize("early_stopping", [True, "auto"])
def test_validation_rows_come_from_files_or_from_memory(tmp_path, early_stopping):
    names = {"y": "label", "sample_weight": "weight"}
    path, new_path = (write(tmp_path / str(len(rows)), rows, used(names), (0, 500)) for rows in (TABLE, NEW))
    on_disk = {"X": path, **names}, {"X_val": new_path, "y_val": "label", "sample_weight_val": "weight"}
    held = (
        {"X": features(TABLE), **values(TABLE, names)},
        {"X_val": features(NEW), **values(NEW, names, "_val")},
    )
    expected, *others = (
        GBDTClassifier(max_iter=4, early_stopping=early_stopping).fit(**training[0], **validation[1])
        for training in (held, on_disk)
        for validation in (held, on_disk)
    )
    assert all(same(other, expected) for other in others)


@pytest.mark.parametrize("early_stopping", [False, True])
def test_a_continued_fit_equals_an_unbroken_one(tmp_path, early_stopping):
    path = write(tmp_path / "rows", TABLE, ["y", "weight"])
    new_path = write(tmp_path / "new", NEW, ["y"], (0, 500))
    streamed, expected = (
        GBDTRegressor(max_iter=3, early_stopping=early_stopping, warm_start=True) for _ in "ab"
    )
    streamed.fit(path, "y", offset="weight").set_params(max_iter=6).fit(path, "y", offset="weight")
    expected.set_params(max_iter=6).fit(features(TABLE), TABLE["y"], offset=TABLE["weight"])
    assert np.array_equal(streamed.predict(NEW), expected.predict(NEW))
    streamed.set_params(max_iter=9).fit(new_path, "y")
    expected.set_params(max_iter=9).fit(features(NEW), NEW["y"])
    assert np.array_equal(streamed.predict(NEW), expected.predict(NEW))


def test_a_checkpoint_resumes_under_another_limit(tmp_path):
    path, checkpoint = write(tmp_path / "rows", TABLE, ["y"]), Checkpoint(tmp_path / "fit.gbdt")
    GBDTRegressor(**PLAIN | {"max_iter": 2}).fit(path, "y", callbacks=[checkpoint])
    resumed = GBDTRegressor(**PLAIN, memory_limit=0).fit(path, "y", init_model=checkpoint)
    assert np.array_equal(resumed.predict(NEW), GBDTRegressor(**PLAIN).fit(path, "y").predict(NEW))


def test_a_dataset_a_csv_file_and_values_beside_a_path(tmp_path):
    path = write(tmp_path / "rows", TABLE, ["y"])
    expected = GBDTRegressor(**PLAIN).fit(features(TABLE), TABLE["y"])
    assert same(GBDTRegressor(**PLAIN).fit(pyarrow.dataset.dataset(path), "y"), expected)
    assert same(
        GBDTRegressor(**PLAIN).fit(write(tmp_path / "bare", TABLE, []), TABLE["y"].to_numpy()), expected
    )
    pyarrow.csv.write_csv(pq.read_table(path), text := str(tmp_path / "rows.csv"))
    parsed = open_files(text).read()
    from_text = GBDTRegressor(**PLAIN).fit(text, "y")
    assert same(from_text, GBDTRegressor(**PLAIN).fit(parsed.drop_columns("y"), parsed["y"]))
    assert np.array_equal(from_text.predict(text), from_text.predict(parsed))


def test_later_csv_files_are_read_with_the_types_of_training(tmp_path):
    (first := tmp_path / "first.csv").write_text("code,y\n" + "007,1\n7,2\nx,other\n" * 30)
    (later := tmp_path / "later.csv").write_text("code,y\n007,1\n7,2\n")
    model = GBDTClassifier(max_iter=20, early_stopping=True).fit(first, "y", X_val=later, y_val="y")
    assert model.predict(later).tolist() == ["1", "2"]
    assert model.score(later, "y") == 1
    later.write_text("code,y\n,\n7,\n")
    assert len(model.predict(later)) == 2


def test_every_answer_streams(tmp_path):
    path = write(tmp_path / "rows", NEW, OTHERS, (0, 1, 1, 500))
    classifier = GBDTClassifier(**PLAIN).fit(features(TABLE), TABLE["label"])
    for name in (
        "predict",
        "predict_proba",
        "decision_function",
        "apply",
        "shap_values",
        "shap_interaction_values",
    ):
        answer = getattr(classifier, name)
        assert np.array_equal(answer(path), answer(NEW)), name
        pq.write_table(NEW[:0], tmp_path / "none.parquet")
        assert answer(tmp_path / "none.parquet").shape == (0, *answer(NEW).shape[1:])
    assert np.array_equal(*(classifier.partial_dependence(X, "x").average for X in (path, NEW)))
    assert np.array_equal(*(list(classifier.staged_predict_proba(X)) for X in (path, NEW)))
    rates = GBDTRegressor(loss="poisson", max_iter=5, early_stopping=True).fit(
        features(TABLE), TABLE["count"]
    )
    expected = rates.predict_interval(NEW, exposure=NEW["exposure"], offset=NEW["weight"])
    assert np.array_equal(
        rates.predict_interval(path, exposure="exposure", offset=NEW["weight"].to_numpy()), expected
    )


def test_a_named_column_may_be_a_feature_too(tmp_path):
    table = TABLE.select(["x", "exposure", "count"])
    pq.write_table(table, path := tmp_path / "rows.parquet")
    X, y, exposure = table.drop_columns("count"), table["count"], table["exposure"]
    model = GBDTRegressor(loss="poisson", **PLAIN).fit(X, y, exposure=exposure)
    assert np.array_equal(model.predict(path, exposure="exposure"), model.predict(X, exposure=exposure))
    assert model.score(path, "count", exposure="exposure") == model.score(X, y, exposure=exposure)


def test_shards_may_be_on_disk_or_in_memory(tmp_path):
    path, model = write(tmp_path / "rows", TABLE[:1400], ["y"]), GBDTRegressor(**PLAIN)
    shards = [Inputs(path, "y"), Inputs(features(TABLE[1400:]), TABLE["y"][1400:])]
    jobs = [functools.partial(model._fit, inputs, Inputs(None, None), None, None) for inputs in shards]
    expected = GBDTRegressor(**PLAIN).fit(features(TABLE), TABLE["y"]).model_.to_bytes()
    assert all(outcome.model.to_bytes() == expected for outcome in run_shards(jobs))


def test_a_model_without_names_takes_columns_by_position(tmp_path):
    table = TABLE.select(["y", "x", "late"])
    pq.write_table(table, path := tmp_path / "rows.parquet")
    X = np.column_stack([table["x"], table["late"]])
    model = GBDTRegressor(**PLAIN).fit(X, table["y"])
    assert model.score(path, "y") == model.score(X, table["y"])
    with pytest.raises(ValueError, match="3 features"):
        model.predict(path)


@pytest.mark.parametrize(("parameters", "most_passes"), [(PLAIN, 2), ({"max_iter": 5}, 1)])
def test_passes_are_few(tmp_path, monkeypatch, parameters, most_passes):
    path, n_read, batches = write(tmp_path / "rows", TABLE, ["y"]), [], Files.batches

    def counting(*arguments):
        for batch in batches(*arguments):
            n_read.append(len(batch) * ("x" in batch.schema.names))
            yield batch

    monkeypatch.setattr(Files, "batches", counting)
    GBDTRegressor(**parameters).fit(path, "y")
    assert sum(n_read) // N_ROWS == most_passes


def test_memory_does_not_grow_with_the_columns(tmp_path, monkeypatch):
    monkeypatch.setattr(opened, "_BATCH_CELLS", 2**16)

    def peak(n_columns):
        X = np.random.default_rng(0).normal(size=(n_columns, 100_000)).astype(np.float32)
        path = tmp_path / f"{n_columns}.parquet"
        pq.write_table(pa.table({f"x{i}": x for i, x in enumerate(X)}), path, use_dictionary=False)
        tracemalloc.start()
        GBDTRegressor(max_iter=1, max_leaf_nodes=2, max_bins=7, early_stopping=False, memory_limit=0).fit(
            path, "x0"
        )
        try:
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(33) - peak(3) < 1_000_000  # one copy of the bins is 3,000,000


def test_mistakes_are_named(tmp_path):
    path, model = write(tmp_path / "rows", TABLE, ["y", "label"]), GBDTRegressor(**PLAIN)
    with pytest.raises(ValueError, match=r"no column 'lable'.*Did you mean 'label'"):
        model.fit(path, ["y", "lable"])
    with pytest.raises(ValueError, match=r"y contains NaN.*first in row 0"):
        model.fit(path, "late")
    with pytest.raises(ValueError, match="X has 3000 rows, and y has 2"):
        model.fit(path, [1, 2])
    with pytest.raises(ValueError, match="pass the values of 'y'"):
        model.fit(TABLE, "y")
    with pytest.raises(FileNotFoundError, match="absent"):
        model.fit(tmp_path / "absent.parquet", "y")
    pq.write_table(TABLE[:0], tmp_path / "none.parquet")
    with pytest.raises(ValueError, match="no rows"):
        model.fit(tmp_path / "none.parquet", "y")
    pq.write_table(TABLE.select(["y"]), tmp_path / "alone.parquet")
    with pytest.raises(ValueError, match="0 feature"):
        model.fit(tmp_path / "alone.parquet", "y")
    with pytest.raises(ValueError, match="lacks the columns"):
        model.fit(path, "y").predict(tmp_path / "alone.parquet")


@pytest.mark.parametrize("parameters", [PLAIN, {"max_iter": 5}])
def test_a_damaged_part_is_named(tmp_path, parameters):
    part = write(tmp_path / "rows", TABLE, ["y"]) / "part-3.parquet"
    part.write_bytes(part.read_bytes()[:100] + bytes(9000) + part.read_bytes()[9100:])
    with pytest.raises(ValueError, match=r"part-3\.parquet"):
        GBDTRegressor(**parameters).fit(part.parent, "y")


@pytest.mark.parametrize("n_rows", [10, 2500])
@pytest.mark.parametrize("opener", [str, pyarrow.dataset.dataset])
def test_a_part_that_changes_between_passes_is_named(tmp_path, monkeypatch, n_rows, opener):
    path, fill = write(tmp_path / "rows", TABLE, ["y"]), sources.StreamedSource.fill

    def replacing(*arguments):
        pq.write_table(TABLE.drop_columns(OTHERS[1:])[:n_rows], path / "part-3.parquet")
        fill(*arguments)

    monkeypatch.setattr(sources.StreamedSource, "fill", replacing)
    with pytest.raises(ValueError, match=r"part-3\.parquet.*changed"):
        GBDTRegressor(**PLAIN).fit(opener(path), "y")


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_a_full_disk_is_named(tmp_path, monkeypatch):
    path = write(tmp_path / "rows", TABLE, ["y"])
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda **_: open("/dev/full", "w+b"))  # noqa: SIM115
    with pytest.raises(OSError, match=r"temporary file in .*TMPDIR") as caught:
        GBDTRegressor().fit(path, "y")
    assert caught.value.errno == errno.ENOSPC


@pytest.mark.skipif(sys.platform != "linux", reason="counts files in /proc")
@pytest.mark.parametrize("ending", [None, KeyboardInterrupt, RuntimeError])
def test_temporary_files_close_when_the_fit_ends(tmp_path, ending):
    def n_open():
        return sum(name.endswith("(deleted)") for name in links())

    def links():
        names = [f"/proc/self/fd/{name}" for name in os.listdir("/proc/self/fd")]
        return [os.readlink(name) for name in names if os.path.exists(name)]

    class Ending(Callback):
        def on_round(self, training):
            assert n_open() > before
            if ending:
                raise ending

    gc.collect()
    path, before = write(tmp_path / "rows", TABLE, ["y"]), n_open()
    model = GBDTRegressor(max_iter=3, memory_limit=0)
    with contextlib.suppress(ending or ()):
        model.fit(path, "y", callbacks=[Ending()])
    assert n_open() <= before
