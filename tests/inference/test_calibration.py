import pytest

from tests.calibration import MODELS, calibrate


@pytest.mark.parametrize("n", [6, 60])
@pytest.mark.parametrize("name", MODELS)
def test_the_default_sampler_is_calibrated(name, n):
    p_values, coverage, _ = calibrate(name, n, repeats=50)
    assert p_values.min() > 2e-4  # about 1% over all of the 46 comparisons
    assert coverage.min() > 0.72
