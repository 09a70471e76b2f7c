"""The sections on whether the sampler worked and whether the model fits."""

import numpy as np
import pandas as pd

from pmlik import plots
from pmlik.report.analysis import Analysis, attempt, picture
from pmlik.report.loo import Loo, cross_validate
from pmlik.report.page import Block, Gallery, Heading, Notes, Section, Skipped, Table, Text

_SAMPLERS = {
    "independence": "independence Metropolis",
    "hamiltonian": "Hamiltonian Monte Carlo",
    "nuts": "NUTS",
    "pymc": "PyMC's samplers",
    "given": "your own sampler",
}
_ON_A_CUBIC = (
    " Most draws were scored on a cubic expansion of the log-likelihood. Its error there was measured as {:.1g}, "
    "which is far below the Monte Carlo error."
)


def convergence_section(analysis: Analysis) -> Section:
    import arviz as az

    draws, labels = analysis.comparison.posterior, analysis.comparison.table.index
    # One array under plain labels, as ArviZ gives a meaning of its own to a name such as "~x".
    values = az.from_dict({"posterior": {"value": draws.labelled.reshape(draws.chains, -1, len(labels))}})
    summary = az.summary(values, kind="diagnostics", round_to="none").set_axis(labels)
    summary = summary.round({"ess_bulk": 0, "ess_tail": 0})
    summary["r_hat"] = summary["r_hat"].map("{:.3f}".format)
    method, weakest = draws.attrs["method"], summary["ess_bulk"].sort_values().index[:2]
    blocks: list[Block] = [
        Text(
            f"{draws.chains} chains of {len(draws.points) // draws.chains:,} draws, by "
            f"{_SAMPLERS.get(method, method)}, with {int(draws.stats['diverging'].sum())} divergences. "
            f"The posterior was {draws.attrs['propriety']} to be proper."
            + (_ON_A_CUBIC.format(draws.attrs["cubic_error"]) if "cubic_error" in draws.attrs else "")
        ),
        Notes(draws.problems),
        analysis.table(summary, "ArviZ's summary. R-hat should be under 1.01, and effective sizes over 400."),
        Text(
            "In a rank plot each line is a chain, and stays near zero if the chains agree."
            + " These are the two parameters with the fewest effective draws." * (len(labels) > 2)
        ),
        Gallery([picture(f"The rank plot of {k}", plots.plot_rank, analysis.comparison, k) for k in weakest]),
    ]
    return Section("convergence", "Did the sampler converge?", blocks)


def _loo_blocks(loo: Loo) -> list[Block]:
    table = pd.DataFrame({"elpd": loo.elpd, "se": loo.se, "effective parameters": loo.p}, ["PSIS-LOO"])
    notes = [
        f"Pareto k is over {loo.good_k:.2f} for {loo.unreliable:,} of {loo.checked:,} observations, so the "
        "estimate is unreliable. Those observations are outliers, or have great influence."
        if loo.unreliable
        else f"Pareto k is under {loo.good_k:.2f} for all {loo.checked:,} observations checked."
    ]
    if loo.checked < loo.n:
        notes.append(
            f"The fit is summed over all {loo.n:,} observations. Its penalty, the effective parameters, and "
            f"its se are scaled up from a random {loo.checked:,}."
        )
    caption = f"From {loo.draws:,} draws. A higher elpd means better predictions of these same data."
    return [Table(table, caption), Notes(notes)]


def _fit_pictures(analysis: Analysis) -> Block:
    model = analysis.model
    for fit in analysis.fits:
        if np.isfinite(fit.params).all():
            return Gallery(
                [
                    picture("The fit over the data", plots.plot_fit, model, fit),
                    picture("The Q-Q plot", plots.plot_qq, model, fit, analysis.seed),
                ]
            )
    return Skipped("The fit over the data", "There is no finite MLE or MAP to draw.")


def fit_section(analysis: Analysis) -> Section:
    model, tree, seed = analysis.model, analysis.tree, analysis.seed
    loo = attempt("Leave-one-out cross-validation", cross_validate, analysis.comparison.posterior, seed)
    checks = [
        picture(f"The {name} predictive check", plots.plot_predictive, model, tree, name == "prior", seed)
        for name in ("prior", "posterior")
    ]
    blocks: list[Block] = [
        _fit_pictures(analysis),
        Heading("Predictive checks"),
        Text(
            "Data simulated from the prior should cover all that was plausible beforehand. Data simulated "
            "from the posterior should look like the real data."
        ),
        Gallery(checks),
        Heading("Leave-one-out cross-validation"),
        *([loo] if isinstance(loo, Skipped) else _loo_blocks(loo)),
    ]
    return Section("fit", "Does the model fit?", blocks)
