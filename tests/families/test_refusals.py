"""A refusal names what the user may have meant."""

import pytest

import pmlik


def test_fractional_weights_name_the_other_meanings():
    with pytest.raises(pmlik.InputError, match=r"1\.5 in row 1.*precision=.*se=.*exposure=.*trials=.*Survey"):
        pmlik.iid([1.0, 2, 4], "normal", weights=[1, 1.5, 2])
    with pytest.raises(pmlik.InputError, match=r"trials are whole numbers of 0 or more\.$"):
        pmlik.iid([1, 1, 1], "binomial", trials=[1, 1.5, 2])
