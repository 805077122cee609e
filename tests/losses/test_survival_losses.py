import dataclasses

import numpy as np
import pytest
from loss_cases import derivatives, draw_case, every_result
from numpy.testing import assert_allclose
from scipy.special import logsumexp
from scipy.stats import logistic

from fastgbdt.losses import AcceleratedFailureTime, Target, make_loss
from fastgbdt.losses.survival import survival_curves
from fastgbdt.parallel.reducer import ALONE


@pytest.mark.parametrize("spread", [0, 10])
def test_cox_matches_brute_force_however_far_the_scores_spread(spread):
    case = draw_case("cox")
    time, weights, event = case.target.y, case.target.weights, case.target.event
    score = case.scores[0] - spread * time
    log_at_risk = np.array([logsumexp(score[time >= t], b=weights[time >= t]) for t in time])
    bound = case.bind()
    assert bound.value(score[None]) == pytest.approx(
        np.average(event * (log_at_risk - score), weights=weights)
    )

    def log_hazard(t):
        return logsumexp(-log_at_risk, b=weights * event * (time <= t))

    expected = np.exp(score + [log_hazard(t) for t in time])
    assert_allclose(derivatives(bound, score[None])[0][0], weights * (expected - event), atol=1e-10)
    times, log_hazards = bound.baseline_hazard(score[None])
    assert_allclose(times, np.unique(time[event]))
    assert_allclose(log_hazards, [log_hazard(t) for t in times])


@pytest.mark.parametrize("name", ["cox", "aft"])
def test_no_events_at_all(name):
    case = draw_case(name)
    case = case._replace(target=dataclasses.replace(case.target, event=np.zeros(203, bool)))
    assert all(np.isfinite(part).all() for part in every_result(case))


@pytest.mark.parametrize("name", ["cox", "aft"])
def test_a_leaf_without_events_takes_a_bounded_step_that_helps(name):
    case = draw_case(name)
    case.target.event[case.leaves == 1] = False
    bound = case.bind()
    scores = bound.offset() + bound.baseline()
    steps = bound.search_leaves(scores, 0, case.leaves, 5)
    assert abs(steps).argmax() == 1
    assert abs(steps).max() <= 5
    assert bound.value(scores + steps[case.leaves]) < bound.value(scores)


def test_failure_time_is_the_logistic_likelihood():
    case = draw_case("aft")
    noise, log_times = logistic(case.scores[0], case.loss.scale), np.log(case.target.y)
    likelihoods = np.where(case.target.event, noise.logpdf(log_times), noise.logsf(log_times))
    assert case.bind().value(case.scores) == pytest.approx(
        -np.average(likelihoods, weights=case.target.weights)
    )


def test_failure_time_recovers_the_scale_of_the_noise():
    rng = np.random.default_rng(0)
    score, censoring = rng.normal(20, 2, (2, 20_000))
    log_times = rng.logistic(score, 0.3)
    target = Target(np.exp(np.minimum(log_times, censoring)), event=log_times < censoring)
    bound = AcceleratedFailureTime().bind(target, ALONE, 1)
    assert bound.residual_scale(score[None]) == pytest.approx(0.3, rel=0.03)


@pytest.mark.parametrize("name", ["cox", "aft"])
def test_survival_curves_match_the_process_that_made_the_data(name):
    rng, times = np.random.default_rng(0), np.array([0, 0.3, 1, 2.5])
    score, censoring, probes = rng.normal(size=20_000), rng.exponential(3, 20_000), np.array([-1.0, 0.5])
    if name == "cox":
        lives, expected = rng.exponential(np.exp(-score)), np.exp(-np.outer(np.exp(probes), times))
    else:
        lives, expected = np.exp(rng.logistic(score, 0.5)), 1 / (1 + np.outer(np.exp(-probes), times) ** 2)
    bound = make_loss(name).bind(Target(np.minimum(lives, censoring), event=lives < censoring), ALONE, 1)
    assert_allclose(survival_curves(name, bound.extras(score[None]), probes, times), expected, atol=0.01)


@pytest.mark.parametrize(
    ("name", "extras", "times", "message"),
    [
        ("poisson", {}, 1, "need loss='cox' or 'aft'"),
        ("cox", {}, 1, "need event_times"),
        ("cox", {"event_times": [1, 2], "log_hazards": [0]}, 1, "one of log_hazards for each"),
        ("cox", {"event_times": [1], "log_hazards": [np.nan]}, 1, "finite"),
        ("aft", {"residual_scale": [0]}, 1, "one positive number"),
        ("aft", {"residual_scale": [1]}, [1, np.nan], "times must be"),
    ],
)
def test_faults_in_survival_curves_are_named(name, extras, times, message):
    with pytest.raises(ValueError, match=message):
        survival_curves(name, extras, np.zeros(2), times)
