"""The MLE of a design's rows."""

from pmlik.density.likelihood import Likelihood
from pmlik.density.posterior import Posterior
from pmlik.density.rows.data import RowData
from pmlik.density.rows.priors import RowPriors
from pmlik.inference.maximiser import Maximiser
from pmlik.priors.prior import FLAT


def flat_maximiser(data: RowData, likelihood: Likelihood) -> Maximiser:
    flat = RowPriors(data.design.layout, dict.fromkeys(data.design.layout.index, FLAT))
    return Maximiser("MLE", Posterior.of(likelihood, flat))
