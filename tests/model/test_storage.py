import contextlib
import copy
import json
import os
import pickle
import struct
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from forests import random_forest, random_schema
from numpy.testing import assert_allclose, assert_array_equal

from fastgbdt import Model, load
from fastgbdt.data.schema import Column, Feature, Pair, Schema
from fastgbdt.data.table import Table
from fastgbdt.trees import file

ROWS = {
    "âge": [0.5, None, -1.0] * 2,
    "plan": ["a", "\0", None, "\ud800", "new", "a"],
    7: [5, 2**63, 1] * 2,
    "when": np.arange(6).astype("M8[us]"),
}


def rich_model():
    columns = (
        Column("âge"),
        Column("plan", "category", np.array(["a", "\0", "\ud800"], object)),
        Column(7, "category", np.array([5, 2**63], np.uint64)),
        Column("when", "timestamp"),
    )
    lookup = np.array([0.1, -1, np.nan, 2])
    derived = Feature(1, 0, lookup), Feature(3, calendar="hour"), Feature(4, 0, lookup)
    features = (Feature(0), Feature(1, 3), Feature(2, 2), Feature(3), *derived)
    schema = Schema(columns, features, pairs=(Pair(1, 2, np.array([0, 4, 11])),))
    return Model(
        schema,
        random_forest(schema, n_rounds=2, n_leaves=4, n_outputs=3),
        "log_loss",
        "softmax",
        classes=np.array(["x", "y", "z"]),
        loss_parameters={"n_classes": 3},
        parameters={"tol": float("inf")},
        extras={"state": np.array([[np.nan, 1]]), "empty": np.zeros((0, 2), np.int8), "one": np.array(True)},
    )


def sealed(data):
    """The bytes with their length and checksum put right."""
    body = struct.pack("<Q", len(data)) + bytes(data[24:])
    return bytes(data[:12]) + struct.pack("<I", zlib.crc32(body)) + body


def test_every_way_of_copying_keeps_every_part(tmp_path):
    model = rich_model()
    model.save(tmp_path / "model.gbdt")
    data = (tmp_path / "model.gbdt").read_bytes()
    assert data in pickle.dumps(model)
    for other in (load(tmp_path / "model.gbdt"), pickle.loads(pickle.dumps(model)), copy.deepcopy(model)):
        assert other.to_bytes() == data
        assert_array_equal(other.predict_proba(ROWS), model.predict_proba(ROWS))
        assert (other.parameters, other.loss_parameters) == (model.parameters, model.loss_parameters)
        assert repr(other.schema) == repr(model.schema)
        for name, array in model.extras.items():
            assert_array_equal(other.extras[name], array, strict=True)


@pytest.mark.parametrize("dtype", ["?", "i1", "u8", "f4", "U", "S", "O", "M8[us]", "m8[D]"])
def test_classes_keep_their_type(dtype):
    classes, schema = np.array([0, 1]).astype(dtype), random_schema()
    model = Model(schema, random_forest(schema), "log_loss", "logit", classes=classes)
    assert_array_equal(Model.from_bytes(model.to_bytes()).classes, classes, strict=True)


def test_parameters_become_data_and_names():
    parameters = {
        "loss": np.mean,
        "scoring": object(),
        "seed": np.int64(3),
        "cst": {0: [{2, 1}, np.arange(2)]},
    }
    stored = Model.from_bytes(replace(rich_model(), parameters=parameters).to_bytes()).parameters
    assert stored == {"loss": "mean", "scoring": "object", "seed": 3, "cst": {"0": [[1, 2], [0, 1]]}}


def test_objects_are_not_saved():
    with pytest.raises(TypeError, match="extras/x"):
        replace(rich_model(), extras={"x": np.array([print])}).to_bytes()


def test_unknown_sections_and_keys_are_ignored():
    description, arrays = file.unpack(data := rich_model().to_bytes())
    later = file.pack(description | {"later": 1}, {**arrays, "later": np.zeros(3)})
    assert Model.from_bytes(later).to_bytes() == data


def test_truncated_altered_newer_and_foreign_files():
    data = rich_model().to_bytes()
    for length in range(len(data)):
        with pytest.raises(ValueError, match="truncated"):
            Model.from_bytes(data[:length])
    for position in range(12, len(data)):
        with pytest.raises(ValueError, match=r"damaged|truncated"):
            Model.from_bytes(data[:position] + bytes([data[position] ^ 4]) + data[position + 1 :])
    with pytest.raises(ValueError, match=r"format 3.*newer"):
        Model.from_bytes(data[:8] + b"\3" + data[9:])
    with pytest.raises(ValueError, match="not a fastgbdt model"):
        Model.from_bytes(pickle.dumps(data))


def loads_and_works(data):
    """A file with a right checksum either is refused with a ValueError, or gives a model that works."""
    try:
        model = Model.from_bytes(data)
    except ValueError:
        return False
    n_features = len(model.schema.features)
    X = np.random.default_rng(0).choice([-1, 0, 1, 2, 1e9, np.nan], (70, n_features))
    table, scores = Table(X, *X.shape), np.empty((2, model.forest.n_outputs, len(X)))
    model._predictor._walker.run(table, scores[0], True, 1)
    model._predictor._sieve.run(table, scores[1], True, 1)
    assert_array_equal(*scores)
    with contextlib.suppress(ValueError, TypeError):  # the columns may have changed
        model.predict(ROWS)
        model.predict({name: values[0] for name, values in ROWS.items()})
        model.apply(ROWS)
    return True


def test_fuzzed_sections():
    data, rng = rich_model().to_bytes(), np.random.default_rng(0)
    start = 32 + struct.unpack_from("<Q", data, 24)[0]
    outcomes = []
    for _ in range(1500):
        words = np.frombuffer(data, "<i4").copy()
        places = rng.integers(start // 4, len(words), rng.integers(1, 4))
        words[places] = rng.choice(
            [-(2**31), -2, -1, 0, 1, 2, 3, 5, 7, 2**20, 0x7FF00000, 2**31 - 1], len(places)
        )
        outcomes.append(loads_and_works(sealed(words.tobytes())))
    assert 0.1 < np.mean(outcomes) < 0.9


def variants(value):
    """A JSON value with each of its parts in turn removed, or replaced by each of some awkward ones."""
    yield from (None, True, -1, 0, 1, 8, 2**70, 1.5, "", "category", "|O", "<i8", "json", [], [[]], {})
    if isinstance(value, dict):
        for key, item in value.items():
            yield {other: value[other] for other in value if other != key}
            yield from (value | {key: variant} for variant in variants(item))
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield value[:index] + value[index + 1 :]
            yield from ([*value[:index], variant, *value[index + 1 :]] for variant in variants(item))


def test_fuzzed_headers():
    data = rich_model().to_bytes()
    end = 32 + struct.unpack_from("<Q", data, 24)[0]
    headers = [json.dumps(variant).encode() for variant in variants(json.loads(data[32:end]))]
    outcomes = []
    for header in [*headers, b"[" * 100_000, b"\xff", b"9" * 10_000]:
        header += b" " * (-len(header) % 8)
        outcomes.append(
            loads_and_works(sealed(data[:24] + struct.pack("<Q", len(header)) + header + data[end:]))
        )
    assert 0 < np.mean(outcomes) < 0.5


def test_a_failed_save_leaves_the_old_file_and_nothing_else(tmp_path, monkeypatch):
    def fail(descriptor):
        raise OSError("The disk is full.")

    path = tmp_path / "model.gbdt"
    path.write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match="full"):
        rich_model().save(path)
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], b"old")
    with pytest.raises(ValueError, match="not a file"):
        rich_model().save(tmp_path)
    with pytest.raises(FileNotFoundError, match="no folder"):
        rich_model().save(tmp_path / "absent" / "model.gbdt")


@pytest.mark.skipif(os.name != "posix", reason="needs links and permissions")
def test_saving_keeps_links_and_permissions(tmp_path):
    path, link = tmp_path / "model.gbdt", tmp_path / "link"
    path.touch(0o600)
    link.symlink_to(path)
    rich_model().save(link)
    assert (link.is_symlink(), path.stat().st_mode & 0o777) == (True, 0o600)
    assert path.read_bytes() == rich_model().to_bytes()


@pytest.mark.skipif(not os.path.isdir("/dev/fd"), reason="needs a path for a pipe")
def test_loading_from_a_pipe():
    data = rich_model().to_bytes()
    reader, writer = os.pipe()
    with open(reader, "rb"):
        with open(writer, "wb") as pipe:
            pipe.write(data)
        assert load(f"/dev/fd/{reader}").to_bytes() == data


@pytest.mark.parametrize("dtype", ["<f8", ">i4", "?", "U3", "M8[s]"])
def test_arrays_of_any_layout_are_packed_in_row_order(dtype):
    array = np.arange(24).reshape(4, 6).astype(dtype)
    layouts = dict(
        zip("abcde", (array.T, array[::-1, ::2], array[:, 1], array[:0], array[1, 1, ...]), strict=True)
    )
    _, unpacked = file.unpack(file.pack({}, layouts))
    for name, layout in layouts.items():
        assert_array_equal(unpacked[name], layout.astype(layout.dtype.newbyteorder("<")), strict=True)


def test_a_kept_file_of_format_2_predicts_as_it_did():
    kept = json.loads(Path(__file__).with_name("format-2.json").read_text())
    model = load(Path(__file__).with_name("format-2.gbdt"))
    rows = [row | {"when": np.datetime64(row["when"], "s")} for row in kept["rows"]]
    assert (len(model.schema.pairs), sum(bool(each.calendar) for each in model.schema.features)) == (1, 4)
    assert_array_equal(model.predict(rows), kept["predict"])


def test_a_kept_file_of_format_1_predicts_as_it_did():
    """None of the kept files may ever be written again: they stand for the models that users have."""
    kept = json.loads(Path(__file__).with_name("format-1.json").read_text())
    model = load(Path(__file__).with_name("format-1.gbdt"))
    assert_array_equal(model.decision_function(kept["rows"]), kept["decision_function"])
    assert_allclose(model.predict_proba(kept["rows"]), kept["predict_proba"], rtol=1e-13)
    assert model.predict(kept["rows"]).tolist() == kept["predict"]


def test_a_kept_file_of_format_1_opens_whole():
    model = load(Path(__file__).with_name("format-1.gbdt"))
    columns, features = model.schema.columns, model.schema.features
    assert [column.name for column in columns] == ["x", "colour", "town", "size"]
    assert [column.kind for column in columns] == ["number", "category", "category", "category"]
    assert not any(column.all_missing for column in columns)
    assert columns[1].categories.tolist() == ["", "blue", "green", "grün", "red"]
    assert columns[2].categories.tolist() == sorted(f"t{number}" for number in range(260))
    assert_array_equal(columns[3].categories, np.array([0, 10, 20, 30], np.int64), strict=True)
    described = [(each.column, each.n_categories, each.lookup is not None) for each in features]
    assert described == [(0, 0, False), (1, 5, False), *[(2, 0, True)] * 4, (3, 4, False)]
    assert (model.loss_name, model.link_name, model.loss_parameters) == ("log_loss", "softmax", {})
    assert model.classes.tolist() == ["high", "low", "middle"]
    assert (model.forest.n_rounds, model.forest.trees_per_round, len(model.parameters)) == (3, 3, 28)
    some = {"learning_rate": 0.4, "max_depth": None, "categorical_features": ["colour", "town", "size"]}
    assert {name: model.parameters[name] for name in some} == some
    assert {name: array.tolist() for name, array in model.extras.items()} == {"wide_words": [False] * 3}
    # Gains and covers, which prediction never reads.
    assert_allclose(model.feature_importances_, [0.13200902, 0.21421358, 0.48094436, 0.17283304], atol=1e-8)
    assert_allclose(model.expected_value_, [0.04560365, -0.16380924, -0.10694647], atol=1e-8)
