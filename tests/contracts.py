"""What every `Target` must do, and what every wrapped density must equal."""

from dataclasses import replace

import numpy as np
import pytest
from pymc.model.transform.conditioning import remove_value_transforms

STEP = 1e-3


def assert_is_a_target(target, width=1.0):
    """Value, gradient and curvature agree with each other and with differences, with any kinks rounded."""
    target, rng = target.smoothed(width), np.random.default_rng(0)
    basis, size = target.basis, len(target.start)
    point = target.start + 0.01 * target.unitless + 0.1 * basis @ rng.normal(size=size)
    moves, local, (value, gradient) = STEP * basis.T, target.curvature(point, basis), target.gradient(point)
    slopes = (target.value(point + moves) - target.value(point - moves)) / (2 * STEP)
    bends = np.array([target.gradient(point - move)[1] - target.gradient(point + move)[1] for move in moves]) @ basis

    assert np.isfinite(value)
    assert [value, local.value] == pytest.approx([target.value(point[None])[0]] * 2, rel=1e-12)
    assert gradient @ basis == pytest.approx(local.gradient, rel=1e-9, abs=1e-9)
    assert local.gradient == pytest.approx(slopes, rel=1e-5, abs=1e-5)
    assert local.precision == pytest.approx(bends / (2 * STEP), rel=1e-4, abs=1e-4)

    fewer = rng.normal(size=(size, max(size - 1, 1))) / np.sqrt(size)
    along = target.curvature(point, basis @ fewer)
    assert along.gradient == pytest.approx(local.gradient @ fewer, rel=1e-5, abs=1e-5)
    assert along.precision == pytest.approx(fewer.T @ local.precision @ fewer, rel=1e-4, abs=1e-4)


def assert_is_pymcs_density(wrapped):
    """PyTensor's own evaluation of ``compile_logp``, which shares nothing with pmlik's algebra."""
    model, posterior = wrapped.pymc, wrapped.source.posterior
    steps = np.random.default_rng(0).normal(size=(3, len(posterior.start))) * [[0], [0.2], [0.2]]
    points = posterior.start + steps @ posterior.basis.T
    names = {rv.name: model.rvs_to_values[rv].name for rv in model.free_RVs}
    for jacobian in (False, True):
        logp = model.compile_logp(jacobian=jacobian, mode="FAST_COMPILE")
        with np.errstate(all="ignore"):  # PyTensor computes both branches of a switch
            theirs = [logp({names[name]: point[at] for name, at in posterior.space.index.items()}) for point in points]
        assert np.isfinite(theirs[0])
        assert replace(posterior, jacobian=jacobian).value(points) == pytest.approx(np.array(theirs), rel=1e-9)


def assert_same_height_in_pymc(model):
    """By PyTensor's own evaluation of ``model.pymc``, at the MAP and at two points around it."""
    exported, ours = model.pymc, model.find_MAP()
    posterior, mode = ours.posterior, ours.mode
    steps = np.random.default_rng(0).normal(size=(3, len(mode.point))) * [[0], [1], [1]]
    points = posterior.space.canonical(mode.point + steps @ mode.basis.T)
    natural = posterior.space.natural(points)
    plain = remove_value_transforms(exported)
    logp = plain.compile_logp(mode="FAST_COMPILE")
    with np.errstate(all="ignore"):  # PyTensor computes both branches of a switch
        theirs = [logp({rv.name: natural[rv.name][at] for rv in plain.free_RVs}) for at in range(len(points))]
    assert posterior.value(points) == pytest.approx(np.array(theirs), abs=1e-6)
