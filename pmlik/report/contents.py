"""Computing all that a report says."""

from pmlik.model import Model
from pmlik.report import diagnostics, results
from pmlik.report.analysis import Analysis, Brief
from pmlik.report.answer import answer
from pmlik.report.opening import opening_sections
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


def _unless_skipped[T](found: T | Skipped) -> T | None:
    return None if isinstance(found, Skipped) else found


def compose(model: Model, brief: Brief, title: str | None, code: str) -> Report:
    analysis = Analysis.run(model, brief)
    count = len(analysis.order) - len(model.quantities)
    return Report(
        title or _default_title(model),
        f"{model.n:,} observations, {count:,} parameter{'s' * (count != 1)}",
        opening_sections(analysis),
        answer(analysis),
        [*(section(analysis) for section in _SECTIONS), provenance_section(code, brief.seed)],
        analysis.comparison,
        washout=_unless_skipped(analysis.washout),
        influence=_unless_skipped(analysis.influence),
        robustness=_unless_skipped(analysis.robustness),
        side_by_side=analysis.side_by_side,
    )
