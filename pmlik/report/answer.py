"""The top of the report: did the prior drive this?"""

from collections.abc import Sequence

import pandas as pd

from pmlik.errors import listing
from pmlik.inference.comparison import MAP_GAP
from pmlik.influence.verdict import CONFLICT_LIMIT, LIMITS, matters, shared_notes, without_note
from pmlik.report.analysis import MOST_LISTED, Analysis
from pmlik.report.page import Answer, Skipped, Verdict

_RULE = (
    f"A prior matters here if, compared with a flat prior, it moves an estimate by {LIMITS.shift:g} posterior standard "
    f"deviations (sd) or changes its interval's width by {LIMITS.width:.0%}, or if it supplies {LIMITS.weight:.0%} "
    "of the precision."
)


def _verdict(label: str, row: pd.Series, sentence: str) -> Verdict:
    """Reasons for missing measures repeat from label to label, so each is listed once, apart."""
    text, outcome = without_note(sentence, row).removeprefix(f"{label}: "), matters(row)
    return Verdict(label, text[0].upper() + text[1:], outcome, bool(row["conflict_p"] < CONFLICT_LIMIT))


def _headline(verdicts: Sequence[Verdict]) -> tuple[str, bool | None]:
    moved, unknown = ([v.label for v in verdicts if v.matters is state] for state in (True, None))
    if moved:
        share = f"{len(moved)} of {len(verdicts)} parameters: " * (len(verdicts) > 1)
        return f"The prior matters for {share}{listing(moved, 5)}.", True
    if len(unknown) == len(verdicts):
        return "Whether the prior matters could not be determined.", None
    if unknown:
        return f"It could not be determined for {listing(unknown, 5)}. For the rest, the prior hardly matters.", None
    return "No. The data decides every estimate; the prior hardly matters.", False


def _on_map(table: pd.DataFrame) -> str:
    if table["map_gap"].isna().all():
        return "There is no MAP, so quote the posterior."
    if len(far := table.index[~(table["map_gap"].abs() <= MAP_GAP)]):
        return f"The MAP is a poor summary of {listing(far, 5)}: quote the posterior instead."
    return "The MAP is a fair summary of the posterior."


def answer(analysis: Analysis) -> Answer:
    influence, comparison = analysis.influence, analysis.comparison
    sampler = "The sampler failed some checks: see the warnings." if comparison.posterior.problems else ""
    summarised = comparison.table[comparison.posterior.is_measurable]
    remarks = [_on_map(summarised), sampler or "The sampler passed its checks."]
    if isinstance(influence, Skipped):
        return Answer(*_headline([]), [influence.why, *remarks], [], comparison.misfit)
    verdicts = [_verdict(k, influence.loc[k], analysis.verdicts[k]) for k in analysis.order]
    own = analysis.model.quantities
    verdicts.sort(key=lambda v: (v.label not in own, v.matters is False and not v.conflict, v.matters is None))
    if clashes := [verdict.label for verdict in verdicts if verdict.conflict]:
        remarks.insert(0, f"Prior and data disagree about {listing(clashes, 5)}.")
    reasons = shared_notes(influence.loc[[verdict.label for verdict in verdicts if verdict.matters is None]])
    return Answer(*_headline(verdicts), [" ".join(remarks), *reasons, _RULE], verdicts[:MOST_LISTED], comparison.misfit)
