"""The prior's influence along growing parts of the data."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np
import pandas as pd
import xarray as xr

from pmlik.errors import FitError, InputError
from pmlik.inference.estimate import Estimate
from pmlik.inference.intervals.central import normal_quantile, tails
from pmlik.inference.maximiser import Maximiser
from pmlik.inference.sampling.draws import Draws
from pmlik.inference.summary import Sentences, Summary
from pmlik.influence import forecast as forecasts
from pmlik.influence.curves import overlay
from pmlik.influence.influence import MEASURES, add_conflict, tabulate
from pmlik.influence.marginals import MarginalPrior
from pmlik.influence.measures import Measures
from pmlik.influence.reference import OnData
from pmlik.influence.verdict import LIMITS, Limits, verdict, with_notes_once
from pmlik.parameters import match

COLUMNS = ["shift", "shift_mcse", "width", "weight", "worth", "sensitivity", "pareto_k", "contraction", "mean", "sd"]


class Watched(Protocol):
    """A claim whose probability is followed along a washout, under the priors of some ``names``."""

    @property
    def names(self) -> list[str]: ...

    @property
    def attrs(self) -> dict[str, Any]: ...

    def chances(self, found: Measures, on_data: OnData, rng: np.random.Generator) -> np.ndarray:
        """Over `names`: the probability and its Monte Carlo error."""


class Posteriors(Mapping[int, xr.DataTree]):
    """The first ordering's posterior at each size, built when it is asked for."""

    def __init__(self, draws: Mapping[int, Draws]) -> None:
        self.draws = draws

    def __getitem__(self, n: int) -> xr.DataTree:
        return self.draws[n].tree()

    def __iter__(self) -> Iterator[int]:
        return iter(self.draws)

    def __len__(self) -> int:
        return len(self.draws)

    def __repr__(self) -> str:
        return f"Posteriors at n = {', '.join(map(str, self))}"


@dataclass(frozen=True, repr=False)
class Washout:
    """The result of `Model.washout`: the prior's influence on growing parts of the data.

    Attributes
    ----------
    sizes, size, unit
        The sizes that were fitted, that of the whole data, and what they count: rows or groups.
    points, whole
        The measures for each ordering at each size, and those on the whole data. `data` and `influence` tabulate them.

    Examples
    --------
    >>> coin = pmlik.iid([1, 0] * 45, "bernoulli", priors={"p": "Beta(5, 5)"})
    >>> washout = coin.washout([10, 30, 90], shuffle=False, random_seed=0)
    """

    sizes: np.ndarray
    points: Sequence[Sequence[Measures]]
    whole: Measures
    marginals: Sequence[MarginalPrior | None]
    outlook: forecasts.Forecast | None
    size: int
    unit: str
    watched: Watched | None = None

    @cached_property
    def data(self) -> xr.Dataset:
        """Each measure over (n, ordering, parameter), with the ``reason`` for any NaN.

        A claim's ``probability`` and ``probability_mcse`` are over (n, ordering, prior).

        Examples
        --------
        >>> washout.data["weight"].values.ravel().round(2)
        array([0.5 , 0.25, 0.1 ])
        """
        labels, dims = self.whole.labels, ("n", "ordering", "parameter")

        def gather(entry: Any) -> tuple[tuple[str, ...], np.ndarray]:
            return dims, np.array([[entry(found) for found in row] for row in self.points]).swapaxes(0, 1)

        missing = np.full(len(labels), np.nan)
        data = {name: gather(lambda found, name=name: found.columns.get(name, missing)) for name in COLUMNS}
        data["reason"] = gather(lambda found: [found.reason(label) for label in labels])
        coords = {"n": self.sizes, "ordering": np.arange(len(self.points)), "parameter": labels}
        measures = xr.Dataset(data, coords, {"unit": self.unit, "size": self.size})
        if self.watched is None:
            return measures
        unknown, dims = np.full((len(self.watched.names), 2), np.nan), ("n", "ordering", "prior")
        chances = gather(lambda found: unknown if found.chances is None else found.chances)[1]
        claimed = {
            "probability": (dims, chances[..., 0], self.watched.attrs),
            "probability_mcse": (dims, chances[..., 1]),
        }
        return measures.assign(claimed).assign_coords(prior=self.watched.names)

    @cached_property
    def posteriors(self) -> Posteriors:
        """The first ordering's posterior at each size, as a ``DataTree``.

        Examples
        --------
        >>> washout.posteriors[30].observed_data.sizes["row"]
        30
        """
        return Posteriors({int(n): m.draws for n, m in zip(self.sizes, self.points[0], strict=True) if m.draws})

    @cached_property
    def influence(self) -> pd.DataFrame:
        """The influence table for all of the data.

        Examples
        --------
        >>> washout.influence["worth"].round().to_dict()
        {'p': 10.0}
        """
        add_conflict(self.whole, self.marginals)
        return tabulate(self.whole)

    @cached_property
    def ahead(self) -> xr.Dataset:
        """The forecast ``shift`` and ``weight`` over (n, parameter), from the data in hand onwards.

        Examples
        --------
        >>> print(washout.ahead["weight"].values[0].round(2))
        [0.1]
        """
        labels, outlook = self.whole.labels, self.outlook
        factors, curves = (
            (outlook.factors, outlook.expected) if outlook else (np.ones(1), np.full((2, 1, len(labels)), np.nan))
        )
        known = outlook.margins > 0 if outlook else True
        data = {
            name: (("n", "parameter"), np.where(known & np.isfinite(self.whole.columns[name]), curve, np.nan))
            for name, curve in zip(("shift", "weight"), curves, strict=True)
        }
        is_onwards = factors > 0.999  # the factor of 1 may be rounded down
        return xr.Dataset(data, {"n": self.size * factors, "parameter": labels}).isel(n=is_onwards)

    @cached_property
    def _fitted(self) -> dict[int, tuple[Draws, Estimate | FitError]]:
        """The first ordering's draws and MLE at each size that could be fitted."""
        return {
            int(n): (found.draws, found.mle.attempt())
            for n, found in zip(self.sizes, self.points[0], strict=True)
            if found.draws and found.mle
        }

    @cached_property
    def estimates(self) -> xr.Dataset:
        """The first ordering's MLE, MAP, posterior mean and 95% interval, over (n, parameter).

        Examples
        --------
        >>> washout.estimates["mle"].values.ravel().round(2)
        array([0.5, 0.5, 0.5])
        """
        labels, rows = self.whole.labels, np.full((len(self.sizes), 6, len(self.whole.labels)), np.nan)
        for n, (draws, mle) in self._fitted.items():
            row, mode = rows[np.searchsorted(self.sizes, n)], Maximiser.of("MAP", draws.posterior).attempt()
            row[:2] = np.nan if isinstance(mle, FitError) else mle.table.reindex(labels).T
            row[2] = np.nan if isinstance(mode, FitError) else mode.table["estimate"]
            row[3:] = draws.labelled.mean(axis=0), *np.quantile(draws.labelled, tails(0.95), axis=0)
        names = ("mle", "mle_se", "map", "mean", "low", "high")
        data = {name: (("n", "parameter"), rows[:, at]) for at, name in enumerate(names)}
        return xr.Dataset(data, {"n": self.sizes, "parameter": labels})

    def densities(self, label: str) -> dict[int, pd.DataFrame]:
        """One label's ``prior``, ``likelihood`` and ``posterior`` at each size of the first ordering.

        Parameters
        ----------
        label
            A parameter's or a quantity's.

        Examples
        --------
        >>> list(washout.densities("p")[30])
        ['prior', 'likelihood', 'posterior']
        """
        label = match(label, self.whole.labels)
        at = self.whole.labels.index(label)
        return {
            n: overlay(label, draws.labelled[:, at], mle, self.marginals[at])
            for n, (draws, mle) in self._fitted.items()
        }

    def _measured(self, limits: Limits) -> tuple[np.ndarray, np.ndarray]:
        """The sizes up to the whole data, and each label's median excess over the limits there."""
        below = self.sizes < self.size
        excess = np.median(limits.excess_of(self.data)[below], axis=1)
        return np.r_[self.sizes[below], self.size], np.vstack([excess, limits.excess_of(self.whole.columns)])

    def _ahead(self, at: int, curves: Any, limits: Limits) -> np.ndarray:
        """The forecast crossing of each curve, by the measures that the data defines for this label."""
        assert self.outlook
        defined = [np.isfinite(self.whole.columns[name][at]) for name in ("shift", "weight")]
        shift, weight = (curve[..., at] * is_defined for curve, is_defined in zip(curves, defined, strict=True))
        excess = np.atleast_2d(limits.excess(shift, weight, 1))
        return np.array([forecasts.crossing(self.size * self.outlook.factors, each) for each in excess])

    def _margin(self, at: int, limits: Limits) -> float:
        """`Forecast.margins` for a label's own prior, or for the one that shifts it."""
        assert self.outlook and self.whole.draws
        columns, labels = self.whole.columns, [self.whole.labels[at]]
        if abs(columns["shift"][at]) >= limits.shift:
            labels += self.whole.draws.posterior.reported.under([columns["driver"][at]])
        return self.outlook.margins[np.isin(self.whole.labels, labels)].min()

    def _needed(self, at: int, limits: Limits, with_range: bool) -> tuple[float, float, float, str]:
        sizes, excess = self._measured(limits)
        outlook, reached = self.outlook, forecasts.crossing(sizes, excess[:, at])
        if np.isfinite(reached):
            return reached, reached, reached, "reached within the data"
        if np.isnan(excess[-1, at]):
            return np.nan, np.nan, np.nan, "whether the prior matters could not be determined"
        if outlook is None:
            return np.nan, np.nan, np.nan, "the posterior has no mode to forecast from"
        margins = self._margin(at, limits) + normal_quantile(forecasts.RANGE) * np.array([0, 1, -1])
        past_bound, least, most = (self.size * forecasts.growth_past_a_bound(each, limits.shift) for each in margins)
        if np.isinf(past_bound):
            reason = forecasts.EXCLUDED if np.isinf(least) else forecasts.MAY_BE_EXCLUDED
            return np.inf, max(least, self.size), np.inf, reason
        # The measured excess falls no faster than 1/n.
        n = max(self._ahead(at, outlook.expected, limits)[0], self.size * excess[-1, at], past_bound)
        if np.isinf(n):
            return n, n, n, forecasts.NEEDS_GROUPS if outlook.grow else forecasts.NOT_IDENTIFIED
        if not with_range:
            return n, np.nan, np.nan, "forecast"
        crossings = [self._ahead(at, each, limits) for each in outlook.redrawn]
        ends = np.quantile(crossings, tails(forecasts.RANGE), axis=1, method="inverted_cdf")
        return n, float(np.clip(max(ends.min(), least), self.size, n)), max(ends.max(), n, most), "forecast"

    def _table(self, limits: Limits, with_range: bool) -> pd.DataFrame:
        if not min(limits) > 0:
            raise InputError(f"The limits for shift and weight must be above 0, not {tuple(limits)}.")
        rows = [self._needed(at, limits, with_range) for at in range(len(self.whole.labels))]
        return pd.DataFrame(rows, self.whole.labels, ["n", "low", "high", "reason"])

    def enough(self, shift: float = LIMITS.shift, weight: float = LIMITS.weight) -> pd.Series:
        """For each label, the n from which |shift| and weight stay under these limits.

        It is inf if they are not expected to, and NaN if that could not be determined.

        `forecast` gives the same with its range and its reason, which are also in ``attrs["reason"]``.

        Parameters
        ----------
        shift
            The limit on how far the prior moves the posterior mean, in posterior sds.
        weight
            The limit on the prior's share of the precision.

        Examples
        --------
        >>> washout.enough().round(-2).to_dict()
        {'p': 200.0}
        """
        table = self._table(Limits(shift, weight), with_range=False)
        table.attrs["reason"] = table["reason"].to_dict()
        return table["n"].rename("enough")

    def forecast(self, shift: float = LIMITS.shift, weight: float = LIMITS.weight) -> pd.DataFrame:
        """`enough` as ``n``, with the 90% range ``low`` to ``high`` and the ``reason``.

        Parameters
        ----------
        shift, weight
            As in `enough`.

        Examples
        --------
        >>> washout.forecast()["reason"].to_dict()
        {'p': 'forecast'}
        """
        title = f"The {self.unit} from which the prior does not matter, with a {forecasts.RANGE:.0%} range"
        return Summary.of(self._table(Limits(shift, weight), with_range=True), title, [])

    def verdicts(self, shift: float = LIMITS.shift, weight: float = LIMITS.weight) -> pd.Series:
        """A verdict in plain words for each label.

        Parameters
        ----------
        shift, weight
            As in `enough`.

        Examples
        --------
        >>> print(washout.verdicts()["p"])
        p: the prior is worth 10 observations like those in hand... It would take about ... rows ...
        """
        needed, rest = self.forecast(shift, weight), (self.size, self.unit, Limits(shift, weight))
        return Sentences({k: verdict(str(k), row, needed.loc[k], *rest) for k, row in self.influence.iterrows()})

    def summary(self) -> Summary:
        """The measures on the whole data and `enough`, as a data frame that prints with the verdicts.

        Examples
        --------
        >>> washout.summary().title
        "The prior's influence with 90 rows"
        """
        table = self.influence[MEASURES].assign(enough=self.enough())
        notes = with_notes_once(self.verdicts(), self.influence)
        return Summary.of(table, f"The prior's influence with {self.size:,} {self.unit}", notes)

    def plot(self, var_names: Any = None, kind: str = "influence") -> Any:
        """The prior fading as the data grows.

        Parameters
        ----------
        var_names, kind
            As in `pmlik.plots.plot_washout`: ``"influence"``, ``"densities"``, ``"estimates"`` or ``"claim"``.

        Examples
        --------
        >>> figure = washout.plot("p", kind="densities")
        """
        from pmlik.plots import plot_washout

        return plot_washout(self, var_names, kind)

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()
