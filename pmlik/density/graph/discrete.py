"""A model with discrete free variables, by PyMC's own samplers."""

import logging
from typing import Any

import numpy as np
import pymc as pm

from pmlik.density.graph.copies import copy_of
from pmlik.density.graph.priors import GraphPriors
from pmlik.density.posterior import Posterior
from pmlik.parameters import flatten


def _under(priors: GraphPriors) -> Any:
    """The model, with a Potential for each prior that is flat or widened."""
    model = copy_of(priors.model.terms.model)
    with model:
        for name in sorted(priors.flat):
            variable = model[name]
            change = -(pm.logp(variable, variable) if variable in model.free_RVs else variable).sum()
            if (wide := priors.widened.get(name)) is not None:
                transform, inputs = model.rvs_to_transforms[variable], variable.owner.inputs
                free = transform.forward(variable, *inputs) if transform else variable
                change += pm.logp(pm.Normal.dist(*wide), free.ravel()).sum()
                change -= transform.log_jac_det(free, *inputs).sum() if transform else 0
            pm.Potential(f"reference for {name}", change)
    return model


def by_pymc(posterior: Posterior, draws: int, chains: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Points of the parameters and then the latent variables, and which of them diverged."""
    priors, logger = posterior.priors, logging.getLogger("pymc")
    assert isinstance(priors, GraphPriors)
    terms, level = priors.model.terms, logger.level
    logger.setLevel(logging.ERROR)  # the draws are diagnosed by the caller
    try:
        settings = {"random_seed": seed, "progressbar": False, "compute_convergence_checks": False}
        tree = pm.sample(
            draws, chains=chains, cores=1, model=_under(priors), var_names=list(terms.variables), **settings
        )
    finally:
        logger.setLevel(level)
    values = {name: tree["posterior"][name].values.reshape(chains * draws, -1) for name in terms.variables}
    diverging = tree["sample_stats"].get("diverging")
    diverged = np.zeros((chains * draws, 1), dtype=bool) if diverging is None else diverging.values
    return terms.forward(flatten(terms.variables.values(), values))[0], diverged.reshape(chains * draws, -1).any(axis=1)
