"""Reading a prior from a PyMC or PreliZ distribution."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.printing import str_for_dist

from pmlik.algebra.translate import translate
from pmlik.errors import InputError
from pmlik.internals import rvs_in_graph
from pmlik.priors import catalogue
from pmlik.priors.form import is_logit_normal
from pmlik.priors.interpolated import interpolated
from pmlik.priors.prior import Prior

# Where PyMC's operation takes other parameters than its constructor does.
_CONSTRUCTORS: dict[str, Callable[..., dict[str, Any]]] = {
    "Exponential": lambda scale: {"lam": 1 / scale},
    "Gamma": lambda alpha, scale: {"alpha": alpha, "beta": 1 / scale},
    "HalfNormal": lambda loc, sigma: {"sigma": sigma},
    "LKJCorr": lambda *inputs: {"eta": inputs[-1]},
}
_MIXTURES = ("MixtureRV", "MarginalMixtureRV")
_WRAPPERS = (*_MIXTURES, "TruncatedRV")
_COMPARED_AT = np.array([0.05, 0.3, 0.6, 0.9])  # quantiles
_SAME_LOG_DENSITY = 1e-6


def _number(variable: Any) -> np.ndarray:
    return np.vectorize(lambda entry: entry.value)(translate(lambda: variable, {}))


def _from_mixture(dist: Any) -> Prior | None:
    _, weights, *parts = dist.owner.inputs
    described, weights = [from_pymc(part) for part in parts], _number(weights)
    if len(parts) == 1 and parts[0].ndim == 1:  # one distribution with a part along its axis
        described = [described[0].entry(weights.shape, at) for at in range(len(weights))]
    return catalogue.mixture(weights, described) if len(described) > 1 else None


def _from_truncated(dist: Any) -> Prior | None:
    op = dist.owner.op
    *inputs, lower, upper = dist.owner.inputs
    whole, ends = from_pymc(op.base_rv_op.make_node(*inputs).default_output()), [_number(lower), _number(upper)]
    if whole.opaque is not None or whole.arguments.keys() & {"lower", "upper"} or any(end.size > 1 for end in ends):
        return None
    return catalogue.truncated(whole, *(end.item() for end in ends))


def from_pymc(dist: Any) -> Prior:
    """Describe an unnamed PyMC distribution by name and numbers, where it has such a description."""
    op = dist.owner.op
    name = next((n for n, cls in catalogue.distributions().items() if type(op) is getattr(cls, "rv_type", None)), None)
    if type(op).__name__ in _WRAPPERS and not dist.ndim:
        compound = _from_mixture(dist) if type(op).__name__ in _MIXTURES else _from_truncated(dist)
        if compound:
            return compound
    if is_logit_normal(dist):
        name = "LogitNormal"
    if name == "Interpolated":
        return interpolated(*(np.squeeze(_number(each)) for each in op.dist_params(dist.owner)[:2]))
    if name is None:
        shown = str_for_dist(dist).split("~")[-1].strip() if hasattr(op, "_print_name") else str(op)
        return Prior(shown, opaque=dist)
    if name == "ICAR":  # it cannot be built again from its own parameters
        return Prior(name, opaque=dist)
    inputs = op.dist_params(dist.owner)
    logp = getattr(catalogue.distributions()[name], "logp", None)
    names = list(inspect.signature(logp).parameters)[1:] if logp else catalogue.keywords(name)[: len(inputs)]
    if name not in _CONSTRUCTORS and not set(names) <= set(catalogue.keywords(name)):
        return Prior(name, opaque=dist)
    numbers = [_number(value) for value in inputs]
    numbers = [value.reshape(()) if value.size == 1 else value for value in numbers]
    arguments = _CONSTRUCTORS[name](*numbers) if name in _CONSTRUCTORS else dict(zip(names, numbers, strict=True))
    return catalogue.described(name, arguments)


def _is_conditional(dist: Any) -> bool:
    """Truncated and mixture distributions hold their components as inputs, and are not conditional."""
    parents = rvs_in_graph(dist.owner.inputs)
    return any(rv.name for rv in parents) or (bool(parents) and type(dist.owner.op).__name__ not in _WRAPPERS)


def read_pymc(given: Any, name: str) -> Prior:
    if not isinstance(given, pt.TensorVariable) or given not in rvs_in_graph([given]):
        raise InputError(f"The prior for {name} must be text, or a PyMC or PreliZ distribution, not {given!r}.")
    if given.name or not given.type.dtype.startswith("float"):
        raise InputError(f"The prior for {name} must be continuous and unnamed, as in pm.Normal.dist(0, 1).")
    if type(given.owner.op).__name__ == "CensoredRV":
        raise InputError(f"The prior for {name} cannot be Censored, which has no density at its ends. Use Truncated.")
    if _is_conditional(given):
        raise InputError(
            f"The prior for {name} depends on a random variable. Write it as text that names a hyperparameter, "
            "as in 'Normal(0, tau)', or build it in PyMC and use pmlik.wrap."
        )
    return from_pymc(given)


def _has_density_of(prior: Prior, given: Any) -> bool:
    if prior.joint:
        return True
    values = np.array([given.ppf(share) for share in _COMPARED_AT])
    theirs = np.array([given.logpdf(value) for value in values])
    return np.allclose(prior.log_density(values), theirs, _SAME_LOG_DENSITY, _SAME_LOG_DENSITY)


def read_preliz(given: Any, name: str) -> Prior:
    """PreliZ's own conversion to PyMC is missing for some distributions and wrong for others, so it is checked."""
    refusal = f"PreliZ's {type(given).__name__} cannot be the prior for {name}"
    if not getattr(given, "is_frozen", True):
        raise InputError(f"{refusal} until it has values for its parameters.")
    try:
        with pm.Model(model=None):  # PreliZ would otherwise add a variable to an open model
            dist = given.to_pymc(name="prior")
    except AttributeError, NotImplementedError, TypeError, ValueError:
        raise InputError(f"{refusal}, as it has no PyMC form. Write one of PyMC's as text.") from None
    dist.name = None
    prior = read_pymc(dist, name)
    if not _has_density_of(prior, given):
        raise InputError(f"{refusal}, as its PyMC form, {prior}, has another density. Write PyMC's as text.")
    return prior
