"""The methods against their definitions, worked the slow way."""

import numpy as np
import pytest
from scipy import linalg, stats

from offnorm.models.drift import drift_directions, wander_factor
from offnorm.models.gaussian import fill
from offnorm.models.limits import (
    Budget,
    control_limits,
    effective_sample_size,
    kde_limit,
    student_bound,
)
from offnorm.models.monitors import mdngnpe, mpnmf
from offnorm.models.monitors.innovations.predictor import NONE_MISSING
from offnorm.models.settings import Settings
from tests.support.toy_plants import continuous, smooth_noise


@pytest.fixture
def z():
    x = continuous(300, seed=1).values
    return (x - x.mean(axis=0)) / x.std(axis=0)


def test_a_kde_limit_is_near_the_true_quantile():
    sample = np.random.default_rng(0).chisquare(5, 20_000)
    assert kde_limit(sample, 0.01) == pytest.approx(stats.chi2.isf(0.01, 5), rel=0.04)


def test_a_slow_statistic_gets_a_wider_margin_than_the_same_values_shuffled():
    rng = np.random.default_rng(0)
    slow = np.exp(smooth_noise(rng, 1000, 0.99))
    assert kde_limit(slow, 0.005) > 1.2 * kde_limit(rng.permutation(slow), 0.005)


def test_effective_sample_size_tells_noise_from_a_trend():
    x = np.column_stack([np.random.default_rng(0).standard_normal(1000), np.arange(1000.0)])
    noise, trend = effective_sample_size(x)
    assert noise > 400
    assert trend < 3


def test_students_bound_is_the_normal_one_for_many_samples_and_wider_for_few():
    many, few = student_bound(np.array([1e9, 3.0]), 0.001)
    assert many == pytest.approx(stats.norm.isf(0.001), rel=1e-4)
    assert few > 2 * many


def limits_for(excess):
    budget = Budget.of(None, len(excess), Settings(), share=1.0)
    return control_limits(excess[:, None], np.ones((1, excess.shape[1])), budget)[0]


def test_a_limit_lies_beyond_a_peak_that_recurs_but_not_beyond_a_lone_one():
    excess = np.zeros((12_000, 3))
    for start in range(500, 12_000, 1000):
        excess[start : start + 10, 0] = 5.0
    excess[7000:7010, 1] = 5.0
    recurring, lone, calm = limits_for(excess)
    assert recurring > 5
    assert lone == calm == 1


def test_a_peak_shorter_than_the_on_delay_sets_no_limit():
    excess = np.zeros((12_000, 3))
    excess[100::200] = 50.0
    assert (limits_for(excess) == 1).all()


def test_limits_widen_where_the_later_history_kept_outdoing_the_earlier():
    rng = np.random.default_rng(0)
    peaks = np.abs(smooth_noise(rng, (6000, 6), 0.9)) * np.geomspace(1, 100, 6000)[:, None]
    shuffled = rng.permutation(peaks.reshape(-1, 50, 6)).reshape(peaks.shape)
    assert (limits_for(peaks) > 1.5 * limits_for(shuffled)).all()


def test_only_a_plant_with_a_long_memory_gets_wider_limits():
    rng = np.random.default_rng(0)
    assert wander_factor(smooth_noise(rng, (5000, 6), 0.3)) == 1
    assert wander_factor(smooth_noise(rng, (5000, 6), 0.995)) > 5


def test_a_drift_takes_along_only_the_tags_that_have_moved_with_it():
    x = 0.2 * np.random.default_rng(0).standard_normal((2000, 3))
    x[:, :2] += np.outer(np.linspace(-1.7, 1.7, 2000), [1, -1])
    first = drift_directions(x)[0]
    assert abs(first[0]) > 5
    assert first[1] == pytest.approx(-first[0], rel=0.1)
    assert abs(first[2]) < 0.05


def test_a_missing_value_is_filled_with_its_regression_on_the_rest(z):
    holed = z.copy()
    holed[:, 0] = np.nan
    predicted = z[:, 1:] @ np.linalg.lstsq(z[:, 1:], z[:, 0])[0]
    np.testing.assert_allclose(fill(holed, np.linalg.inv(z.T @ z))[:, 0], predicted, atol=1e-9)


def test_residuals_without_a_tag_are_those_of_the_gaussian_without_it(model):
    predictor = model.modes[0].sections[0].monitors[1].predictor
    covariance = np.linalg.inv(predictor.dynamic[0])
    marginal = np.linalg.inv(covariance[1:, 1:])[:, 0]
    weights = predictor.operator(0, np.array([0]))[1:, 1]
    np.testing.assert_allclose(weights / weights[0], marginal / marginal[0], atol=1e-8)
    whole = predictor.operator(0, NONE_MISSING)[:, 1]
    assert whole @ covariance @ whole == pytest.approx(1)


def test_gnpe_solves_the_papers_eigenproblem(z):
    weights = np.zeros((len(z), len(z)))
    for i, row in enumerate(z):
        near = np.argsort(((z - row) ** 2).sum(axis=1))[1:11]
        gram = (row - z[near]) @ (row - z[near]).T
        w = np.linalg.solve(gram + 1e-3 * np.trace(gram) * np.eye(10), np.ones(10))
        weights[i, near] = w / w.sum()
    errors = z - weights @ z
    b = linalg.eigh(z.T @ z, errors.T @ errors)[1][:, -3:]
    y = z @ b
    t2 = (y @ np.linalg.inv(y.T @ y / len(y)) * y).sum(axis=1)
    spe = ((z - z @ b @ np.linalg.solve(b.T @ b, b.T)) ** 2).sum(axis=1)
    found = mdngnpe.learn(z, 0, 3, 0, np.zeros(8)).statistics(z)
    np.testing.assert_allclose(found, np.column_stack([t2, spe]), rtol=1e-5)


def test_a_deeper_layer_sees_a_curved_relation_that_the_first_cannot():
    rng = np.random.default_rng(0)
    angle = rng.uniform(0, 2 * np.pi, 1000)
    ring = np.column_stack([np.cos(angle), np.sin(angle)]) + rng.normal(0, 0.01, (1000, 2))
    flat, deep = (mdngnpe.learn(ring, 0, 2, depth, np.full(2, 1e-6)) for depth in (0, 1))
    inside = np.zeros((1, 2))
    assert flat.statistics(inside)[0, 0] < flat.statistics(ring)[:, 0].min()
    assert deep.statistics(inside)[0, 1] > np.median(deep.statistics(ring)[:, 1]) / 10
    assert len(deep.layers[1].centre) == 5


def test_pnmf_stays_non_negative_and_finds_the_parts():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 1, (400, 2)).repeat(3, axis=1) + rng.uniform(0, 0.02, (400, 6))
    w = mpnmf.pnmf(x.T @ x, np.linalg.eigh(np.cov(x.T))[1][:, -2:])
    assert (w >= 0).all()
    assert np.linalg.norm(x - x @ w @ w.T) < 0.03 * np.linalg.norm(x)


def test_bic_is_the_papers_fusion_of_the_blocks(z):
    monitor = mpnmf.fit_printed(z, blocks=2)
    rows = z[:20] * 1.5
    ratios = monitor.ratios(rows)
    normal, faulty = np.exp(-ratios), np.exp(-1 / ratios)
    posterior = 0.01 * faulty / (0.01 * faulty + 0.99 * normal)
    expected = (faulty * posterior).sum(axis=2) / faulty.sum(axis=2)
    np.testing.assert_allclose(monitor.bic(rows), expected, rtol=1e-6, atol=1e-12)


def test_the_printed_n2_sees_only_upward_shifts(z):
    monitor = mpnmf.fit_printed(z, blocks=1)
    assert (monitor.bic(z + 2)[:, 0] > mpnmf.ALPHA).mean() > 0.9
    assert (monitor.bic(z - 2)[:, 0] > mpnmf.ALPHA).mean() == 0
