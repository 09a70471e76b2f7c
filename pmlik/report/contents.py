"""Computing all that a report says."""

from pmlik.influence.washout import Washout
from pmlik.model import Given, Model
from pmlik.report import diagnostics, results
from pmlik.report.analysis import Analysis
from pmlik.report.answer import answer
from pmlik.report.page import Report, Skipped
from pmlik.report.provenance import provenance_section
from pmlik.sources.built import Built

_SECTIONS = (
    results.model_section,
    results.estimates_section,
    results.likelihood_section,
    results.influence_section,
    diagnostics.convergence_section,
    diagnostics.fit_section,
)


def _default_title(model: Model) -> str:
    if not isinstance(model.source, Built):
        return "A PyMC model"
    design = model.source.design
    kind = "regression" if design.predictors else "model"
    response = ", ".join(design.response) if len(design.response) < 5 else f"{len(design.response)} columns"
    return f"{design.family.name.replace('_', ' ').capitalize()} {kind} of {response}"


def compose(
    model: Model, seed: int, fit: Given, title: str | None, washout: bool, progressbar: bool, code: str
) -> Report:
    analysis = Analysis.run(model, seed, fit, washout, progressbar)
    count = len(analysis.order)
    return Report(
        title or _default_title(model),
        f"{model.n:,} observations, {count:,} parameter{'s' * (count != 1)}",
        answer(analysis),
        [*(section(analysis) for section in _SECTIONS), provenance_section(code, seed)],
        analysis.comparison,
        analysis.washout if isinstance(analysis.washout, Washout) else None,
        None if isinstance(analysis.influence, Skipped) else analysis.influence,
    )
