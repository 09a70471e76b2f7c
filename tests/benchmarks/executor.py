"""pmlik's NumPy executor for wrapped graphs, beside PyTensor's Numba with a warm disk cache."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.pytensorf import join_nonshared_inputs

import pmlik
from tests.benchmarks.breadth import curve
from tests.benchmarks.timing import against

POINTS = 4000


def _numba(model):
    [logp], point = join_nonshared_inputs(model.initial_point(), [model.logp()], model.value_vars)
    value = pm.compile([point], logp, mode="NUMBA")
    value.trust_input = True
    curvature = pm.compile([point], [logp, pt.grad(logp, point), pt.hessian(logp, point)], mode="NUMBA")
    start = np.ones(len(model.value_vars))
    value(start), curvature(start)
    return value, curvature


def _ours(model):
    posterior = pmlik.wrap(model).source.posterior
    posterior.value(posterior.start[None]), posterior.curvature(posterior.start, posterior.basis)
    return posterior


def executor():
    for n in (100, 10_000):
        yield from _at_size(n)


def _at_size(n):
    model = curve(n)[2]
    (value, curvature), ours = _numba(model), _ours(model)
    points = 1 + 0.1 * np.random.default_rng(0).normal(size=(POINTS, len(ours.start)))
    works = {
        "getting ready": (lambda: _ours(model), lambda: _numba(model)),
        "one Hessian": (lambda: ours.curvature(points[0], ours.basis), lambda: curvature(points[0])),
        f"{POINTS:,} values": (lambda: ours.value(points), lambda: [value(point) for point in points]),
    }
    for work, (own, theirs) in works.items():
        yield against(f"{work}, {n:,} rows", own, {"Numba": theirs})


SECTIONS = (executor,)
