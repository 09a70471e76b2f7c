"""Mass that the modes give no sign of."""

from dataclasses import replace

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import special, stats

import pmlik
from pmlik.inference.progress import Progress
from pmlik.inference.sampling import scouts
from pmlik.inference.sampling.job import Job
from pmlik.inference.sampling.proposer import Proposer

RNG = np.random.default_rng(0)


@pytest.mark.parametrize("product", [False, True])
def test_a_sign_symmetry_has_both_modes(product):
    with pm.Model() as model:
        a = pm.Normal("a", 2, 10)
        if product:
            b = pm.Normal("b", 0, 10)
            pm.Normal("size", b**2, 1, observed=100.0)
        pm.Normal("y", a * b if product else a**2, 1, observed=np.full(10, 100.0))
    draws = pmlik.wrap(model).sample(random_seed=0)["posterior"]["a"]
    assert (draws < 0).mean() == pytest.approx(special.expit(-0.4), abs=0.04)


def saturating():
    """As the rate falls, a larger size makes up for it, along a thin curved ridge."""
    x = np.linspace(0, 1, 30)
    y = -np.expm1(-2.2 * x) + 0.09 * stats.norm.ppf((RNG.permutation(30) + 0.5) / 30)
    with pm.Model() as model:
        pm.Normal("y", -pm.HalfNormal("size", 10) * pt.expm1(-pm.HalfNormal("rate", 3) * x), 0.2, observed=y)
    log_size, log_rate = np.meshgrid(np.linspace(-1.5, 4, 500), np.linspace(-4.5, 3, 600))
    size, rate = np.exp([log_size, log_rate])
    logs = stats.norm.logpdf(y, -size[..., None] * np.expm1(-rate[..., None] * x), 0.2).sum(axis=-1)
    return pmlik.wrap(model), size, special.softmax(logs - size**2 / 200 - rate**2 / 18 + log_size + log_rate)


def test_a_ridges_tail_keeps_its_mass():
    model, size, mass = saturating()
    order = np.argsort(size, axis=None)
    top = size.ravel()[order][np.searchsorted(mass.ravel()[order].cumsum(), 0.975)]
    shares = [(model.sample(random_seed=seed)["posterior"]["size"] > top).mean() for seed in range(4)]
    assert shares == pytest.approx([0.025] * 4, abs=0.012)


def test_scouts_find_what_a_narrow_proposal_misses_and_nothing_beside_a_good_one():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("a", shape=3), 1, observed=np.zeros(3))
    wrapped, job = pmlik.wrap(model), Job(1000, 4, np.random.default_rng(0), Progress(""))
    workings = wrapped._workings
    good = Proposer.around(workings.posterior, workings.posterior.space.unwound, workings.modes.modes)
    assert scouts.with_missed_mass(good, job) is None
    assert scouts.with_missed_mass(replace(good, basis=good.basis * [0.25, 1, 1]), job) is not None


def test_only_the_priors_at_fault_are_widened():
    with pm.Model() as model:
        pm.Bernoulli("y", logit_p=pm.Normal("a", 0, 1), observed=np.ones(6))
        pm.Normal("w", pm.Normal("b", 0, 1), 1, observed=[1.0, 2])
    table, a = pmlik.wrap(model).influence(0).table, np.linspace(-8, 60, 20_001)
    stated, wide = (special.softmax(6 * special.log_expit(a) - (a / sd) ** 2 / 2) for sd in (1, 10))
    assert table["reference"].to_dict() == {"a": "widened", "b": "flat"}
    assert table.loc["a", "shift"] == pytest.approx(
        (stated - wide) @ a / np.sqrt(stated @ a**2 - (stated @ a) ** 2), rel=0.1
    )
    assert table.loc["b", "shift"] == pytest.approx(-0.5 * np.sqrt(3), abs=0.08)
