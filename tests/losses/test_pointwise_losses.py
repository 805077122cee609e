"""Values against other libraries' metrics, and the edges of each loss."""

import numpy as np
import pytest
from loss_cases import derivatives, draw_case
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import huber
from sklearn import metrics

from fastgbdt.losses import LOSS_NAMES, LogLoss, PoissonLoss, Target, make_loss
from fastgbdt.losses.search import BOUNDED_STEP
from fastgbdt.parallel.reducer import ALONE


def bind(name, y, weights=None, **options):
    return make_loss(name, **options).bind(Target(np.asarray(y, float), weights), ALONE, 1)


@pytest.mark.parametrize(
    ("name", "factor", "metric", "options"),
    [
        ("squared_error", 0.5, metrics.mean_squared_error, {}),
        ("absolute_error", 1, metrics.mean_absolute_error, {}),
        ("quantile", 1, metrics.mean_pinball_loss, {"alpha": 0.9}),
        (
            "huber",
            1,
            lambda y, p, sample_weight: np.average(huber(0.05, y - p[:, 0]), weights=sample_weight),
            {},
        ),
        ("poisson", 0.5, metrics.mean_poisson_deviance, {}),
        ("gamma", 0.5, metrics.mean_gamma_deviance, {}),
        ("tweedie", 0.5, metrics.mean_tweedie_deviance, {"power": 1.3}),
        ("binary", 1, metrics.log_loss, {}),
        ("multiclass", 1, metrics.log_loss, {}),
    ],
)
def test_values_match_the_usual_metrics(name, factor, metric, options):
    case = draw_case(name, 1100)
    predictions = case.loss.link.apply(case.scores.T)
    expected = factor * metric(case.target.y, predictions, sample_weight=case.target.weights, **options)
    assert case.bind().value(case.scores) == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("quantile", [0.01, 0.25, 0.5, 0.9])
@pytest.mark.parametrize("n_leaves", [1, 7, 900])
@pytest.mark.parametrize("kind", ["normal", "few values", "every magnitude", "constant"])
def test_leaf_quantiles_are_exact(kind, n_leaves, quantile):
    rng, n_rows = np.random.default_rng(0), 3000
    y = {
        "normal": rng.normal(size=n_rows),
        "few values": rng.integers(3, size=n_rows) * 1.0,
        "every magnitude": rng.normal(size=n_rows) * 10 ** rng.uniform(-250, 300, n_rows),
        "constant": np.full(n_rows, 1e9),
    }[kind]
    leaves = rng.integers(n_leaves, size=n_rows, dtype=np.int32)
    steps = bind("quantile", y, quantile=quantile).search_leaves(np.zeros((1, n_rows)), 0, leaves, n_leaves)
    for leaf in np.unique(leaves)[:50]:
        assert steps[leaf] == pytest.approx(
            np.quantile(y[leaves == leaf], quantile, method="averaged_inverted_cdf"), rel=1e-12, abs=0
        )


def test_a_light_leaf_keeps_its_weighted_median():
    rng = np.random.default_rng(0)
    y, leaves = rng.normal(size=2000), np.arange(2000, dtype=np.int32) % 2
    weights = rng.random(2000) * np.array([1e6, 1e-6])[leaves]
    steps = bind("absolute_error", y, weights).search_leaves(np.zeros((1, 2000)), 0, leaves, 2)
    assert steps[1] == np.quantile(y[1::2], 0.5, weights=weights[1::2], method="inverted_cdf")


@pytest.mark.parametrize("name", ["squared_error", "absolute_error", "huber"])
@pytest.mark.parametrize(("scale", "shift"), [(1e-9, 0), (1e9, 0), (1, 1e9)])
def test_steps_follow_the_scale_of_the_target(name, scale, shift):
    case = draw_case("squared_error")
    plain, scaled = bind(name, case.target.y), bind(name, case.target.y * scale + shift)
    assert_allclose((scaled.baseline() - shift) / scale, plain.baseline(), atol=1e-6)
    steps = scaled.search_leaves(case.scores * scale + shift, 0, case.leaves, 5)
    assert_allclose(steps / scale, plain.search_leaves(case.scores, 0, case.leaves, 5), atol=1e-6)


@pytest.mark.parametrize(("y", "delta"), [([1, 2, 4, 8, 1e9], 3), ([0, 0, 0, 0, 10], 2), ([5, 5], 1)])
def test_huber_delta_is_positive_and_ignores_outliers(y, delta):
    assert make_loss("huber").resolve(Target(np.array(y, float)), ALONE).parameters() == {
        "huber_delta": delta
    }


@pytest.mark.parametrize(("name", "power"), [("poisson", 1), ("tweedie", 1.5), ("gamma", 2)])
@pytest.mark.parametrize("mean", [1e-30, 1e30])
def test_log_link_losses_start_at_the_mean_on_any_scale(name, power, mean):
    bound = bind(name, [0.5 * mean, 1.5 * mean])
    assert_allclose(np.exp(bound.baseline()), mean)
    assert_allclose(bound.hessian_unit(), mean ** (2 - power))


@pytest.mark.parametrize(
    ("name", "n_classes"),
    [("poisson", None), ("tweedie", None), ("log_loss", 2), ("log_loss", 3), ("exponential", 2)],
)
def test_where_there_is_no_minimum_steps_are_bounded(name, n_classes):
    bound = bind(name, np.zeros(9), n_classes=n_classes)
    assert np.isfinite(bound.baseline()).all()
    scores = np.zeros((bound.loss.n_outputs, 9))
    assert -BOUNDED_STEP <= bound.search_leaves(scores, len(scores) - 1, np.zeros(9, np.int32), 1)[0] < -1
    assert bound.search_line(scores, len(scores) - 1, np.full(9, -2.0)) == BOUNDED_STEP / 2


def test_a_distant_minimum_is_found():
    bound = bind("log_loss", [0, 1, 1], n_classes=2)
    assert_allclose(bound.search_root(np.full((1, 3), -40.0)), 40 + np.log(2))


def test_one_class_is_certain():
    bound, scores = bind("log_loss", np.zeros(5), n_classes=1), np.zeros((1, 5))
    assert_array_equal(bound.loss.link.apply(bound.baseline()[None]), [[1]])
    assert not np.any(derivatives(bound, scores))
    assert bound.value(scores) == bound.search_root(scores) == 0


def test_confident_scores_keep_their_tiny_derivatives():
    tiny = np.exp(-100)
    binary, scores = bind("log_loss", [0, 1], n_classes=2), np.array([[-100.0, 100.0]])
    assert_allclose(derivatives(binary, scores), [[[tiny, -tiny]], [[tiny, tiny]]], rtol=1e-13)
    assert_allclose(binary.value(scores), tiny, rtol=1e-13)
    multiclass, scores = bind("log_loss", [1], n_classes=3), np.array([[0.0], [100.0], [0.0]])
    assert_allclose(np.squeeze(derivatives(multiclass, scores)) / tiny, [[1, -2, 1], [1, 2, 1]], rtol=1e-13)
    assert_allclose(multiclass.value(scores), 2 * tiny, rtol=1e-13)


@pytest.mark.parametrize(
    ("name", "options", "y", "rule"),
    [
        ("poisson", {}, [0, -1, -2], "non-negative y"),
        ("poisson", {"n_targets": 2}, [[0, 0, -1], [0, -1, 0]], "non-negative y"),
        ("tweedie", {}, [0, -1, -2], "non-negative y"),
        ("gamma", {}, [1, 0, 0], "strictly positive y"),
        ("log_loss", {"n_classes": 3}, [0, 0.5, 3], "class numbers from 0 to 2"),
        ("exponential", {"n_classes": 2}, [0, 2, 1], "two classes, 0 and 1"),
        ("lambdarank", {}, [0, 32, -1], "a relevance from 0 to 31"),
        ("cox", {}, [0, -1, 1], "non-negative times"),
        ("aft", {}, [1, 0, 1], "strictly positive times"),
    ],
)
def test_a_target_out_of_range_names_the_loss_the_rule_and_the_row(name, options, y, rule):
    with pytest.raises(ValueError, match=f"loss='{name}' requires {rule}, but row 1 has"):
        make_loss(name, **options).check(Target(np.array(y, float), groups=np.zeros(3, np.int32)))


@pytest.mark.parametrize(
    ("loss", "options", "message"),
    [
        ("mse", {}, "no loss named 'mse'"),
        (3, {}, "loss must be a name"),
        (PoissonLoss, {}, "an instance of Loss"),
        ("quantile", {}, "requires quantile"),
        ("quantile", {"quantile": 1.5}, "between 0 and 1"),
        ("quantile", {"quantile": "0.5"}, "between 0 and 1"),
        ("quantile", {"quantile": [0.9, 0.1]}, "increasing"),
        ("quantile", {"quantile": []}, "increasing"),
        ("quantile", {"quantile": [0.1, 0.9], "n_targets": 2}, "requires one target"),
        ("huber", {"huber_delta": 0}, "huber_delta must be"),
        ("tweedie", {"tweedie_power": np.nan}, "tweedie_power must be"),
        ("lambdarank", {"ndcg_at": 2.5}, "ndcg_at must be"),
        ("exponential", {"n_classes": 3}, "more than two classes"),
        ("log_loss", {"n_classes": 3, "n_targets": 2}, "each must be 0 or 1"),
        ("cox", {"n_targets": 2}, "y has 2 columns"),
        ("poisson", {"n_classes": 2}, "not a loss for classes"),
        (LogLoss(), {}, "not a loss for a numeric target"),
    ],
)
def test_bad_options_are_named(loss, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        make_loss(loss, **options)


def test_every_listed_name_makes_its_loss():
    for task, names in LOSS_NAMES.items():
        for name in names:
            assert (
                make_loss(name, quantile=0.5, n_classes=2 if task == "classification" else None).name == name
            )
