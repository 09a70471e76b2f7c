"""Pictures of results. Each function returns a matplotlib ``Figure``; docs/plots.md lists them."""

from pmlik.plots.checks import plot_predictive, plot_qq
from pmlik.plots.claims import plot_robustness
from pmlik.plots.ellipses import plot_ellipses
from pmlik.plots.fit import plot_fit
from pmlik.plots.forest import plot_forest
from pmlik.plots.likelihood import plot_likelihood
from pmlik.plots.profile import plot_profile
from pmlik.plots.rank import plot_rank
from pmlik.plots.washout import plot_washout

__all__ = [
    "plot_ellipses",
    "plot_fit",
    "plot_forest",
    "plot_likelihood",
    "plot_predictive",
    "plot_profile",
    "plot_qq",
    "plot_rank",
    "plot_robustness",
    "plot_washout",
]
