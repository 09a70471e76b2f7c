"""NUTS for a small built model, on its PyMC form. On so few rows, a density in Python is nearly all overhead."""

from dataclasses import replace
from functools import partial

from pmlik.families import name_of
from pmlik.inference.sampling import choice, nuts
from pmlik.inference.sampling.job import Chains, Job
from pmlik.sources.built import Built
from pmlik.sources.source import Source
from pmlik.sources.wrapped import Wrapped

_MOST_OBSERVATIONS, _LEAST_DRAWS = 2000, 2000


def _sample(built: Built, job: Job, settings: nuts.Settings) -> Chains:
    posterior = replace(Wrapped.of(built.pymc(), [], {}).posterior, jacobian=True)
    draws = choice.sample(posterior, choice.modes_if_any(posterior), job, settings)
    points, _ = built.points_of(draws.tree(log_likelihood=False)["posterior"].to_dataset())
    lp = replace(built.posterior, jacobian=True).value(points)
    return Chains(points, {**draws.stats, "lp": lp}, draws.attrs)


def compiled_nuts(source: Source, job: Job) -> choice.NutsRunner | None:
    """None where our own coordinates mix better, and for censoring or a user's family, which may not compile."""
    if not isinstance(source, Built) or source.design.groups or source.hyperparameters or source.design.family.bounds:
        return None
    rows = source.data.rows.rows
    is_plain = rows.in_memory and not source.data.rows.has_limits and name_of(source.design.family.base)
    repays_compiling = rows.n <= _MOST_OBSERVATIONS and job.count >= _LEAST_DRAWS
    return partial(_sample, source) if is_plain and repays_compiling else None
