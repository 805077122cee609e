"""Every loss, through whole fits."""

import numpy as np
import pytest
from loss_cases import CASES, draw_case
from sklearn.metrics import log_loss, mean_tweedie_deviance

from fastgbdt import GBDTClassifier, GBDTRegressor
from fastgbdt.boosting.preparation import Dataset
from fastgbdt.boosting.settings import Settings
from fastgbdt.boosting.training import Training

PLAIN = {"learning_rate": 0.1, "max_iter": 100, "l2_regularization": 0.0, "early_stopping": False}


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("step", ["newton", "gradient", "line_search", "leaf_search"])
def test_every_step_rule_lowers_every_loss(name, step):
    case = draw_case(name, 400)
    X = np.atleast_2d(case.target.y).T + np.random.default_rng(1).normal(0, 0.3, (400, 1))
    classes = (
        None
        if case.loss.link.kind == "values"
        else np.arange(case.loss.n_classes if case.loss.name == "log_loss" else 2)
    )
    training = Training(
        Dataset(X, case.target),
        case.loss,
        Settings(max_iter=8, max_leaf_nodes=6, l2_regularization=5.0, step=step),
        classes=classes,
    )
    before = training.shard.mean_loss()
    training.run()
    assert training.shard.mean_loss() < before


@pytest.mark.parametrize(("loss", "power"), [("poisson", 1), ("tweedie", 1.5), ("gamma", 2)])
def test_newton_does_not_diverge_when_means_span_many_magnitudes(loss, power):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 2))
    y = rng.gamma(2, np.exp(3 * X[:, 0]))
    fitted = GBDTRegressor(loss=loss, **PLAIN).fit(X, y).predict(X)
    constant = np.full(3000, y.mean())
    assert mean_tweedie_deviance(y, fitted, power=power) < 0.3 * mean_tweedie_deviance(
        y, constant, power=power
    )


def test_newton_does_not_diverge_on_rare_classes():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(10_000, 5))
    y = np.argmax(X @ rng.normal(size=(5, 8)) - 1.5 * np.arange(8) + rng.gumbel(size=(10_000, 8)), axis=1)
    model = GBDTClassifier(**PLAIN | {"max_iter": 40}).fit(X, y)
    shares = np.bincount(y) / len(y)
    assert log_loss(y, model.predict_proba(X)) < 0.7 * -(shares @ np.log(shares))


def log_cosh(y, raw_score):
    slope = np.tanh(raw_score - y)
    return slope, 1 - slope**2


def huber(y, raw_score):
    return np.clip(raw_score - y, -1, 1), abs(raw_score - y) < 1


@pytest.mark.parametrize("loss", [log_cosh, huber])
@pytest.mark.parametrize("scale", [1, 3, 1000])
@pytest.mark.parametrize("rate", [0.1, 1.0])
def test_newton_does_not_diverge_when_a_users_hessian_vanishes(loss, scale, rate):
    X = np.random.default_rng(0).normal(size=(500, 2))
    y = scale * np.exp(X[:, 0] + np.sin(2 * X[:, 1]))
    options = PLAIN | {"learning_rate": rate, "max_iter": round(4 / rate), "min_samples_leaf": 5}
    errors = GBDTRegressor(loss, **options).fit(X, y).predict(X) - y
    assert abs(errors).mean() < 0.4 * abs(y - np.median(y)).mean()


def test_a_users_loss_keeps_newtons_values_where_they_are_sound():
    X = np.random.default_rng(0).normal(size=(500, 2))
    y, options = np.floor(np.exp(X[:, 0])), PLAIN | {"max_iter": 10}
    own = GBDTRegressor(lambda y, raw: (np.exp(raw) - y, np.exp(raw)), **options).fit(X, y)
    assert np.allclose(np.exp(own.predict(X)), GBDTRegressor("poisson", **options).fit(X, y).predict(X))


def test_gradient_steps_that_diverge_are_named():
    X = np.random.default_rng(0).normal(size=(500, 2))
    with pytest.raises(ValueError, match="step='gradient' diverges under the poisson loss"):
        GBDTRegressor("poisson", step="gradient", **PLAIN).fit(X, 1000 * np.exp(X[:, 0]))


def test_gradient_steps_that_swing_about_warn():
    X = np.random.default_rng(0).normal(size=(500, 2))
    with pytest.warns(UserWarning, match="raised the training loss"):
        GBDTRegressor("poisson", step="gradient", **PLAIN).fit(X, 21 + np.tanh(X[:, 0]))


def test_an_own_loss_is_called_once_a_round_and_may_reuse_its_arrays():
    random = np.random.default_rng(0)
    X = random.normal(size=(500, 3))
    y = X[:, 0] * X[:, 1] + random.normal(size=500)
    calls, gradient = [], np.empty(500)

    def squared(y, raw_score):
        calls.append(1)
        return np.subtract(raw_score, y, out=gradient), np.ones(500)

    def fit(loss, rounds):
        calls.clear()
        return GBDTRegressor(loss=loss, max_iter=rounds, early_stopping=False).fit(X, y).predict(X), len(
            calls
        )

    (_, fewer), (predictions, more) = fit(squared, 10), fit(squared, 30)
    assert more - fewer == 20
    np.testing.assert_allclose(predictions, fit("squared_error", 30)[0], atol=1e-8)
