"""Default priors for a design, scaled from the moments of its rows."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pmlik.density.rows.guess import Guess
from pmlik.design.matrices.moments import Moments
from pmlik.design.matrices.predictors import Predictor
from pmlik.priors import defaults
from pmlik.priors.prior import Prior


class Defaults(NamedTuple):
    """``centres`` holds the covariate means at which each centred prior is set."""

    priors: dict[str, Prior]
    centres: dict[str, np.ndarray]


def default_priors(guess: Guess) -> Defaults:
    design = guess.data.design
    priors, centres = _family_priors(guess) if design.family_variables else {}, {}
    index, ties = design.family.tail_index, guess.ties
    if ties and ties.tied < ties.n and isinstance(index, str) and index in priors:
        priors[index] = replace(priors[index], truncation=(ties.safe_index, math.inf))
    for predictor in design.predictors:
        for group in predictor.groups:
            priors[group.sd.name] = defaults.scale(guess.group_scale(predictor, group))
            priors |= {group.corr.name: defaults.for_domain(group.corr)} if group.corr else {}
        if moments := guess.data.moments.get(f"X:{predictor.parameter}"):
            priors |= _coefficient_priors(guess, predictor, moments)
            level = predictor.intercept if predictor.has_intercept else str(design.family.baseline)
            has_slopes = len(predictor.coefficients) > predictor.has_intercept
            if level in design.layout.index and has_slopes:
                priors[level], centres[level] = replace(priors[level], centred=True), moments.mean
    return Defaults(
        {name: replace(priors[name], scaled_from=guess.data.token) for name in design.layout.index}, centres
    )


def _coefficient_priors(guess: Guess, predictor: Predictor, moments: Moments) -> dict[str, Prior]:
    offsets = guess.data.moments.get(f"offset:{predictor.parameter}")
    level = guess.level(predictor, guess.marginal) - (offsets.mean[0] if offsets else 0.0)
    unit, priors = guess.unit(predictor), {}
    if predictor.has_intercept and predictor.intercept not in predictor.columns:
        unit = np.hypot(unit, np.abs(level).max())  # the slopes must carry the response's level
    for variable in predictor.coefficients:
        if variable.name == predictor.intercept:
            priors[variable.name] = defaults.location(level.reshape(variable.shape), unit)
        else:
            spread = unit / moments.own_spread[predictor.columns[variable.name]]
            priors[variable.name] = defaults.location(0, spread.repeat(predictor.width).reshape(variable.shape))
    return priors


def _family_priors(guess: Guess) -> dict[str, Prior]:
    family, base, sample = guess.family, guess.family.base, guess.data.sample
    with np.errstate(all="ignore"):
        typical = guess.marginal if base is family else base.starting_values(sample)
    stated, priors = family.priors(sample) if family.priors else {}, {}
    for variable in guess.data.design.family_variables:
        name = variable.name
        if name in stated:
            priors[name] = defaults.stated(stated[name])
        elif name in base.scales:
            priors[name] = defaults.scale(guess.spread_of(name))
        else:
            priors[name] = defaults.for_domain(variable, typical.get(name), guess.unit_of(name))
    return priors
