"""The sections on the model, its estimates, its likelihood and its priors' influence."""

import numpy as np
import pandas as pd

from pmlik import plots
from pmlik.errors import listing
from pmlik.inference.comparison import MAP_GAP
from pmlik.influence.influence import MEASURES
from pmlik.influence.verdict import matters, shared_notes
from pmlik.influence.washout import Washout
from pmlik.plots.selection import ranked
from pmlik.report.analysis import MOST_PLOTTED, Analysis, picture
from pmlik.report.page import Block, Code, Gallery, Heading, Notes, Section, Skipped, Table, Text, rounded

_ESTIMATES = {
    "mle": "MLE",
    "mle_se": "MLE se",
    "mle_low": "MLE 2.5%",
    "mle_high": "MLE 97.5%",
    "map": "MAP",
    "map_se": "MAP se",
    "joint_mode": "joint mode",
    "laplace": "Laplace mean",
    "laplace_sd": "Laplace sd",
    "mean": "posterior mean",
    "median": "posterior median",
    "sd": "posterior sd",
    "low": "2.5%",
    "high": "97.5%",
    "map_gap": "MAP gap",
    "joint_gap": "joint gap",
}
_MEANINGS = [
    "worth: how many observations like those in hand would carry as much information as all the priors together.",
    "weight: the prior's share of the estimate's precision.",
    "shift: how far the prior moves the posterior mean, in posterior sds.",
    "width: the width of the 95% interval, as a multiple of that under the reference prior.",
    "sensitivity: how much the posterior changes when the prior is made slightly stronger or weaker.",
    "contraction: the share of the prior's variance that the data has removed.",
    "conflict_p: small where the data would be a surprise under the prior.",
    "shift_mcse: the Monte Carlo error of shift. A verdict within two of these of the limit is a close call.",
]


def model_section(analysis: Analysis) -> Section:
    source = analysis.model.source
    priors = pd.Series({name: str(prior) for name, prior in source.priors.items()}).to_frame("prior")
    has_defaults = any(getattr(prior, "default", False) for prior in source.priors.values())
    caption = "A default prior is weakly informative, and was scaled from the data." * has_defaults
    blocks: list[Block] = [
        Code("\n".join(source.equations())),
        Heading("Priors"),
        Table(priors, caption),
        Heading("Data used"),
        Notes(source.data_notes()),
    ]
    return Section("model", "Model, priors and data", blocks)


def estimates_section(analysis: Analysis) -> Section:
    comparison = analysis.comparison
    table = rounded(comparison.table, ["mle_se", "map_se", "laplace_sd", "sd"], 3)
    misled = ranked(table["map_gap"][table["map_gap"].abs() > MAP_GAP])
    extra = [label for label in misled if label not in analysis.order[:MOST_PLOTTED]][:2]
    shown = analysis.order[:MOST_PLOTTED] + extra
    blocks: list[Block] = [
        Text(
            "The MLE uses the data alone. The MAP is the peak once the prior is added, and Laplace is a "
            "Gaussian fitted to that posterior. The posterior itself is the full answer."
            + analysis.plotted_note
            + f" They add {listing(extra)}, where the MAP misleads." * bool(extra)
        ),
        analysis.table(
            table.round({"map_gap": 2, "joint_gap": 2}).rename(columns=_ESTIMATES),
            "A gap is the distance from the posterior mean, in posterior sds.",
        ),
        Notes(comparison.notes),
        Gallery([picture(f"The four estimates of {k}", plots.plot_forest, comparison, k) for k in shown]),
    ]
    return Section("estimates", "Four estimates side by side", blocks)


def likelihood_section(analysis: Analysis) -> Section:
    model, fits, title = analysis.model, analysis.fits, "What the data says alone"
    if analysis.profiles_are_slow:
        why = "For this model they would take minutes. plot_likelihood and plot_profile draw them."
        return Section("likelihood", title, [Skipped("The likelihood and its profiles", why)])
    pictures = [picture("The likelihood", plots.plot_likelihood, model)]
    parameters = model.source.mle.posterior.parameters.labels
    if len(parameters) > 1:
        most_affected = next(label for label in analysis.order if label in parameters)
        pictures.append(picture("The likelihood curve", plots.plot_likelihood, model, most_affected))
    blocks: list[Block] = [
        Text(
            "The likelihood scores each value of the parameters by how probable it makes the data that was "
            "seen. Its peak is the MLE, and the sharper the peak, the more the data has to say. The prior "
            "plays no part in it: the distance from the MLE to the MAP is the prior's pull."
        ),
        Gallery(pictures[:1] if isinstance(pictures[0], Skipped) else pictures),
        Heading("Profiles"),
    ]
    if fits:
        blocks += [
            Text(
                "Each curve fixes one parameter and lets the others do their best. The values above the "
                "dotted line form its 95% interval. Where the two curves coincide, the prior adds nothing."
                + analysis.plotted_note
            ),
            analysis.gallery("The profile", plots.plot_profile, fits),
        ]
    else:
        blocks.append(Skipped("Profiles", "There is neither an MLE nor a MAP to trace them from."))
    return Section("likelihood", title, blocks)


def _influence_blocks(analysis: Analysis, table: pd.DataFrame) -> list[Block]:
    columns = [*MEASURES, "shift_mcse"]
    return [
        analysis.table(rounded(table[columns], columns, 3), "At the data in hand."),
        Notes(_MEANINGS + shared_notes(table[[matters(row) is not None for _, row in table.iterrows()]])),
    ]


def _estimates_along(analysis: Analysis, washout: Washout) -> list[Block]:
    if analysis.profiles_are_slow:
        return [Skipped("The likelihood at each size", "For this model it would take minutes. plot_washout draws it.")]
    return [
        analysis.gallery("The densities", plots.plot_washout, washout, most=2, kind="densities"),
        analysis.gallery("The converging estimates", plots.plot_washout, washout, most=2, kind="estimates"),
    ]


def _washout_blocks(analysis: Analysis, washout: Washout) -> list[Block]:
    needed = rounded(washout.forecast(), ["n", "low", "high"], 2)
    needed.loc[needed["reason"] != "forecast", ["low", "high"]] = np.nan
    needed = needed.rename(columns={"n": f"{washout.unit} needed", "reason": "basis"})
    bands = f" The bands span {len(washout.points)} random orders of the same {washout.unit}, not sampling error."
    return [
        Text(
            f"The model was fitted again to growing numbers of {washout.unit}. The prior stops mattering "
            "once both curves stay under their dotted limits."
            + bands * (len(washout.points) > 1)
            + analysis.plotted_note
        ),
        analysis.gallery("The washout", plots.plot_washout, washout),
        analysis.table(needed, "Where the prior stops mattering. Low and high are a forecast's 90% range."),
        Heading("The posterior leaves the prior for the likelihood"),
        *_estimates_along(analysis, washout),
    ]


def influence_section(analysis: Analysis) -> Section:
    table, washout = analysis.influence, analysis.washout
    blocks: list[Block] = [
        *([table] if isinstance(table, Skipped) else _influence_blocks(analysis, table)),
        Heading("How fast it fades"),
        *([washout] if isinstance(washout, Skipped) else _washout_blocks(analysis, washout)),
    ]
    return Section("influence", "The prior's influence", blocks)
