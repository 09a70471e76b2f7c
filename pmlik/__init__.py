"""Likelihood-first PyMC: the MLE, the MAP, the posterior, and how fast the prior fades."""

# Names are imported when they are first used, so that the command is in charge of Ctrl-C during that wait.
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pmlik.builders import iid, mixture, regression, wrap
    from pmlik.errors import FitError, InputError, PmlikWarning
    from pmlik.families.family import Family
    from pmlik.inference.estimate import Estimate
    from pmlik.model import Model
    from pmlik.ranking import likelihood_ratio_test, rank
    from pmlik.storage import load, save

__all__ = [
    "Estimate",
    "Family",
    "FitError",
    "InputError",
    "Model",
    "PmlikWarning",
    "iid",
    "likelihood_ratio_test",
    "load",
    "mixture",
    "rank",
    "regression",
    "save",
    "wrap",
]
_HOMES = {
    "builders": ["iid", "mixture", "regression", "wrap"],
    "errors": ["FitError", "InputError", "PmlikWarning"],
    "families.family": ["Family"],
    "inference.estimate": ["Estimate"],
    "model": ["Model"],
    "ranking": ["likelihood_ratio_test", "rank"],
    "storage": ["load", "save"],
}


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return globals().setdefault(name, getattr(import_module(f"pmlik.{home}"), name))
    if name.isidentifier() and find_spec(f"pmlik.{name}"):
        return import_module(f"pmlik.{name}")
    raise AttributeError(f"module 'pmlik' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "plots", "report"]
