"""The sections that come before any coefficient: the claim, the user's quantities, and the named priors."""

from typing import Any

import pandas as pd

from pmlik import plots
from pmlik.claims.robustness import REFERENCE, STATED, Robustness
from pmlik.inference.summary import Summary
from pmlik.influence.washout import Washout
from pmlik.plots.claims import arguments_in_order
from pmlik.report.analysis import MOST_PLOTTED, Analysis, picture
from pmlik.report.page import Block, Gallery, Heading, Headline, Notes, Section, Skipped, Table, Text, cell, rounded

_TIPPING = {"below_mcse": "error below", "above_mcse": "error above", "lowest": "searched from", "highest": "to"}
_OF_QUANTITIES = {"mean": "posterior mean", "low": "2.5%", "high": "97.5%", "mle": "MLE"}
_OF_QUANTITIES |= {"mle_low": "MLE 2.5%", "mle_high": "MLE 97.5%"}


def _described(priors: Any) -> str:
    return priors if isinstance(priors, str) else "; ".join(f"{name} ~ {prior}" for name, prior in priors.items())


def _claim_table(analysis: Analysis, answer: Robustness) -> Table:
    table = rounded(rounded(answer.table, ["mean", "low", "high"], 3), ["mcse"], 1).round({"probability": 4})
    table["holds"] = table["holds"].map({True: "yes", False: "no"}).fillna("unknown")
    described = {STATED: "as stated below", REFERENCE: "flat"} | {
        name: _described(priors) for name, priors in analysis.brief.priors_as_text.items()
    }
    caption = f"The mean and 95% interval are those of {answer.quantity}. mcse is the probability's Monte Carlo error."
    return Table(table.assign(priors=pd.Series(described)), caption)


def _tipping_blocks(answer: Robustness) -> list[Block]:
    if answer.tipping.empty:
        return []
    arguments = arguments_in_order(answer)
    table = rounded(answer.tipping.loc[arguments], ["below", "above"], 3)
    table = rounded(table, list(_TIPPING), 2).rename(columns=_TIPPING)
    return [
        Heading("Which prior would change the verdict?"),
        Gallery(
            [picture(f"The claim against {k}", plots.plot_robustness, answer, k) for k in arguments[:MOST_PLOTTED]]
        ),
        Table(
            table,
            "The nearest values at which the verdict changes, with all else as stated. A dash means that none does.",
        ),
    ]


def _claim_section(analysis: Analysis, answer: Robustness | Skipped) -> Section:
    if isinstance(answer, Skipped):
        return Section("claim", "The claim", [answer])
    outcome = "holds: its probability is at least" if answer.holds else "does not hold: its probability is under"
    blocks: list[Block] = [
        Headline(f"The claim {answer.claim} {outcome} {answer.prob:g}.", answer.verdict, answer.holds),
        _claim_table(analysis, answer),
        *_tipping_blocks(answer),
        Notes(answer.notes),
    ]
    if isinstance(washout := analysis.washout, Washout):
        blocks += [
            Heading("As the data grows"),
            Gallery([picture("The claim as the data grows", plots.plot_washout, washout, kind="claim")]),
        ]
    return Section("claim", "The claim", blocks)


def _quantities_section(analysis: Analysis) -> Section:
    texts = analysis.model.quantities
    table = rounded(analysis.comparison.table.loc[list(texts), list(_OF_QUANTITIES)], list(_OF_QUANTITIES), 3)
    table = table.rename(columns=_OF_QUANTITIES).assign(definition=pd.Series(texts))
    return Section("quantities", "Your quantities", [Table(table, "The MLE and its interval use the data alone.")])


def _priors_section(analysis: Analysis, found: Summary) -> Section:
    def told(row: pd.Series) -> str:
        mean, low, high = (cell(float(f"{value:.3g}")) for value in row)
        return mean if row.isna().all() else f"{mean} ({low} to {high})"

    table = pd.DataFrame({name: found[name].apply(told, axis=1) for name in found.columns.unique(0)})
    blocks: list[Block] = [
        Text(" ".join(f"{name}: {_described(priors)}." for name, priors in analysis.brief.priors_as_text.items())),
        analysis.table(table, "Posterior means, with 95% intervals. Priors that a set does not name are as stated."),
        Notes(found.notes[1:]),
    ]
    return Section("priors", "Priors side by side", blocks)


def opening_sections(analysis: Analysis) -> list[Section]:
    return [
        *([] if analysis.robustness is None else [_claim_section(analysis, analysis.robustness)]),
        *([_quantities_section(analysis)] if analysis.model.quantities else []),
        *([] if analysis.side_by_side is None else [_priors_section(analysis, analysis.side_by_side)]),
    ]
