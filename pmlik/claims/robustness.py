"""The result of `Model.robustness`, and its sentences."""

import html
import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pmlik.errors import listing
from pmlik.inference.summary import Summary

STATED, REFERENCE = "stated", "reference"
SIDES = ("below", "above")
_MOST_TOLD = 3  # tipping points, in the verdict
_CLOSE_CALL = 2  # Monte Carlo errors
_WORDS = {"sigma": ("is narrower than sd", "is wider than sd"), "mu": ("is centred below", "is centred above")}


def _rounded(value: float, error: float) -> str:
    """To the first figure of ten times the error, and to no fewer than two significant ones."""
    if not np.isfinite(value) or value == 0:
        return f"{value:g}"
    size = np.floor(np.log10(abs(value)))
    figures = int(np.clip(size - np.floor(np.log10(error)), 2, 9)) if 0 < error < np.inf else 2
    if not -5 < size < 9:
        return f"{value:.{figures}g}"
    return f"{round(value, figures - 1 - int(size)):,.{max(figures - 1 - int(size), 0)}f}"


def _probability(value: float, prob: float) -> str:
    """With enough figures to show which side of ``prob`` it is on. Draws never show that it is 0 or 1."""
    if max(value, 1 - value) > 0.9995 and 0.001 <= prob <= 0.999:
        return "over 0.999" if value > 0.5 else "under 0.001"
    places = next((n for n in range(2, 6) if round(value, n) not in (0, 1) and abs(value - prob) > 10.0**-n), 4)
    return f"{value:.{places}f}"


@dataclass(frozen=True, repr=False)
class Robustness:
    """A claim's probability under several priors, and the priors at which it starts or ceases to hold.

    Attributes
    ----------
    claim, prob, quantity
        The claim, the probability at which it holds, and what it is about.
    table : pandas.DataFrame
        For each prior: ``probability``, ``mcse``, ``holds``, and the quantity's ``mean``, ``low`` and ``high`` (95%).
    tipping : pandas.DataFrame
        For each argument that was varied: ``stated``, the nearest tipping points ``below`` and ``above``, and
        their errors. ``lowest`` and ``highest`` bound the values that were searched.
    curves : pandas.DataFrame
        The ``probability`` at each ``value`` of each ``argument`` that was tried, and how far off that is.
    notes : list of str
        What could not be computed, and why.

    Examples
    --------
    >>> coin = pmlik.iid([1] * 15 + [0] * 5, "bernoulli", priors={"p": "Beta(2, 2)"})
    >>> answer = coin.robustness("p > 0.5", vary="p.beta", random_seed=0)
    >>> print(f"{answer.tipping.loc['p.beta', 'stated']:g}")
    2
    """

    claim: str
    prob: float
    quantity: str
    table: pd.DataFrame
    tipping: pd.DataFrame
    curves: pd.DataFrame
    notes: Sequence[str] = ()

    @property
    def holds(self) -> bool:
        """Whether the claim holds under the stated priors.

        Examples
        --------
        >>> answer.holds
        True
        """
        return bool(self.table.loc[STATED, "holds"])

    @property
    def nearest(self) -> list[tuple[str, str]]:
        """Each tipping point's argument and side, from the one that is the smallest change to the prior.

        Examples
        --------
        >>> answer.nearest
        [('p.beta', 'above')]
        """
        found = {}
        for argument, row in self.tipping.iterrows():
            curve = self.curves[self.curves["argument"] == argument]
            for side in (side for side in SIDES if np.isfinite(row[side])):
                found[str(argument), side] = abs(np.interp(row[side], curve["value"], curve["position"]))
        return sorted(found, key=lambda each: found[each])

    def _change(self, name: str, side: str) -> tuple[str, str]:
        (variable, argument), row = name.rsplit(".", 1), self.tipping.loc[name]
        words = _WORDS.get(argument, (f"has {argument} below", f"has {argument} above"))[SIDES.index(side)]
        return variable, f"{words} {_rounded(row[side], row[f'{side}_mcse'])}"

    def _condition(self) -> str:
        by_prior: dict[str, list[str]] = {}
        for variable, change in (self._change(*each) for each in self.nearest[:_MOST_TOLD]):
            by_prior.setdefault(variable, []).append(change)
        told = ", or ".join(f"the prior on {name} {' or '.join(changes)}" for name, changes in by_prior.items())
        rest = len(self.nearest) - _MOST_TOLD
        return told + f", or after {rest} larger change{'s' * (rest > 1)} that the table lists" * (rest > 0)

    def _on_tipping(self) -> str:
        level = f"{self.prob:g}"
        if self.tipping.empty:
            return f"That is {'at least' if self.holds else 'under'} {level}. There is no prior to vary."
        if self.nearest and self.holds:
            return f"That stays above {level} unless {self._condition()}."
        if self.nearest:
            return f"That is under {level}, and reaches it only if {self._condition()}."
        varied = listing(dict.fromkeys(name.rsplit(".", 1)[0] for name in self.tipping.index), 4)
        side = "above" if self.holds else "under"
        return f"That stays {side} {level} at every value that was tried for each argument of the prior on {varied}."

    def _on_others(self) -> str:
        others = self.table.drop(STATED).dropna(subset="probability")
        parts = [
            f"{_probability(row['probability'], self.prob)} under the {name} prior" for name, row in others.iterrows()
        ]
        return f"It is {', '.join(parts[:-1])}{' and ' * (len(parts) > 1)}{parts[-1]}." if parts else ""

    @property
    def verdict(self) -> str:
        """The conclusion, and what it would take to change it.

        Examples
        --------
        >>> print(answer.verdict)
        p is 0.7... unless the prior on p has beta above ...
        """
        row = self.table.loc[STATED]
        mean, low, high = (_rounded(row[key], (row["high"] - row["low"]) / 200) for key in ("mean", "low", "high"))
        subject = self.quantity if re.fullmatch(r"[^\s]+", self.quantity) else f"The value of {self.quantity}"
        is_close = bool(abs(row["probability"] - self.prob) < _CLOSE_CALL * row["mcse"])
        sentences = [
            f"{subject} is {mean} ({low} to {high}), and the probability that {self.claim} is "
            f"{_probability(row['probability'], self.prob)}.",
            self._on_tipping(),
            "This is a close call, within the Monte Carlo error." * is_close,
            self._on_others(),
            "See the notes too." * bool(self.notes),
        ]
        return " ".join(filter(None, sentences))

    def summaries(self) -> list[Summary]:
        """The two tables, with their titles and notes.

        Examples
        --------
        >>> answer.summaries()[0].title
        'Does p > 0.5 have a probability of at least 0.95?'
        """
        meaning = f"mean, low and high are those of {self.quantity}, with a 95% interval."
        tipping = "Tipping points: the nearest values at which the verdict changes"
        title = f"Does {self.claim} have a probability of at least {self.prob:g}?"
        if self.tipping.empty:
            return [Summary.of(self.table, title, [meaning, *self.notes])]
        return [
            Summary.of(self.table, title, [meaning]),
            Summary.of(self.tipping, tipping, ["NaN means that there is none from lowest to highest.", *self.notes]),
        ]

    def plot(self, arguments: Any = None) -> Any:
        """The claim's probability against each argument of the priors.

        Parameters
        ----------
        arguments
            As in `pmlik.plots.plot_robustness`.

        Examples
        --------
        >>> figure = answer.plot("p.beta")
        """
        from pmlik.plots import plot_robustness

        return plot_robustness(self, arguments)

    def __repr__(self) -> str:
        return "\n\n".join([textwrap.fill(self.verdict, 100), *map(repr, self.summaries())])

    def _repr_html_(self) -> str:
        tables = "".join(each._repr_html_() for each in self.summaries())
        return f'<p class="tex2jax_ignore mathjax_ignore">{html.escape(self.verdict)}</p>{tables}'
