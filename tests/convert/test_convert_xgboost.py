import json

import numpy as np
import pandas as pd
import pytest
import xgboost
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from fastgbdt import GBDTRegressor, Model, convert, load

pytestmark = pytest.mark.filterwarnings("ignore:.*`booster=.*deprecated")

SMALL = {"max_depth": 4, "n_jobs": 1}


def regressor(**parameters):
    return xgboost.XGBRegressor(**{"n_estimators": 6} | SMALL | parameters)


def assert_same(actual, expected):
    """To the precision of XGBoost's float32 sums."""
    assert actual.shape == expected.shape
    assert_allclose(actual, expected, rtol=3e-6, atol=3e-6)


@pytest.mark.parametrize(
    "parameters",
    [
        *({"objective": f"reg:{name}"} for name in ("squarederror", "absoluteerror", "squaredlogerror")),
        *({"objective": f"reg:{name}"} for name in ("pseudohubererror", "gamma", "tweedie", "logistic")),
        *(
            {"objective": name}
            for name in ("count:poisson", "survival:cox", "binary:logistic", "binary:logitraw")
        ),
        {"objective": "reg:quantileerror", "quantile_alpha": [0.45, 0.5, 0.55]},
        {"objective": lambda y, raw: (raw - y, np.ones(len(y)))},
        {"booster": "dart", "rate_drop": 0.5},
        {"num_parallel_tree": 3, "subsample": 0.5},
        {"tree_method": "exact", "gamma": 0.05},  # pruning leaves deleted nodes behind
        {"grow_policy": "lossguide", "max_leaves": 9, "base_score": 7.0},
        {"gamma": 1e9},
        {"n_estimators": 0},
    ],
)
def test_regression_at_thresholds_and_gaps(numbers, around_thresholds, parameters):
    X, y = numbers
    estimator = regressor(**parameters).fit(X, 1 / (1 + np.exp(-y)))
    model = convert(estimator)
    rows = around_thresholds(model, X)
    assert_same(model.predict(rows), estimator.predict(rows))
    assert_same(model.predict(rows.astype(np.float32)), estimator.predict(rows.astype(np.float32)))


@pytest.mark.parametrize("base_score", [1e-8, 0.99999, 0.9999999])
def test_base_scores_near_certainty(numbers, base_score):
    X, y = numbers
    estimator = xgboost.XGBClassifier(n_estimators=3, base_score=base_score, **SMALL).fit(X, y > 0)
    assert_same(convert(estimator).decision_function(X), estimator.predict(X, output_margin=True))


def test_labels_that_never_or_always_apply(numbers):
    X, y = numbers
    labels = np.column_stack([y > 0, np.zeros(len(y)), np.ones(len(y))])
    estimator = xgboost.XGBClassifier(n_estimators=3, **SMALL).fit(X, labels)
    assert_same(convert(estimator).decision_function(X), estimator.predict(X, output_margin=True))


def test_a_version_that_does_not_bound_the_base_score(numbers, tmp_path):
    estimator = regressor(n_estimators=0, objective="reg:logistic", base_score=1e-8).fit(
        numbers[0], numbers[1] > 0
    )
    document = json.loads(estimator.get_booster().save_raw("json")) | {"version": [3, 1, 3]}
    (tmp_path / "model.json").write_text(json.dumps(document))
    assert_allclose(convert(tmp_path / "model.json").predict(numbers[0]), 1e-8, rtol=1e-6)


@pytest.mark.parametrize("condition", [0.0, 1e-45, -1.0, 2.0, 3.4028235e38, -3.4028235e38, np.inf, -np.inf])
def test_extreme_thresholds_act_as_in_float32(numbers, tmp_path, condition):
    X, y = numbers
    document = json.loads(
        regressor(n_estimators=1, max_depth=1).fit(X[:, :1], y).get_booster().save_raw("json")
    )
    document["learner"]["gradient_booster"]["model"]["trees"][0]["split_conditions"] = [condition, -99, 99]
    (tmp_path / "model.json").write_text(json.dumps(document))
    at = float(np.float32(condition))
    near = at * (1 + np.arange(-40, 41) * 2.0**-28) + np.arange(-40, 41) * 2.0**-153
    x = np.concatenate([near, np.nextafter(near, np.inf), np.nextafter(near, -np.inf), [np.inf, -np.inf, 0]])
    with np.errstate(over="ignore"):
        goes_left = x.astype(np.float32) < np.float32(condition)
    assert_array_equal(convert(tmp_path / "model.json").predict(x[:, None]) < 0, goes_left)


@pytest.mark.parametrize("strategy", ["one_output_per_tree", "multi_output_tree"])
@pytest.mark.parametrize("task", ["binary", "multiclass", "softmax", "multilabel", "targets"])
def test_several_outputs(numbers, task, strategy):
    X, y = numbers
    if task == "targets":
        estimator = regressor(multi_strategy=strategy).fit(X, np.c_[y, X[:, 0]])
        assert_same(convert(estimator).predict(X), estimator.predict(X))
        return
    y = {"binary": y > 2, "multilabel": np.c_[y > 2, X[:, 0] > 0]}.get(task, np.digitize(y, [0, 3]))
    objective = {"objective": "multi:softmax", "num_class": 3} if task == "softmax" else {}
    estimator = xgboost.XGBClassifier(n_estimators=4, multi_strategy=strategy, **SMALL, **objective).fit(X, y)
    model = convert(estimator)
    assert_same(model.predict_proba(X), estimator.predict_proba(X))
    assert_array_equal(model.predict(X), estimator.predict(X))


@pytest.mark.parametrize("objective", ["rank:ndcg", "rank:pairwise", "rank:map", "survival:aft"])
def test_boosters_for_ranking_and_survival(numbers, objective):
    X, y = numbers
    bounds = {"label_lower_bound": np.exp(y / 4), "label_upper_bound": np.exp(y / 4)}
    rows = xgboost.DMatrix(X, y > 2, **(bounds if "aft" in objective else {"group": [20] * 30}))
    booster = xgboost.train(SMALL | {"objective": objective}, rows, 6)
    assert_same(convert(booster).predict(X), booster.predict(rows))


def test_estimators_stop_at_the_best_iteration_and_boosters_do_not(numbers, tmp_path):
    X, y = numbers
    estimator = regressor(n_estimators=50, early_stopping_rounds=3, num_parallel_tree=2)
    booster = estimator.fit(X, y, eval_set=[(X, y / 2)], verbose=False).get_booster()
    assert estimator.best_iteration + 1 < booster.num_boosted_rounds()
    for source, expected in ((estimator, estimator.predict(X)), (booster, booster.inplace_predict(X))):
        source.save_model(tmp_path / "model.json")
        assert_same(convert(source).predict(X), expected)
        assert_same(convert(tmp_path / "model.json").predict(X), expected)


@pytest.mark.parametrize("max_cat_to_onehot", [1, 100])
def test_category_codes_known_unseen_and_negative(numbers, max_cat_to_onehot):
    X, y = numbers
    X[:50, 2] = np.nan
    types = {"feature_types": ["q", "q", "c", "q"], "enable_categorical": True}
    estimator = regressor(max_cat_to_onehot=max_cat_to_onehot, **types).fit(X, y)
    model = convert(estimator)
    assert model.forest.nodes["category_size"].any()
    X[:, 2] = np.resize([*range(-3, 70), np.nan, 2.5, 1e6], len(X))
    assert_same(model.predict(X), estimator.predict(X))


@pytest.mark.parametrize("suffix", ["json", "ubj"])
def test_dataframes_through_files(table, tmp_path, suffix):
    frame, y = table
    frame["byte"] = pd.Categorical(np.where(y > 2, 200, 7).astype(np.uint8))
    estimator = regressor(enable_categorical=True).fit(frame, y)
    estimator.save_model(tmp_path / f"model.{suffix}")
    convert(str(tmp_path / f"model.{suffix}")).save(tmp_path / "model.gbdt")
    model = load(tmp_path / "model.gbdt")
    assert [column.name for column in model.schema.columns] == list(frame)
    assert_array_equal(model.predict(frame), convert(estimator).predict(frame))
    expected = estimator.predict(frame)
    frame["code"] = frame["code"].cat.reorder_categories([2, 5, 70, 1000, -3])
    assert_same(model.predict(frame), expected)


def save_as_version(estimator, version, path):
    path.write_text(json.dumps(json.loads(estimator.get_booster().save_raw("json")) | {"version": version}))
    return path


def test_categories_beyond_ascii_need_a_version_that_stores_them_whole(tmp_path):
    frame = pd.DataFrame({"city": pd.Categorical(["Évora", "東京", "Oslo"] * 20)})
    estimator = regressor(enable_categorical=True).fit(frame, np.arange(60) % 3)
    with pytest.raises(ValueError, match="not all ASCII"):
        convert(save_as_version(estimator, [3, 3, 0], tmp_path / "model.json"))
    assert_same(convert(estimator).predict(frame), estimator.predict(frame))


def test_a_version_that_stores_no_categories_asks_for_codes(table, tmp_path):
    estimator = regressor(enable_categorical=True).fit(*table)
    with pytest.warns(UserWarning, match=r"give \['city', 'code'\] as the codes"):
        convert(save_as_version(estimator, [3, 0, 5], tmp_path / "model.json"))


def test_shap_values_are_xgboosts(table):
    frame, y = table
    rows = xgboost.DMatrix(frame, y > 1, enable_categorical=True)
    booster = xgboost.train(SMALL | {"objective": "binary:logistic"}, rows, 6)
    model, expected = convert(booster), booster.predict(rows, pred_contribs=True)
    assert_allclose(model.shap_values(frame), expected[:, :-1], atol=1e-5)
    assert_allclose(model.expected_value_, expected[0, -1], atol=1e-5)


@pytest.mark.parametrize(
    ("parameters", "name"),
    [
        ({"booster": "gblinear"}, "gblinear"),
        ({"objective": "binary:hinge"}, "binary:hinge"),
        ({"objective": "binary:logitraw"}, "binary:logitraw"),
        ({"missing": 0}, "missing="),
    ],
)
def test_refusals_name_the_cause(numbers, parameters, name):
    X, y = numbers
    estimator = xgboost.XGBClassifier(n_estimators=2, n_jobs=1, **parameters).fit(np.nan_to_num(X), y > 0)
    with pytest.raises(ValueError, match=f"cannot be converted exactly.*{name}"):
        convert(estimator)


@pytest.mark.parametrize("layout", ["csr", "csc"])
def test_an_absent_entry_is_missing_and_a_stored_zero_is_zero(numbers, layout):
    X, y = numbers
    X[::5, 1] = X[::7, 2] = np.nan
    stored = np.nonzero(~np.isnan(X))
    matrix = sparse.csr_array((X[stored], stored), shape=X.shape)
    original = regressor().fit(matrix, y + 3 * np.isnan(X[:, 1]))
    model = Model.from_bytes(convert(original).to_bytes())
    assert not np.allclose(model.predict(matrix.toarray()), original.predict(matrix))
    for rows in (np.arange(3), np.arange(50_001) % len(X)):  # one for each kernel
        assert_same(model.predict(matrix[rows].asformat(layout)), original.predict(matrix[rows]))
    matrix = matrix.asformat(layout)
    assert_allclose(model.shap_values(matrix), model.shap_values(X), atol=1e-12)
    assert_array_equal(model.partial_dependence(matrix, 2).average, model.partial_dependence(X, 2).average)
    with pytest.raises(ValueError, match="absent entries as missing"):
        GBDTRegressor(max_iter=8, early_stopping=False).fit(matrix, y, init_model=model)


def test_integer_labels_match_the_text_that_xgboost_stores(numbers):
    frame = pd.DataFrame(numbers[0], columns=[3, 1, 20, 0])
    original = regressor().fit(frame, numbers[1])
    assert_same(convert(original).predict(frame[[0, 1, 3, 20]]), original.predict(frame))
