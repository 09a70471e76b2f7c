"""Choosing a sampler for a posterior."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from pmlik import limits
from pmlik.density.marginal import Expanded, as_written, expand, rule_of
from pmlik.density.posterior import Posterior
from pmlik.density.rows.expanded import how_scored, on_cubic
from pmlik.density.traits import Modes
from pmlik.errors import FitError, InputError, listing
from pmlik.inference.modes.mode import Cause, Mode, NoMaximum
from pmlik.inference.modes.search import Search
from pmlik.inference.sampling import hamiltonian, independence, nuts
from pmlik.inference.sampling.diagnostics import diagnosed
from pmlik.inference.sampling.draws import Draws
from pmlik.inference.sampling.job import Chains, Job, Patience
from pmlik.inference.sampling.proposer import Proposer, masses
from pmlik.inference.sampling.propriety import improper_names, posterior_modes, propriety_attrs
from pmlik.parallel import serial_blas

_LEAST_DRAWS = 4  # for R-hat, which splits each chain
_MOST_SEARCHED_BLIND = 60  # coordinates; past this, nutpie's own tuning is faster than a search with no guide
_WORTH_COMPILING = 500  # entries of a graph; with more, a second run on NumPy takes longer than compiling NUTS
_RIVAL_MASS = 0.005  # a mode with less would hardly move a 95% interval

type NutsRunner = Callable[[Job, nuts.Settings], Chains]


def check_size(posterior: Posterior, draws: Any, chains: Any) -> None:
    for name, count, least in (("draws", draws, _LEAST_DRAWS), ("chains", chains, 1)):
        if not isinstance(count, int | np.integer) or count < least:
            raise InputError(f"{name} must be a whole number of {least} or more, not {count!r}.")
    width = posterior.space.size + sum(math.prod(variable.shape) for variable in posterior.likelihood.derived)
    limits.require(draws * chains * width, limits.STORED_VALUES, "posterior values", "Use fewer draws or chains.")


def modes_if_any(posterior: Posterior, find: Callable[[Posterior], Search] = posterior_modes) -> Search | None:
    """A proper posterior may still have no mode, as a centred hierarchy has none."""
    is_too_large = posterior.traits.is_opaque and posterior.space.size > _MOST_SEARCHED_BLIND
    if is_too_large or posterior.traits.no_marginal:
        return None
    try:
        return find(posterior)
    except NoMaximum as failure:
        known = posterior.traits.propriety
        has_infinite_mass = known and failure.cause is Cause.UNBOUNDED and not known.may_lack_mode()
        if has_infinite_mass or (known and rule_of(posterior)):  # group effects are standardised at a mode
            raise
        return None


def _rival_modes(posterior: Posterior, search: Search | None) -> str | None:
    found = zip(search.modes, masses(search.modes), strict=True) if search else ()
    rivals = [(mode, mass) for mode, mass in found if mass > _RIVAL_MASS]
    if len(rivals) < 2:
        return None
    places = []
    for mode, mass in rivals:
        values = zip(posterior.parameters.labels, posterior.parameters.at(mode.point), strict=True)
        places.append(f"({listing((f'{k} = {v:.4g}' for k, v in values), 4)}) with about {mass:.0%} of the mass")
    return f"The posterior has several modes, which NUTS cannot weigh against each other: {'; '.join(places)}."


def _heaviest(search: Search) -> Mode:
    return search.modes[int(masses(search.modes).argmax())]


def _by_nuts(posterior: Posterior, joint: Expanded, guide: Search | None, job: Job, settings: nuts.Settings) -> Chains:
    frame = nuts.Frame(joint.target.start, None)
    if guide:
        heaviest = _heaviest(guide)
        has_effects = len(frame.centre) > len(heaviest.point)  # they are standardised around the start
        frame = nuts.Frame(frame.centre if has_effects else heaviest.point, heaviest.basis)
    compiled = posterior.likelihood.compiled_nuts(posterior.priors, *frame)
    return nuts.sample(joint.target, frame, job, settings, compiled)


def _near_the_modes(posterior: Posterior, joint: Expanded, guide: Search, job: Job) -> Chains | None:
    """By the samplers that need the posterior to be much as its modes suggest."""
    proposer = Proposer.around(joint.target, posterior.space.unwound, guide.modes)
    with serial_blas(posterior.space.size):
        chains = independence.sample(proposer, job, is_unimodal=posterior.traits.modes is Modes.ONE)
        is_plain_graph = posterior.traits.is_opaque and not rule_of(posterior)  # its NUTS is compiled, and enough
        if chains is None and not (is_plain_graph or posterior.cost.streamed or _rival_modes(posterior, guide)):
            is_nuts_quicker = posterior.traits.is_opaque and posterior.cost.entries > _WORTH_COMPILING
            effort = hamiltonian.ONE_TRY if is_nuts_quicker else hamiltonian.PERSISTENT
            return hamiltonian.sample(joint.target, _heaviest(guide), job, effort)
    return chains


def _from_cubic(posterior: Posterior, guide: Search, job: Job) -> Run | None:
    """A run that fails its checks is repeated on the rows themselves."""
    if len(guide.modes) > 1:
        return None
    quick = on_cubic(posterior, guide.best.point, guide.best.basis, job.count)
    if quick is posterior:
        return None
    proposer = Proposer.around(quick, posterior.space.unwound, guide.modes)
    with serial_blas():
        chains = independence.sample(proposer, job, is_unimodal=posterior.traits.modes is Modes.ONE)
    return Run(Expanded(quick), replace(chains, attrs={**chains.attrs, **how_scored(quick)})) if chains else None


class Run(NamedTuple):
    """The ``chains`` are in the coordinates of the ``joint``."""

    joint: Expanded
    chains: Chains
    problems: Sequence[str] = ()


def as_draws(posterior: Posterior, run: Run, job: Job) -> Draws:
    joint, chains, problems = run
    if posterior.traits.is_opaque and (flat := improper_names(posterior)):
        problems = [
            *problems,
            f"The flat prior on {listing(flat)} is improper, and for a wrapped model pmlik does not verify that the "
            "posterior is proper. No sampler diagnostic would show it. Proper priors settle the question.",
        ]
    attrs = {**how_scored(posterior), **chains.attrs, **propriety_attrs(posterior)}
    points = posterior.space.canonical(joint.points(chains.points)[:, : posterior.space.size])
    draws = Draws(posterior, points, job.chains, joint.effects(chains.points), chains.stats, attrs, tuple(problems))
    return diagnosed(replace(draws, efficiency=chains.efficiency))


def _in_own_coordinates(posterior: Posterior, written: Posterior, job: Job, settings: nuts.Settings | None) -> Run:
    """A hierarchy as the user wrote it. Its joint mode, if any, is no guide to its mass."""
    joint, sampler = Expanded(written, lambda points: points[:, posterior.space.size :]), posterior.traits.own_sampler
    if sampler is None:
        return Run(joint, _by_nuts(written, joint, None, job, settings or nuts.Settings()))
    if settings:
        raise InputError("NUTS cannot sample discrete variables. Leave out its settings, or use method='pymc'.")
    points, diverging = sampler(posterior, job.draws, job.chains, int(job.rng.integers(2**31)))
    return Run(joint, Chains(points, {"diverging": diverging}, {"method": "pymc"}))


def sample(
    posterior: Posterior,
    search: Search | None,
    job: Job,
    settings: nuts.Settings | None = None,
    quicker_nuts: NutsRunner | None = None,
) -> Draws:
    """Sample a posterior, Jacobian included, whose modes are `modes_if_any`. ``settings`` ask for NUTS."""
    return as_draws(posterior, run_sampler(posterior, search, job, settings, quicker_nuts), job)


def run_sampler(
    posterior: Posterior,
    search: Search | None,
    job: Job,
    settings: nuts.Settings | None = None,
    quicker_nuts: NutsRunner | None = None,
) -> Run:
    is_expanded = search or posterior.traits.has_hyperparameters
    joint = expand(posterior, search.best.point if search else posterior.start) if is_expanded else Expanded(posterior)
    # Mass near an unexpected spike, or in a funnel's neck, is invisible from the modes.
    may_hide_mass = search and search.set_aside and not posterior.traits.always_unbounded
    guide = None if may_hide_mass else search
    if guide and not settings and (run := _from_cubic(posterior, guide, job)):
        return run
    if guide and not settings and (chains := _near_the_modes(posterior, joint, guide, job)):
        return Run(joint, chains)
    if posterior.cost.streamed:
        raise FitError(
            "This posterior is too far from Gaussian for the independence sampler, and NUTS would need "
            "thousands of passes over the Dask data. Use laplace(), stronger priors, or data in memory."
        )
    rivals = _rival_modes(posterior, search)
    if rivals and not settings:
        raise FitError(f"{rivals} Use priors that rule all but one out, or method='nuts' to explore the heaviest.")
    is_slow = rule_of(posterior) or posterior.traits.is_opaque or posterior.traits.has_hyperparameters
    if job.patience < (Patience.MINUTES if is_slow else Patience.SECONDS):
        raise FitError("it is too far from Gaussian for the quick samplers, and NUTS would take too long")
    problems = [rivals] if rivals else []
    if written := as_written(posterior):
        return _in_own_coordinates(posterior, written, job, settings)._replace(problems=problems)
    run_nuts = quicker_nuts or partial(_by_nuts, posterior, joint, guide)
    return Run(joint, run_nuts(job, settings or nuts.Settings()), problems)
