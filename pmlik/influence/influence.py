"""The prior's influence at the data in hand."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pmlik.density.posterior import Posterior
from pmlik.density.rows.hierarchy import Hierarchy
from pmlik.errors import FitError
from pmlik.inference.summary import Sentences, Summary
from pmlik.influence.marginals import MarginalPrior
from pmlik.influence.measures import Measures
from pmlik.influence.verdict import verdict, with_notes_once
from pmlik.influence.weight import constant_priors
from pmlik.priors.labelled import ByLabel

MEASURES = ["worth", "weight", "shift", "width", "sensitivity", "contraction", "conflict_p"]
_DETAILS = ["shift_mcse", "sensitivity_mcse", "contraction_mcse", "pareto_k"]
_WORDS = ["driver", "supplier", "unit", "reference"]


def add_contraction(found: Measures, marginals: Sequence[MarginalPrior | None]) -> None:
    assert found.draws
    squares = (found.draws.labelled - found.columns["mean"]) ** 2 / [m.variance if m else np.nan for m in marginals]
    found.columns["contraction"] = 1 - squares.mean(axis=0)
    found.columns["contraction_mcse"] = squares.std(axis=0) / np.sqrt(max(found.draws.efficiency * len(squares), 1))


def _left_to_defaults(posterior: Posterior) -> list[str]:
    """The labels that keep a default, beside others of their array that have their own priors."""
    priors = [term.prior for term in posterior.top_level.values() if isinstance(term.prior, ByLabel)]
    return [label for p in priors if p.rest.default for label in p.variable.labels if label not in p.own]


def add_conflict(found: Measures, marginals: Sequence[MarginalPrior | None]) -> None:
    assert found.draws and found.mle
    posterior = found.draws.posterior
    labels = np.array(posterior.parameters.labels)
    found.undefined("conflict_p", found.labels[len(labels) :], "it has no prior of its own")
    defaults = posterior.parameters.under(name for name, term in posterior.top_level.items() if term.default)
    defaults += _left_to_defaults(posterior)
    found.undefined("conflict_p", defaults, "a default prior has already seen the data")
    if isinstance(posterior.priors, Hierarchy):
        in_hierarchy = [*posterior.priors.hyperparameters, *posterior.parameters.depending_on(posterior.priors.places)]
        found.undefined("conflict_p", in_hierarchy, "it is part of a hierarchy, which the MLE does not have")
        defaults += in_hierarchy
    improper = [label for label, m in zip(labels, marginals, strict=False) if m is None and label not in defaults]
    found.undefined(
        "conflict_p", improper, "it has no prior of its own" if posterior.is_jeffreys else "the prior is improper"
    )
    others = [name for name in posterior.top_level if name not in constant_priors(posterior)]
    is_flat = np.isin(labels, posterior.parameters.under(constant_priors(posterior)))
    is_flat &= ~np.isin(labels, [*defaults, *improper, *posterior.parameters.under(others)])
    found.columns["conflict_p"][np.flatnonzero(is_flat)] = 1  # no value is less likely than another
    wanted = ~np.isin(labels, [*defaults, *improper]) & ~is_flat
    if not wanted.any():
        return
    mle = found.mle.attempt()
    if isinstance(mle, FitError):
        found.undefined("conflict_p", labels[wanted], "there is no MLE")
        return
    for at in np.flatnonzero(wanted).tolist():
        marginal = marginals[at]
        assert marginal
        found.columns["conflict_p"][at] = marginal.conflict(mle.params.iloc[at], mle.se.iloc[at])
    found.undefined(
        "conflict_p", labels[wanted & mle.se.reindex(labels).isna().to_numpy()], "the MLE is on an edge or at a kink"
    )


def tabulate(found: Measures) -> pd.DataFrame:
    table = pd.DataFrame({name: found.columns.get(name, np.nan) for name in MEASURES + _DETAILS}, found.labels)
    table["shift_mcse"] = table["shift_mcse"].where(table["shift"].notna())
    return table.assign(
        **{name: found.columns.get(name, "") for name in _WORDS}, note=[found.reason(label) for label in found.labels]
    )


@dataclass(frozen=True, repr=False)
class Influence:
    """The result of `Model.influence`. docs/influence.md says how to read it.

    Attributes
    ----------
    table
        A row for each label: the measures and their Monte Carlo errors, and then in words: the priors most responsible
        for the shift (``driver``) and the weight (``supplier``), the ``unit`` of the worth, the kind of ``reference``,
        and a ``note`` with the reason for each NaN.
    n
        The number of observations.

    Examples
    --------
    >>> influence = pmlik.iid([1, 0] * 20, "bernoulli", priors={"p": "Beta(5, 5)"}).influence(random_seed=0)
    >>> influence.table["worth"].round().to_dict()
    {'p': 10.0}
    """

    table: pd.DataFrame
    n: int

    @property
    def verdicts(self) -> pd.Series:
        """A verdict in plain words for each label.

        Examples
        --------
        >>> print(influence.verdicts["p"])
        p: the prior is worth 10 observations like those in hand... It matters.
        """
        return Sentences({label: verdict(str(label), row) for label, row in self.table.iterrows()}, name="verdict")

    def summary(self) -> Summary:
        """The measures, as a data frame that prints with the verdicts.

        Examples
        --------
        >>> list(influence.summary())
        ['worth', 'weight', 'shift', 'width', 'sensitivity', 'contraction', 'conflict_p']
        """
        notes = with_notes_once(self.verdicts, self.table)
        return Summary.of(self.table.reindex(columns=MEASURES), f"The prior's influence at n = {self.n:,}", notes)

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> Any:
        return self.summary()._repr_html_()
