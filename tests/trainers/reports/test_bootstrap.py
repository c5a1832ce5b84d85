import numpy as np
import pytest

from trainers.reports.bootstrap import estimate, interquartile_mean, mean


@pytest.mark.parametrize(
    ("scores", "expected"),
    [
        ([7], 7),
        ([1, 2, 9], 4),
        ([100, 1, 2, 4], 3),
        ([1, 2, 3, 7, 100], 4),
        ([0, 1, 2, 3, 4, 5, 60], 3),
        ([-90, -80, 1, 2, 3, 6, 80, 99], 3),
    ],
)
def test_the_iqm_drops_a_quarter_of_the_scores_at_each_end(scores, expected):
    assert estimate(interquartile_mean, scores).value == expected


def test_the_interval_of_a_mean_of_zeros_and_ones_is_the_binomials():
    """Binomial(20, 1/2) has 2.1% of its mass below 6, and 5.8% at or below it."""
    assert estimate(mean, [0, 1] * 10) == (0.5, (6 / 20, 14 / 20))


def test_the_interval_of_many_seeds_is_near_two_standard_errors():
    scores = np.random.default_rng(1).normal(50, 10, 100)
    low, high = estimate(mean, scores).interval
    assert (high - low) / 2 == pytest.approx(1.96 * scores.std() / 10, rel=0.04)


@pytest.mark.parametrize("statistic", [mean, interquartile_mean])
def test_an_interval_holds_its_estimate_and_does_not_depend_on_the_seeds_order(statistic):
    random = np.random.default_rng(0)
    for count in range(2, 14):
        scores = random.exponential(size=count)
        value, (low, high) = result = estimate(statistic, scores)
        assert scores.min() - 1e-9 <= low < value < high <= scores.max() + 1e-9
        assert estimate(statistic, random.permutation(scores)) == result
