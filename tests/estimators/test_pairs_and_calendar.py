"""Pairs of categories and calendar parts, through all that a model does."""

import dataclasses
import functools

import numpy as np
import pandas as pd
import pytest
from fitting import fingerprint
from numpy.testing import assert_allclose, assert_array_equal
from onnx_sessions import onnx_session
from sklearn.base import clone

from fastgbdt import GBDTClassifier, GBDTRegressor, Model
from fastgbdt.boosting.preparation import Dataset, prepare
from fastgbdt.boosting.settings import Settings
from fastgbdt.data.schema import Column, Feature, Schema
from fastgbdt.estimators.defaults import PLAIN
from fastgbdt.estimators.inputs import Inputs
from fastgbdt.explain.shapley import TreeShap
from fastgbdt.explain.structure import Rules
from fastgbdt.losses import SquaredError, Target
from fastgbdt.parallel.reducer import ALONE, run_shards

DERIVED = {"max_category_set": 16, "max_category_pairs": 9, "calendar_features": True}
QUICK = DERIVED | {"early_stopping": False, "max_iter": 8, "max_leaf_nodes": 8, "n_jobs": 1}


def draw(n_rows, seed, pair_effect=1.0):
    """Shops and items matter only together, and the day only by whether it is a weekend."""
    random, effects = np.random.default_rng(seed), np.random.default_rng(0).normal(size=(25, 20))
    shop, item = random.integers(25, size=n_rows), random.integers(20, size=n_rows)
    when = pd.to_datetime(random.integers(0, 10**8, n_rows), unit="s").as_unit("us")
    frame = pd.DataFrame(
        {
            "shop": [f"shop {code}" if code else None for code in shop],
            "price": random.normal(size=n_rows),
            "item": pd.Categorical(item * 10),
            "when": when.where(random.random(n_rows) > 0.05),
            "clerk": random.integers(30, size=n_rows).astype(str),
        }
    )
    signal = pair_effect * effects[shop, item] + frame["price"] + 2 * (frame["when"].dt.day_of_week > 4)
    return frame, signal.to_numpy() + 0.3 * random.normal(size=n_rows)


X, y = draw(3000, 1)
X_new, y_new = draw(500, 2)
X_new.loc[::7, "shop"] = "new"


@pytest.fixture(scope="module")
def model():
    return GBDTRegressor(**QUICK).fit(X, y).model_


def split_features(model, first_round=0):
    features = model.forest.nodes["feature"][model.forest.tree_starts[first_round] :]
    return [model.schema.features[index] for index in features[features >= 0]]


def test_the_default_fit_finds_both_and_reports_them():
    regressor = GBDTRegressor(max_iter=100).fit(X, y)
    assert [(pair.first, pair.second) for pair in regressor.model_.schema.pairs] == [(0, 2)]
    for off in ({"max_category_pairs": 0}, {"calendar_features": False}):
        worse = GBDTRegressor(max_iter=100, **off).fit(X, y)
        assert regressor.score(X_new, y_new) > worse.score(X_new, y_new) + 0.1
    again = GBDTRegressor(early_stopping=False, **{name: getattr(regressor, f"{name}_") for name in PLAIN})
    assert fingerprint(again.fit(X, y).model_) == fingerprint(regressor.model_)


def test_the_plain_setting_has_neither_and_keeps_format_1(model):
    plain = GBDTRegressor(early_stopping=False, max_iter=1, max_category_set=16).fit(X, y).model_
    assert not plain.schema.pairs
    assert not any(feature.calendar for feature in plain.schema.features)
    assert (plain.to_bytes()[8], model.to_bytes()[8]) == (1, 2)


def test_noise_and_effects_that_merely_add_get_no_pairs():
    noise = np.random.default_rng(0).normal(size=len(X))
    on_noise = GBDTRegressor().fit(X, noise)
    assert on_noise.predict(X_new).std() < 0.1
    assert not GBDTRegressor(**QUICK).fit(X, noise).model_.schema.pairs
    added = GBDTRegressor().fit(X, noise + np.sin(X["item"].astype(int)) + np.sin(X["clerk"].astype(int)))
    assert on_noise.max_category_pairs_ == added.max_category_pairs_ == 0


def test_a_column_is_not_paired_with_its_copy_and_the_limit_holds():
    frame = X[["item", "clerk", "shop"]].assign(copy=X["item"].astype(str))
    target = y + 3 * np.sin(X["item"].astype(int))
    for most, expected in [(1, 0), (3, 2), (99, 4)]:
        fitted = GBDTRegressor(**QUICK | {"max_category_pairs": most}).fit(frame, target)
        assert len(fitted.model_.schema.pairs) == expected


def test_a_pair_is_looked_up_by_both_values(model):
    index = max(i for i, feature in enumerate(model.schema.features) if model.schema.pair_of(feature))
    counts = X.groupby(["shop", "item"], dropna=False, observed=True).size()
    # An unseen shop is a missing one.
    keys = pd.MultiIndex.from_arrays([X_new["shop"].replace("new", None), X_new["item"]])
    assert_array_equal(model.reader.read(X_new).values[index], counts.reindex(keys, fill_value=0))


def test_files_dicts_and_onnx_predict_alike(model):
    expected = model.predict(X_new)
    assert_array_equal(Model.from_bytes(model.to_bytes()).predict(X_new), expected)
    rows = X_new.to_dict("records")
    assert all(model.reader.read_row(row) is not None for row in rows)
    assert_array_equal(np.concatenate([model.predict(row) for row in rows]), expected)
    inputs = {
        "shop": X_new["shop"].fillna("").to_numpy(object),
        "clerk": X_new["clerk"].to_numpy(object),
        "when": (X_new["when"] - pd.Timestamp(0)).dt.total_seconds().to_numpy() * 1e6,
        **{name: X_new[name].to_numpy(np.float64) for name in ("price", "item")},
    }
    deep = GBDTRegressor(**QUICK | {"max_leaf_nodes": 100, "max_features": 0.1}).fit(X, y).model_
    assert len({feature.calendar for feature in split_features(deep)}) == 5
    session = onnx_session(deep.to_onnx())
    assert_allclose(session.run(None, inputs)[0], deep.predict(X_new), atol=1e-12)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_shap_values_share_a_pair_equally(n_classes):
    model = GBDTClassifier(**QUICK).fit(X, np.digitize(y, [0, 1.5][: n_classes - 1])).model_
    values, interactions = model.shap_values(X_new), model.shap_interaction_values(X_new)
    assert_allclose(values.sum(axis=1) + model.expected_value_, model.decision_function(X_new), atol=1e-12)
    assert_allclose(interactions.sum(axis=2), values, atol=1e-12)
    assert_allclose(interactions, interactions.swapaxes(1, 2), atol=1e-12)
    apart = Schema((Column(),) * 6, tuple(Feature(each.column) for each in model.schema.features))
    players = TreeShap(model.forest, apart).values(model.reader.read(X_new), 1)
    players[:, [0, 2]] += players[:, [5]] / 2
    assert_allclose(values, players[:, :5].reshape(values.shape), atol=1e-12)


def test_importances_and_rules_speak_of_the_users_columns(model):
    table = pd.DataFrame(model.trees_table()).dropna(subset="column")
    gains = table.groupby("column")["gain"].sum() / table["gain"].sum()
    assert model.feature_importances_[0] == pytest.approx(gains.get("shop", 0) + gains["(shop, item)"] / 2)
    assert model.split_counts_.tolist() == [table["column"].str.contains(name).sum() for name in X]
    weekend = table.index[table["column"] == "weekday of when"][0]
    assert Rules(model.forest, model.schema).condition(weekend)[0] == "weekday of when ≤ 4.5"
    node = table.index[table["column"] == "(shop, item)"][0]
    split = model.forest.nodes[node]
    goes_left = model.reader.read(X).values[split["feature"]] <= split["threshold"]
    sent = X.loc[goes_left, ["shop", "item"]].astype(object)
    assert set(table.loc[node, "categories"]) == set(map(tuple, sent.where(sent.notna(), None).to_numpy()))


def test_partial_dependence_moves_the_derived_features_too(model):
    days = list(pd.date_range("1971-01-01", periods=3))
    for grids in [{"shop": ["shop 3", None]}, {"when": days}, {"item": [10, 70], "shop": ["shop 3"]}]:
        average = model.partial_dependence(X_new, grids).average
        for point in np.ndindex(average.shape):
            fixed = {name: grid[step] for (name, grid), step in zip(grids.items(), point, strict=True)}
            assert average[point] == pytest.approx(model.predict(X_new.assign(**fixed)).mean())


def branches(model, first_round):
    """The set of the user's columns on the way to each node."""
    forest, schema = model.forest, model.schema
    for start, end in zip(
        forest.tree_starts[first_round:], forest.tree_starts[first_round + 1 :], strict=False
    ):
        used = {0: set()}
        for number, node in enumerate(forest.nodes[start:end]):
            if node["feature"] >= 0:
                columns = schema.columns_of(schema.features[node["feature"]])
                used[node["left"]] = used[node["left"] + 1] = used[number].union(columns)
        yield from used.values()


@pytest.mark.parametrize("continues", [False, True])
@pytest.mark.parametrize(
    ("constraint", "is_allowed", "has_pair"),
    [
        ([[0, 2, 1], [0, 3]], lambda used: used <= {0, 1, 2} or used <= {0, 3} or used == {4}, True),
        ([[0, 1], [2, 3]], lambda used: used <= {0, 1} or used <= {2, 3} or used == {4}, False),
        ("pairwise", lambda used: len(used) <= 2, False),
        ("no_interactions", lambda used: len(used) <= 1, False),
    ],
)
def test_pairs_obey_interaction_constraints(model, continues, constraint, is_allowed, has_pair):
    regressor = GBDTRegressor(**QUICK | {"max_iter": 20}, interaction_cst=constraint)
    fitted, first_round = regressor.fit(X, y, init_model=model if continues else None).model_, 8 * continues
    assert all(map(is_allowed, branches(fitted, first_round)))
    assert any(map(fitted.schema.pair_of, split_features(fitted, first_round))) == has_pair


@pytest.mark.parametrize("continues", [False, True])
def test_a_monotonic_timestamp_has_no_calendar(model, continues):
    regressor = GBDTRegressor(**QUICK | {"max_iter": 20}, monotonic_cst={"when": 1})
    fitted = regressor.fit(X, y, init_model=model if continues else None).model_
    assert not any(feature.calendar for feature in split_features(fitted, 8 * continues))


def test_a_continued_fit_is_the_unbroken_one(model):
    first = GBDTRegressor(**QUICK | {"max_iter": 3}).fit(X, y).model_
    unset = dict.fromkeys(DERIVED, "auto")
    assert fingerprint(GBDTRegressor(**QUICK | unset).fit(X, y, init_model=first).model_) == fingerprint(
        model
    )


def test_new_constraints_do_not_make_stored_statistics_leak(model):
    settings, data = Settings(max_category_set=16, interaction_cst="pairwise"), Dataset(X, Target(y))
    features = [
        prepare(data, None, SquaredError(), own, start, ALONE, 1).training.table.values
        for own, start in [(settings, model), (Settings(**DERIVED), None)]
    ]
    assert_array_equal(*features)


def test_shards_and_files_give_the_same_model(tmp_path):
    regressor, frame = GBDTRegressor(max_iter=20, n_jobs=1), X.assign(item=X["item"].astype(str))
    expected = clone(regressor).fit(frame, y).model_
    assert expected.schema.pairs
    shards = [Inputs(frame[rows], y[rows]) for rows in (slice(0), slice(40), slice(40, None))]
    jobs = [functools.partial(regressor._fit, shard, Inputs(None, None), None, None) for shard in shards]
    assert {outcome.model.to_bytes() for outcome in run_shards(jobs)} == {expected.to_bytes()}
    frame.assign(y=y).to_parquet(tmp_path / "rows.parquet")
    assert regressor.fit(tmp_path / "rows.parquet", "y").model_.to_bytes() == expected.to_bytes()
    assert_array_equal(regressor.predict(tmp_path / "rows.parquet"), expected.predict(frame))


def test_unsound_pairs_and_parts_are_refused(model):
    schema, replace = model.schema, dataclasses.replace
    (pair,), last = schema.pairs, schema.features[-1]
    keys = [pair.keys[::-1], pair.keys - 1, pair.keys + 10**6, pair.keys[1:], pair.keys * 1.0]
    faults = [{"first": 1}, {"first": 2}, {"second": 5}, *({"keys": each} for each in keys)]
    schemas = [replace(schema, pairs=(replace(pair, **fault),)) for fault in faults]
    for feature in (replace(last, lookup=None), Feature(1, calendar="hour"), Feature(3, calendar="moon")):
        schemas.append(replace(schema, features=(*schema.features[:-1], feature)))
    for unsound in schemas:
        with pytest.raises(ValueError, match="does not fit"):
            replace(model, schema=unsound).predict(X_new)


def test_python_dates_have_calendar_parts_too():
    days = X["when"].dropna().dt.floor("D")
    models = [
        GBDTRegressor(**QUICK).fit({"day": column}, y[days.index]).model_
        for column in (days, list(days.dt.date))
    ]
    assert any(feature.calendar for feature in models[0].schema.features)
    assert models[0].to_bytes() == models[1].to_bytes()
