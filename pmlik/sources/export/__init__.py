"""A design, its priors and its rows as an ordinary PyMC model."""

from typing import Any

import pymc as pm

from pmlik.density.posterior import Posterior
from pmlik.density.rows.data import RowData
from pmlik.density.rows.jeffreys import Jeffreys
from pmlik.density.rows.priors import RowPriors
from pmlik.marks import Marks, mark
from pmlik.priors.prior import JEFFREYS
from pmlik.sources.export.jeffreys import log_jeffreys
from pmlik.sources.export.parameters import Parameters
from pmlik.sources.export.response import Response


def export(data: RowData, priors: RowPriors, posterior: Posterior) -> Any:
    likelihood = posterior.likelihood
    variables = [*data.design.layout.variables, *posterior.space.variables, *likelihood.derived, *likelihood.observed()]
    coords = {dim: along for variable in variables for dim, along in variable.coords.items()}
    with pm.Model(coords=coords, model=None) as model:
        parameters = Parameters(data.design, priors, posterior, model)
        parameters.add()
        Response(data, parameters.values, posterior, model).add()
        potentials = {JEFFREYS.name: "prior"} if isinstance(priors, Jeffreys) else {}
        for name in potentials:
            pm.Potential(name, log_jeffreys(data, parameters.values))
    latent = frozenset(group.offsets.name for group in data.design.groups)
    if lower := {name for name, prior in priors.stated.items() if any(map(priors.is_lower, prior.pieces))}:
        # In PyMC, a centred intercept's prior depends on the slopes.
        latent |= lower | {name for name, prior in priors.stated.items() if prior.centred}
    defaults = frozenset(name for name, prior in priors.stated.items() if prior.default)
    return mark(model, Marks(latent, parameters.start, defaults, potentials))
