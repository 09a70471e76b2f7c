"""Likelihood-first PyMC: the MLE, the MAP, the posterior, and how fast the prior fades."""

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
