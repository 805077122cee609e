import lightgbm
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastgbdt import convert, load

SMALL = {"num_leaves": 12, "min_child_samples": 5, "min_data_per_group": 5, "n_jobs": 1, "verbose": -1}


def train(X, y, rounds=6, dataset=None, **parameters):
    return lightgbm.train(SMALL | parameters, lightgbm.Dataset(X, y, **(dataset or {})), rounds)


def assert_same(actual, expected):
    assert_allclose(actual, expected, rtol=1e-12, atol=1e-12, strict=True)


@pytest.mark.parametrize(
    "parameters",
    [
        *({"objective": name} for name in ("l2", "l1", "huber", "fair", "quantile", "mape")),
        *({"objective": name} for name in ("poisson", "gamma", "tweedie")),
        {"objective": lambda raw, rows: (raw - rows.get_label(), np.ones(len(raw)))},
        {"boosting": "dart", "drop_rate": 0.5, "skip_drop": 0},
        {"boosting": "rf", "bagging_fraction": 0.5, "bagging_freq": 1, "objective": "poisson"},
        {"use_missing": False},
        {"min_gain_to_split": 1e9},
    ],
)
def test_regression_at_thresholds_and_gaps(numbers, around_thresholds, parameters):
    X, y = numbers
    booster = train(X, np.exp(y / 4), **parameters)
    model = convert(booster)
    rows = np.vstack([around_thresholds(model, X), np.full((2, 4), np.inf) * [[1], [-1]]])
    assert_same(model.predict(rows), booster.predict(rows))
    assert_same(model.predict(rows.astype(np.float32)), booster.predict(rows.astype(np.float32)))


@pytest.mark.parametrize(
    ("labels", "parameters"),
    [
        (["no", "yes"], {}),
        ([False, True], {"sigmoid": 0.7}),
        ([3, 9], {"objective": "cross_entropy"}),
        (["a", "b", "c"], {}),
        (["a", "b", "c"], {"boosting_type": "rf", "subsample": 0.5, "subsample_freq": 1}),
    ],
)
def test_classifiers_keep_their_labels(numbers, labels, parameters):
    X, y = numbers
    y = np.array(labels)[pd.qcut(y, len(labels), labels=False)]
    estimator = lightgbm.LGBMClassifier(n_estimators=6, **SMALL, **parameters).fit(X, y)
    model = convert(estimator)
    assert_same(model.predict_proba(X), estimator.predict_proba(X))
    assert_array_equal(model.predict(X), estimator.predict(X))


def test_a_regressor_of_probabilities_predicts_them(numbers):
    X, y = numbers
    estimator = lightgbm.LGBMRegressor(n_estimators=6, objective="cross_entropy", **SMALL)
    estimator.fit(X, 1 / (1 + np.exp(y)))
    assert_same(convert(estimator).predict(X), estimator.predict(X))


def test_ranker(numbers):
    X, y = numbers
    estimator = lightgbm.LGBMRanker(n_estimators=6, **SMALL).fit(X, np.digitize(y, [0, 2]), group=[20] * 30)
    assert_same(convert(estimator).predict(X), estimator.predict(X))


def test_stops_at_the_best_iteration(numbers):
    X, y = numbers
    rows, stop = lightgbm.Dataset(X, y), lightgbm.early_stopping(3, verbose=False)
    held_out = [lightgbm.Dataset(X, y / 3)]
    booster = lightgbm.train(SMALL, rows, 50, held_out, callbacks=[stop], keep_training_booster=True)
    model = convert(booster)
    assert model.forest.n_rounds == booster.best_iteration < booster.current_iteration()
    assert_same(model.predict(X), booster.predict(X))


def test_category_codes_known_unseen_and_negative(numbers):
    X, y = numbers
    X[:50, 2] = np.nan
    booster = train(X, y, dataset={"categorical_feature": [2]})
    model = convert(booster)
    assert model.forest.nodes["category_size"].any()
    X[:, 2] = np.resize([*range(-3, 70), np.nan, 2.5, 1e6], len(X))
    assert_same(model.predict(X), booster.predict(X))


@pytest.mark.parametrize("ordered", [False, True])
def test_dataframes_through_files(table, tmp_path, ordered):
    frame, y = table
    frame["constant"] = pd.Categorical(["only"] * len(y))
    frame["city"] = frame["city"].cat.rename_categories({"Evora": "Évora"})
    if ordered:
        frame["city"] = frame["city"].cat.as_ordered()
    booster = train(frame, y)
    booster.save_model(tmp_path / "model.txt")
    convert(tmp_path / "model.txt").save(tmp_path / "model.gbdt")
    model = load(tmp_path / "model.gbdt")
    assert [column.name for column in model.schema.columns] == list(frame)
    frame["city"] = frame["city"].cat.rename_categories({"Oslo": "unseen"})
    frame["code"] = frame["code"].cat.reorder_categories([2, 5, 70, 1000, -3])
    assert_same(model.predict(frame), booster.predict(frame))


@pytest.mark.parametrize("names", [["unit price", "b", "c_d", "e f_g"], range(4)])
def test_column_names_that_lightgbm_rewrites(numbers, names):
    frame = pd.DataFrame(numbers[0], columns=names)
    booster = train(frame, numbers[1])
    assert_same(convert(booster).predict(frame), booster.predict(frame))


def test_category_columns_that_cannot_be_told_apart_are_refused():
    codes = np.random.default_rng(0).integers(0, 3, (2, 200))
    frame = pd.DataFrame(
        {"n": codes[0], "grade": pd.Categorical.from_codes(codes[1], [9, 8, 7], ordered=True)}
    )
    with pytest.raises(ValueError, match="which columns were pandas categories"):
        convert(train(frame, codes.sum(axis=0)))


def test_shap_values_are_lightgbms(table):
    frame, y = table
    booster = train(frame, y)
    model, expected = convert(booster), booster.predict(frame, pred_contrib=True)
    assert_allclose(model.shap_values(frame), expected[:, :-1], atol=1e-9)
    assert_allclose(model.expected_value_, expected[0, -1], atol=1e-9)


def test_zero_as_missing_converts_where_zeros_stay_with_their_neighbours():
    X = np.tile([0.0, 1, 2, 3, np.nan], 40)[:, None]
    booster = train(X, np.nan_to_num(X[:, 0]), zero_as_missing=True)
    assert_same(convert(booster).predict(X), booster.predict(X))


@pytest.mark.parametrize(
    ("parameters", "name"),
    [
        ({"linear_tree": True}, "linear_tree"),
        ({"zero_as_missing": True}, "zero_as_missing"),
        ({"reg_sqrt": True}, "sqrt"),
        ({"objective": "multiclassova", "num_class": 2}, "multiclassova"),
        ({"objective": "cross_entropy_lambda"}, "cross_entropy_lambda"),
    ],
)
def test_refusals_name_the_cause(numbers, parameters, name):
    X, y = numbers
    with pytest.raises(ValueError, match=f"cannot be converted exactly.*{name}"):
        convert(train(X, y > 0, **parameters))


@pytest.mark.parametrize(
    ("threshold", "parameters", "name"),
    [(-np.inf, {}, "one class"), (0, {"pred_early_stop": True}, "pred_early_stop")],
)
def test_classifiers_that_predict_otherwise_are_refused(numbers, threshold, parameters, name):
    X, y = numbers
    classifier = lightgbm.LGBMClassifier(n_estimators=2, n_jobs=1, verbose=-1, **parameters)
    with pytest.raises(ValueError, match=f"cannot be converted exactly.*{name}"):
        convert(classifier.fit(X, y > threshold))
