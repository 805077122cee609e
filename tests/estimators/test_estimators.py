import pickle

import numpy as np
import pandas as pd
import pytest
from fitting import fingerprint
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import ndcg_score
from tasks import ESTIMATORS, TASKS, as_validation, table, task

from fastgbdt import GBDTClassifier, GBDTRegressor, load


@pytest.mark.parametrize("name", TASKS)
def test_every_task_learns_and_survives_copying(name, tmp_path):
    estimator, arguments = task(name, early_stopping=True)
    X = arguments["X"]
    predictions = estimator.fit(**arguments, **as_validation(task(name, seed=1)[1])).predict(X)
    assert estimator.validation_score_[-1] > estimator.validation_score_[0]
    estimator.save(tmp_path / "model.gbdt")
    for copy in (pickle.loads(pickle.dumps(estimator)), load(tmp_path / "model.gbdt")):
        assert_array_equal(copy.predict(X), predictions)
    assert not hasattr(clone(estimator), "model_")


@pytest.mark.parametrize("name", TASKS)
def test_stages_are_the_shorter_fits(name):
    estimator, arguments = task(name, max_iter=4)
    X, shorter = arguments["X"], clone(estimator).set_params(max_iter=2).fit(**arguments)
    estimator.fit(**arguments)
    for method in ("predict", "predict_proba", "decision_function"):
        if hasattr(estimator, method):
            stages = list(getattr(estimator, f"staged_{method}")(X))
            assert len(stages) == estimator.n_iter_ == 4
            assert_array_equal(stages[1], getattr(shorter, method)(X))
            assert_array_equal(stages[3], getattr(estimator, method)(X))


@pytest.mark.parametrize("name", TASKS)
def test_rows_of_weight_zero_are_absent_from_the_split_too(name):
    estimator, arguments = task(name, early_stopping=True)
    weights = np.random.default_rng(0).integers(3, size=400)
    present = {key: values[weights > 0] for key, values in arguments.items()}
    without = clone(estimator).fit(**present, sample_weight=weights[weights > 0])
    estimator.fit(**arguments, sample_weight=weights)
    assert fingerprint(estimator.model_) == fingerprint(without.model_)
    assert_array_equal(estimator.validation_score_, without.validation_score_)


def test_attributes_describe_the_latest_fit():
    X, y = table()
    frame = pd.DataFrame({"size": X[:, 0], "kind": np.where(X[:, 1] > 0, "a", "b")})
    classifier = GBDTClassifier(max_iter=3, early_stopping=False).fit(frame, np.digitize(y, [-1, 1]) * 5)
    assert classifier.feature_names_in_.tolist() == ["size", "kind"]
    assert classifier.is_categorical_.tolist() == [False, True]
    assert classifier.classes_.tolist() == [0, 5, 10]
    assert classifier.apply(frame).shape == (400, 3, classifier.n_trees_per_iteration_) == (400, 3, 3)
    classifier.fit(X, y > 0)
    assert (classifier.n_features_in_, classifier.is_categorical_) == (4, None)
    assert not hasattr(classifier, "feature_names_in_")
    assert classifier.train_score_.size == classifier.validation_score_.size == 0


def test_explanations_come_from_the_model():
    estimator, arguments = task("squared_error")
    X = arguments["X"][:5]
    assert estimator._repr_html_()
    model = estimator.fit(**arguments).model_
    assert_allclose(estimator.shap_values(X).sum(axis=1) + estimator.expected_value_, estimator.predict(X))
    assert_allclose(estimator.shap_interaction_values(X).sum(axis=2), model.shap_values(X), atol=1e-12)
    assert_array_equal(estimator.feature_importances_, model.feature_importances_)
    assert_array_equal(estimator.split_counts_, model.split_counts_)
    np.testing.assert_equal(estimator.partial_dependence(X, 0), model.partial_dependence(X, 0))
    np.testing.assert_equal(estimator.trees_table(), model.trees_table())
    assert estimator._repr_html_().endswith(model._repr_html_())


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_an_unfitted_estimator_says_so(estimator):
    with pytest.raises(NotFittedError):
        estimator().predict([[1.0]])
    assert not hasattr(estimator(), "feature_importances_")


@pytest.mark.filterwarnings("ignore:No row can be held out")
@pytest.mark.parametrize("early_stopping", [False, True, "auto"])
def test_degenerate_tables_fit(early_stopping):
    X, y = table()
    regressor, classifier = (kind(max_iter=5, early_stopping=early_stopping) for kind in ESTIMATORS[:2])
    assert_array_equal(regressor.fit([[1.0, 2.0]], [7]).predict([[0, 0]]), [7])
    assert_array_equal(classifier.fit([[1.0, 2.0]], ["x"]).predict([[0, 0]]), ["x"])
    assert_array_equal(classifier.fit(X, ["only"] * 400).predict_proba(X), np.ones((400, 1)))
    assert_array_equal(regressor.fit(X, np.full(400, 3.0)).predict(X), 3)
    constant = np.tile([1.0, np.nan], (400, 1))
    assert_allclose(regressor.fit(constant, y).predict(constant), y.mean(), atol=0.1)


def test_one_column_of_y_is_a_vector():
    X, y = table()
    for estimator, target in ((GBDTRegressor(max_iter=3), y), (GBDTClassifier(max_iter=3), y > 0)):
        assert_array_equal(estimator.fit(X, target[:, None]).predict(X), estimator.fit(X, target).predict(X))


def test_exposure_is_an_offset_of_its_logarithm():
    estimator, arguments = task("poisson")
    X, exposure = arguments["X"], np.linspace(0.5, 2, 400)
    rates = clone(estimator).fit(**arguments, offset=np.log(exposure)).predict(X)
    assert_allclose(estimator.fit(**arguments, exposure=exposure).predict(X), rates)
    assert_allclose(estimator.predict(X, exposure=exposure), rates * exposure)


@pytest.mark.parametrize(
    ("class_weight", "factors"),
    [({"top": 3}, [1, 1, 3]), ({2: 3}, [1, 1, 3]), ({"low": 2, "mid": 1, "top": 1, "spare": 9}, [2, 1, 1])],
)
def test_class_weight_multiplies_sample_weight(class_weight, factors):
    estimator, arguments = task("multiclass")
    weights = np.linspace(1, 2, 400)
    by_row = np.array(factors)[np.unique(arguments["y"], return_inverse=True)[1]]
    expected = clone(estimator).fit(**arguments, sample_weight=weights * by_row)
    estimator.set_params(class_weight=class_weight).fit(**arguments, sample_weight=weights)
    assert fingerprint(estimator.model_) == fingerprint(expected.model_)


def test_balanced_classes_start_level():
    y = np.repeat([0, 1, 2], [300, 90, 10])
    classifier = GBDTClassifier(max_iter=1, class_weight="balanced", early_stopping=False)
    assert_allclose(classifier.fit(np.zeros((400, 1)), y).predict_proba([[0]]), 1 / 3)


def test_the_chosen_values_can_be_read():
    estimator, arguments = task("huber")
    estimator.fit(**arguments)
    chosen = {name: getattr(estimator, f"{name}_") for name in ("huber_delta", "min_child_weight")}
    given = clone(estimator).set_params(**chosen).fit(**arguments)
    assert all(value > 0 for value in chosen.values())
    assert fingerprint(given.model_) == fingerprint(estimator.model_)


def test_the_ranker_scores_ndcg():
    ranker, arguments = task("lambdarank", ndcg_at=3, min_samples_leaf=2, max_iter=30)
    scores = ranker.fit(**arguments).predict(arguments["X"])
    by_query = [values.reshape(10, 40).T for values in (2.0 ** arguments["y"] - 1, scores)]
    assert ranker.score(**arguments) == pytest.approx(ndcg_score(*by_query, k=3))


@pytest.mark.parametrize("name", ["cox", "aft"])
def test_survival_scores_concordance_and_gives_curves(name):
    estimator, arguments = task(name)
    X, time, event = arguments.values()
    risk = estimator.fit(**arguments).predict(X) * (1 if name == "cox" else -1)
    signs = np.sign(risk[:, None] - risk)[(time[:, None] < time) & event[:, None]]
    assert estimator.score(**arguments) == pytest.approx((signs.mean() + 1) / 2)
    assert (np.diff(estimator.predict_survival(X, [0.5, 1, 2])) < 0).all()


def test_random_state():
    def fitted(**seed):
        estimator, arguments = task("squared_error", subsample=0.5, **seed)
        return estimator.fit(**arguments)

    assert fingerprint(fitted().model_) == fingerprint(fitted(random_state=np.int8(0)).model_)
    assert fingerprint(fitted().model_) != fingerprint(fitted(random_state=1).model_)
    assert len({fitted(random_state=np.random.RandomState(5)).random_state_ for _ in range(2)}) == 1
    drawn = fitted(random_state=None)
    assert fingerprint(drawn.model_) == fingerprint(fitted(random_state=drawn.random_state_).model_)
    assert drawn.random_state_ != fitted(random_state=None).random_state_


@pytest.mark.parametrize("verbose", [0, 1])
def test_verbose_draws_a_bar(verbose, capsys):
    estimator, arguments = task("binary", verbose=verbose, early_stopping=True)
    estimator.fit(**arguments)
    output, errors = capsys.readouterr()
    assert output == ""
    assert ("10/10" in errors and "validation_score=" in errors) if verbose else errors == ""
