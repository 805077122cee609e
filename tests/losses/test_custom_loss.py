import numpy as np
import pytest
from loss_cases import derivatives, draw_case
from numpy.testing import assert_allclose
from scipy.special import expit, softmax

from fastgbdt.losses import Loss, Target, make_loss
from fastgbdt.parallel.reducer import ALONE, run_shards


def bind(definition, target, reducer=ALONE, **options):
    return make_loss(definition, **options).resolve(target, reducer).bind(target, reducer, 1)


def binary(y, raw_score):
    return expit(raw_score) - y, expit(raw_score) * expit(-raw_score)


def multiclass(y, raw_score):
    probabilities = softmax(raw_score, axis=1)
    return probabilities - np.eye(4)[y.astype(int)], probabilities * (1 - probabilities)


@pytest.mark.parametrize(
    ("name", "function", "options"),
    [
        ("squared_error", lambda y, raw_score: (raw_score - y, np.ones_like(y)), {}),
        ("binary", binary, {"n_classes": 2}),
        ("multilabel", binary, {"n_classes": 2, "n_targets": 3}),
        ("multiclass", multiclass, {"n_classes": 4}),
    ],
)
def test_a_function_acts_as_the_built_in_loss(name, function, options):
    case = draw_case(name)
    own, built_in = bind(function, case.target, **options), case.bind()
    assert own.loss.link is case.loss.link
    assert own.loss.has_curvature
    assert_allclose(derivatives(own, case.scores), derivatives(built_in, case.scores), atol=1e-12)
    assert_allclose(*(case.loss.link.apply(bound.baseline()[None]) for bound in (own, built_in)), atol=1e-6)
    assert_allclose(*(bound.search_leaves(case.scores, 0, case.leaves, 5) for bound in (own, built_in)))


@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
def test_a_gradient_alone_finds_the_median_on_any_scale(scale):
    y = draw_case("absolute_error").target.y * scale
    bound = bind(lambda y, raw_score: np.sign(raw_score - y), Target(y))
    assert not bound.loss.has_curvature
    assert_allclose(bound.baseline(), np.median(y), rtol=1e-8)


class Midrange(Loss):
    name = "midrange"

    def gradient(self, y, raw_score):
        return raw_score - y

    def search(self, y, raw_score, sample_weight):
        return ((y - raw_score).min(axis=0) + (y - raw_score).max(axis=0)) / 2


@pytest.mark.parametrize(("name", "n_targets"), [("squared_error", 1), ("squared_error of 3", 3)])
def test_a_search_sees_each_leaf_whole(name, n_targets):
    case = draw_case(name)

    def job(rows):
        _, target, scores, leaves, _ = case.take(rows)
        return lambda reducer: bind(Midrange(), target, reducer, n_targets=n_targets).search_leaves(
            scores, n_targets - 1, leaves, 5
        )

    steps = run_shards([job(np.arange(90)), job(np.arange(90, 203))])[0]
    residuals = (case.target.y - case.scores)[-1, case.leaves == 3]
    assert steps[2:4].tolist() == [0, (residuals.min() + residuals.max()) / 2]


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (
            lambda y, raw: y[:, None],
            r"gradient from loss='<lambda>' has shape \(3, 1\), but must have shape \(3,\)",
        ),
        (lambda y, raw: (y, 1.0), r"hessian from .* has shape \(\)"),
        (lambda y, raw: (y, y, y), r"has shape \(3, 3\)"),
        (lambda y, raw: None, "must be an array of real numbers, not NoneType"),
        (lambda y, raw: np.where(y == 1, np.nan, y), "a finite gradient, but row 1 has nan"),
        (lambda y, raw: (y, np.where(y == 2, np.inf, y)), "a finite hessian, but row 2 has inf"),
        (lambda y, raw: (y, 1 - y), "a non-negative hessian, but row 2 has -1"),
        (lambda y, raw: y.fill(0), "read-only"),
        (lambda y, raw: raw.fill(0), "read-only"),
        (Loss(), "must define gradient"),
    ],
)
def test_faults_are_named(function, message):
    with pytest.raises((ValueError, TypeError), match=message):
        bind(function, Target(np.arange(3.0)))


def test_a_missing_value_is_named():
    bound = bind(Midrange(), Target(np.arange(3.0)))
    assert not bound.loss.has_value
    with pytest.raises(ValueError, match="scoring='loss' needs the value of loss='midrange'"):
        bound.value(np.zeros((1, 3)))


def test_a_link_must_suit_the_task():
    loss = Midrange()
    loss.link = "half_logit"
    assert make_loss(loss, n_classes=2).link.name == "half_logit"
    for options in ({}, {"n_classes": 3}):
        with pytest.raises(ValueError, match="has the link 'half_logit'"):
            make_loss(loss, **options)


@pytest.mark.parametrize(
    "function",
    [lambda y, raw: y - raw, lambda y, raw: np.sign(y - raw), lambda y, raw: (y - expit(raw), y + 1)],
)
def test_a_negative_gradient_is_named(function):
    with pytest.raises(ValueError, match="has the wrong sign"):
        bind(function, Target(np.array([0.1, 0.2, 0.4])))


def test_a_loss_with_no_best_constant_is_not_taken_for_a_negative_gradient():
    assert bind(binary, Target(np.ones(3)), n_classes=2).baseline() > 0


@pytest.mark.parametrize(("scale", "has_curvature"), [(1, True), (1000, False)])
def test_a_hessian_that_vanishes_for_most_rows_is_not_used(scale, has_curvature):
    def log_cosh(y, raw_score):
        return np.tanh(raw_score - y), 1 - np.tanh(raw_score - y) ** 2

    assert bind(log_cosh, Target(scale * np.linspace(-1, 1, 101))).loss.has_curvature == has_curvature
