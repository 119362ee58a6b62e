import numpy as np
import pytest
from scipy.stats import chi2

from rankshift.stats.events import rate_interval


def test_no_false_alarm_at_all_gives_poissons_exact_bound():
    high = chi2.ppf(0.975, 2) / 2 / 20
    assert rate_interval(np.zeros(20), np.ones(20), 0.025) == pytest.approx((0, 0, high))


def test_the_interval_covers_a_rate_that_varies_much_between_videos():
    samples = np.random.default_rng(0).negative_binomial(0.5, 0.2, (400, 30)).astype(float)
    _, low, high = np.transpose([rate_interval(own, np.ones(30), 0.025) for own in samples])
    assert 0.93 <= np.mean((low <= 2) & (high >= 2)) < 1
