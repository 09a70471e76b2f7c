"""Writing a report to a file."""

import warnings
from dataclasses import replace
from os import PathLike
from pathlib import Path

from pmlik.errors import InputError, PmlikWarning, warn
from pmlik.model import Given, Model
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
    """
    target = Path(path)
    writable_target(target)  # before the long wait
    if not hasattr(random_seed, "__index__") or random_seed < 0:
        raise InputError(f"A report prints its random_seed, so give a whole number, not {random_seed!r}.")
    seed, options = (int(random_seed), ({"title": title} if title else {}) | ({} if washout else {"washout": False}))
    code = without_paths(command) if command else python_code(model, target.name, seed, **options)
    code += "\n# The posterior was given as fit=, so this gives other draws." * (fit is not None)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", PmlikWarning)
        report = compose(model, seed, fit, title, washout, progressbar, code)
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
