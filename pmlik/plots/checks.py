"""The data beside data that the model simulates: Q-Q and predictive checks."""

import itertools
from dataclasses import replace

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import special

from pmlik import limits
from pmlik.errors import InputError
from pmlik.inference.estimate import Estimate
from pmlik.model import Model
from pmlik.parallel import chunks
from pmlik.plots.canvas import BLUE, COLOURS, GREY, INK, finish, literal, panels, styled
from pmlik.plots.fit import bin_edges, draw_histogram, heights
from pmlik.plots.observed import Observed, built, estimate_of, observed
from pmlik.plots.survival import draw_empirical, label_shares
from pmlik.sources.built import Built
from pmlik.sources.residuals import uniform_residuals
from pmlik.sources.source import Fit, require_own_fit

MOST_OBSERVATIONS = 1_000_000
_VALUES = 2_000_000  # simulated at once, so that memory does not grow as draws × rows
_BAND = (0.05, 0.5, 0.95)
_MOST_COLUMNS = 3
_LEAST_TAIL = 1e-15  # keeps a far residual finite


def _count(size: int) -> int:
    """How many data sets to simulate."""
    return int(np.clip(_VALUES // size, 20, 200))


def _replicates(model: Model, fit: Fit, data: Observed, prior: bool, random_seed: int | None) -> np.ndarray:
    """Simulated data sets, over (data set, observation) and then any columns."""
    require_own_fit(model.source, fit)
    draws = (fit.to_datatree() if isinstance(fit, Estimate) else fit)["posterior"].to_dataset()
    each = -(-_count(data.y.size) // draws.sizes["chain"])
    kept = draws.isel(draw=np.linspace(0, draws.sizes["draw"] - 1, each).astype(int))
    source, rng = model.source, np.random.default_rng(random_seed)
    kept = source.sample_prior(each * draws.sizes["chain"], rng) if prior else kept
    simulated = np.empty((kept.sizes["chain"], kept.sizes["draw"], *data.y.shape))
    chains = chunks(len(simulated), simulated[0].size, _VALUES)
    for chain, draw in itertools.product(chains, chunks(kept.sizes["draw"], data.y.size, _VALUES)):
        found = source.replicate(kept.isel(chain=chain, draw=draw), rng)[data.variable]
        simulated[chain, draw] = found.values.reshape(simulated[chain, draw].shape)
    return simulated.reshape(-1, *data.y.shape)


def _observations(model: Model) -> Observed:
    data = observed(model)
    limits.require(model.n, MOST_OBSERVATIONS, "observations to simulate", "Check a sample of the rows.")
    return data.expanded()


def _columns(data: Observed, simulated: np.ndarray) -> list[tuple[Observed, np.ndarray]]:
    if data.y.ndim == 1:
        return [(data, simulated)]
    return [
        (replace(data, y=data.y[:, at], names=(name,)), simulated[..., at])
        for at, name in enumerate(data.names[:_MOST_COLUMNS])
    ]


def _left_out(data: Observed) -> str:
    count = len(data.names)
    return f"Showing the first {_MOST_COLUMNS} of {count} columns." * (count > _MOST_COLUMNS)


def _residuals(data: Observed, simulated: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Half of the simulations place each row's centre, so that it favours neither the data nor the rest."""
    centre = (np.mean if data.discrete else np.median)(simulated[::2], axis=0)
    return data.y - centre, simulated[1::2] - centre


def _draw_qq(axes: Axes, y: np.ndarray, simulated: np.ndarray, colour: str) -> None:
    """Of many points, all in the tails are kept, where a misfit shows."""
    steps = np.unique(np.geomspace(1, len(y) / 2 + 1, 200).astype(int) - 1)
    ranks = np.union1d(steps, len(y) - 1 - steps)
    low, middle, high = np.quantile([np.sort(each)[ranks] for each in simulated], _BAND, axis=0)
    axes.fill_between(middle, low, high, color=colour, alpha=0.17, lw=0, label="90% of simulations")
    axes.plot(middle[[0, -1]], middle[[0, -1]], color=colour, lw=1, label="perfect fit")
    axes.plot(middle, np.sort(y)[ranks], "o", color=INK, ms=3, mew=0, label="data")


def _plot_quantile_residuals(model: Model, fit: Estimate, random_seed: int | None) -> Figure:
    """They are standard normal under the model, whatever the family, the censoring and the truncation."""
    source, rng = built(model), np.random.default_rng(random_seed)
    uniforms = uniform_residuals(source.design, source.data.rows.expanded(), fit, rng)
    normals = rng.normal(size=(_count(len(uniforms)), len(uniforms)))
    figure, [axes] = panels(1, columns=1, height=2.8)
    _draw_qq(axes, special.ndtri(uniforms.clip(_LEAST_TAIL, 1 - _LEAST_TAIL)), normals, COLOURS[fit.kind])
    axes.set(title="Q-Q", xlabel=f"quantile expected under the {fit.kind}", ylabel="quantile residual")
    return finish(figure, "A value known only within a range is drawn from the fit there, which can hide a misfit.")


@styled
def plot_qq(model: Model, fit: Fit | None = None, random_seed: int | None = 0) -> Figure:
    """The sorted data against sorted data simulated from the fit. A regression shows its residuals.

    Censored values and ordered categories are shown as Dunn and Smyth's randomised quantile residuals.

    Parameters
    ----------
    model
        Any model whose response is a number or one of some ordered categories.
    fit
        An estimate or a posterior; quantile residuals need an estimate. By default the MLE.
    random_seed
        For the simulations.

    Examples
    --------
    >>> figure = pmlik.plots.plot_qq(model, mle)
    """
    data = _observations(model)
    if data.outcomes or data.censored.any():
        family = model.source.design.family if isinstance(model.source, Built) else None
        if not (family and family.has_order and family.support != "binary"):
            kind = "categories" if data.outcomes else "arcs of a circle"
            raise InputError(f"A Q-Q plot needs a response that can be sorted, and this one has {kind}.")
        return _plot_quantile_residuals(model, estimate_of(model, fit), random_seed)
    fit = model.find_MLE() if fit is None else fit
    columns = _columns(data, _replicates(model, fit, data, False, random_seed))
    kind = fit.kind if isinstance(fit, Estimate) else "posterior"
    has_predictors = isinstance(model.source, Built) and bool(model.source.design.predictors)
    figure, grid = panels(len(columns), columns=1, height=2.8 if len(columns) == 1 else 2)
    for axes, (column, simulated) in zip(grid, columns, strict=True):
        values = _residuals(column, simulated) if has_predictors else (column.y, simulated)
        _draw_qq(axes, *values, COLOURS[kind])
        name = f"{literal(column.names[0], 24)}{', residual' * has_predictors}"
        axes.set(xlabel=f"quantile expected under the {kind}", ylabel=name)
    grid[0].set_title("Q-Q")
    return finish(figure, _left_out(data))


def _draw_band(axes: Axes, x: np.ndarray, curves: np.ndarray, colour: str, dots: bool = False) -> None:
    low, middle, high = np.quantile(curves, _BAND, axis=0)
    if dots:
        axes.vlines(x, low, high, color=colour, lw=2, alpha=0.5, label="90% of simulations")
    else:
        axes.fill_between(x, low, high, color=colour, alpha=0.2, lw=0, label="90% of simulations", zorder=2)
    axes.plot(x, middle, "o" if dots else "--", color=colour, ms=4, label="their median")


def _draw_bars(axes: Axes, data: Observed, simulated: np.ndarray, colour: str) -> str:
    edges = bin_edges(data)
    curves = np.array([heights(y, edges, data.weight) for y in simulated])
    _draw_band(axes, (edges[1:] + edges[:-1]) / 2, curves, colour, dots=data.discrete)
    return draw_histogram(axes, data, edges)


def _draw_tails(axes: Axes, data: Observed, simulated: np.ndarray, colour: str, widen: float) -> None:
    """The share above each value, which censoring and a very wide prior both leave readable."""
    data = data.for_curves()
    first, last = data.survival().times[[0, -1]]
    reach = widen * (last - first or 1)
    some = simulated[:, :: simulated.size // _VALUES + 1]
    ends = np.quantile(some[np.isfinite(some)], [0.02, 0.98], method="inverted_cdf")
    low, high = np.clip(ends, [first - reach, last], [first, last + reach])
    grid = np.linspace(low, high, 300)
    _draw_band(axes, grid, np.array([data.replicated(y).survival().at(grid) for y in simulated]), colour)
    draw_empirical(axes, data, low, color=INK, label=data.estimator)
    label_shares(axes, data)


@styled
def plot_predictive(model: Model, fit: Fit, prior: bool = False, random_seed: int | None = 0) -> Figure:
    """The data beside data sets simulated by `Model.predictive`.

    Parameters
    ----------
    model
        Of a wrapped model, the first observed variable is shown.
    fit
        A posterior, or an estimate.
    prior
        Simulate from the prior instead.
    random_seed
        For the simulations.

    Examples
    --------
    >>> figure = pmlik.plots.plot_predictive(model, posterior)
    """
    data = _observations(model)
    simulated = _replicates(model, fit, data, prior, random_seed)
    columns, colour, notes = _columns(data, simulated), GREY if prior else BLUE, []
    figure, grid = panels(len(columns), columns=1, height=2.5 if len(columns) == 1 else 1.8)
    for axes, (column, values) in zip(grid, columns, strict=True):
        if data.censored.any() or data.atoms or (prior and not data.outcomes):
            _draw_tails(axes, column, values, colour, widen=2 * prior)
        else:
            notes.append(_draw_bars(axes, column, values, colour))
    if data.censored.any():
        notes.append("They are not censored, so the data may stray a little further than they do.")
    source = "Prior" if prior else fit.kind if isinstance(fit, Estimate) else "Posterior"
    grid[0].set_title(f"{source} predictive check")
    return finish(figure, f"{len(simulated)} simulated data sets.", *notes, _left_out(data))
