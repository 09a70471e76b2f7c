import numpy as np
import pytest
from scipy import special, stats

from tests.calibration import MODELS, MULTILEVEL, calibrate, calibrate_multilevel
from tests.lengths import long_except

REPEATS = 50


def is_calibrated(ranks):
    """A rank's normal score has variance 1 if the posterior's width is right, which tells more than coverage does."""
    scores = special.ndtri(ranks.clip(1e-4, 1 - 1e-4))
    low, high = stats.chi2.interval(1 - 1e-3, len(scores))  # for one parameter; their mean varies no more
    return low < (scores**2).sum(axis=0).mean() < high and stats.kstest(ranks, "uniform").pvalue.min() > 4e-4


@pytest.mark.parametrize("name", long_except(MODELS, "gamma", "censored weibull"))
def test_the_default_sampler_is_calibrated(name):
    runs = [calibrate(name, n, REPEATS) for n in (6, 60)]
    assert is_calibrated(np.vstack([run.ranks for run in runs]))
    assert sum(run.warned for run in runs) <= 2


@pytest.mark.parametrize("name", long_except(MULTILEVEL, "normal random slopes, 12 groups of 8"))
def test_multilevel_posteriors_are_calibrated(name):
    run = calibrate_multilevel(name, 10)  # each takes up to a second or two
    assert is_calibrated(run.ranks) and run.warned <= 1


def test_a_posterior_a_third_too_narrow_or_half_an_sd_off_would_fail():
    scores = special.ndtri((np.arange(2 * REPEATS)[:, None] + 0.5) / (2 * REPEATS))
    assert is_calibrated(special.ndtr(scores))
    assert not is_calibrated(special.ndtr(1.3 * scores))
    assert not is_calibrated(special.ndtr(scores + 0.55))
