"""Reading a prior in any form, and checking that it suits its parameter."""

from typing import Any

import numpy as np
import pymc as pm

from pmlik.domains import Correlations, Simplex
from pmlik.errors import InputError
from pmlik.parameters import Variable
from pmlik.priors.foreign import read_preliz, read_pymc
from pmlik.priors.prior import Prior
from pmlik.priors.text import parse


def read_prior(given: Any, name: str) -> Prior:
    if isinstance(given, Prior):
        return given
    if isinstance(given, str):
        return parse(given)
    return read_preliz(given, name) if hasattr(given, "to_pymc") else read_pymc(given, name)


def _check_numbers(prior: Prior, variable: Variable) -> None:
    arguments = list(prior.arguments.values())
    if prior.name == "LKJCorr":
        valid = prior.arguments["eta"] > 0
    elif prior.joint:
        inside = variable.domain.constrain(np.zeros(variable.domain.free_shape(variable.shape)))
        logp = prior.form.express(pm.logp, {**prior.arguments, "value": inside}, interior=False)
        valid = np.isfinite([entry.value for entry in logp.flat]).all()
    else:
        if np.broadcast_shapes(variable.shape, *map(np.shape, arguments)) != variable.shape:
            raise ValueError(f"its arguments do not fit the shape {variable.shape}")
        valid = prior.is_valid
    if not valid:
        raise ValueError("an argument is out of range")


def suit(prior: Prior, variable: Variable) -> Prior:
    """Check a prior against its parameter, and cut it to the parameter's domain."""
    if prior.flat or prior.is_jeffreys:
        return prior
    domain, problem = variable.domain, f"The prior {prior} does not suit {variable.name}"
    for kind, needed in ((Simplex, "Dirichlet"), (Correlations, "LKJCorr")):
        if isinstance(domain, kind) != (prior.name == needed):
            raise InputError(f"{problem}, which takes {domain}. {needed} is the prior for {kind()}.")
    if prior.name == "PolyaGamma":
        raise InputError(f"{problem}: its density is an infinite series that PyMC leaves to another package.")
    try:
        _check_numbers(prior, variable)
        low, high = prior.support
        if np.any(low >= domain.high) or np.any(high <= domain.low):
            raise ValueError(f"it has no mass in {domain}")
        prior = prior.within(domain)
        _check_numbers(prior, variable)
    except NotImplementedError:
        raise InputError(f"{problem}: PyMC cannot truncate it. Give a prior that lies within {domain}.") from None
    except (TypeError, ValueError, KeyError) as error:
        raise InputError(f"{problem}: {error}.") from None
    return prior
