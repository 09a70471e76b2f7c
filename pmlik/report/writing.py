"""Writing a report to a file."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from pmlik.errors import InputError, PmlikWarning, warn
from pmlik.model import Given, Model
from pmlik.report.analysis import Brief
from pmlik.report.contents import compose
from pmlik.report.page import Report
from pmlik.report.provenance import python_code, without_paths
from pmlik.report.render import render
from pmlik.writing import replacing, writable_target


def write_report(
    model: Model,
    path: str | PathLike[str],
    random_seed: int = 0,
    *,
    claim: str | None = None,
    prob: float = 0.95,
    priors: Mapping[str, Any] | None = None,
    fit: Given = None,
    title: str | None = None,
    washout: bool = True,
    progressbar: bool = True,
    command: str | None = None,
) -> Report:
    """Fit a model in every way, and write one offline HTML file on it.

    Parameters
    ----------
    model
        If its posterior cannot be sampled, `FitError` is raised and nothing is written.
    path
        The file appears whole or not at all.
    random_seed
        The same seed gives the same page.
    claim, prob
        The page opens with whether this holds, as `Model.robustness` finds.
    priors
        Named sets of priors, to show side by side.
    fit
        A posterior that you already have, which is then not sampled again.
    title
        By default the family and the response.
    washout
        Whether to refit growing parts of the data. The prior's influence is measured either way.
    progressbar
        Whether long steps show their progress.
    command
        The shell command that reproduces the report. By default the page shows Python code.

    Returns
    -------
    Report
        Its ``comparison`` and ``washout`` need no further fitting.

    Examples
    --------
    >>> coin = pmlik.iid([1] * 27 + [0] * 9, "bernoulli", priors={"p": "Beta(8, 8)"})
    >>> pmlik.report.write_report(coin, "coin.html", washout=False).answer.headline
    'The prior matters for p.'
    """
    target = Path(path)
    writable_target(target)  # before the long wait
    if not hasattr(random_seed, "__index__") or random_seed < 0:
        raise InputError(f"A report prints its random_seed, so give a whole number, not {random_seed!r}.")
    brief = Brief(int(random_seed), fit, claim, prob, priors, washout, progressbar)
    model.check_claim(claim, prob, priors)
    asked = {"claim": claim, "prob": claim and prob, "priors": priors and brief.priors_as_text, "title": title}
    options: dict[str, Any] = {name: value for name, value in asked.items() if value}
    options |= {} if washout else {"washout": False}
    code = without_paths(command) if command else python_code(model, target.name, brief.seed, **options)
    code += "\n# The posterior was given as fit=, so this gives other draws." * (fit is not None)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", PmlikWarning)
        report = compose(model, brief, title, code)
    own = list(dict.fromkeys(str(each.message) for each in caught if each.category is PmlikWarning))
    report = replace(report, warnings=own)
    with replacing(target) as draft:
        draft.write_text(render(report), encoding="utf-8")
    for each in caught:
        if each.category is not PmlikWarning:
            warnings.warn_explicit(each.message, each.category, each.filename, each.lineno)
    for message in own:
        warn(message)
    return report
