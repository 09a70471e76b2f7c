"""Wrapped models beside pm.sample, each in a new process with warm disk caches, from the pm.Model on.

python -m tests.benchmarks.zoo FILE [NAME ...], where the file has a dict MODELS of functions that return a pm.Model.
"""

import json
import logging
import runpy
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pymc as pm

import pmlik
from tests.benchmarks.timing import effective_draws, shown


def _report(model):
    with tempfile.TemporaryDirectory() as folder:
        pmlik.wrap(model).report(Path(folder, "page.html"), progressbar=False)


WORKS = {
    "theirs": lambda model: pm.sample(chains=4, model=model, random_seed=1, progressbar=False),
    "ours": lambda model: pmlik.wrap(model).sample(random_seed=1, progressbar=False),
    "report": _report,
}


def _here(path, name, work):
    """The seconds, and the effective draws of the worst free variable."""
    warnings.simplefilter("ignore")
    logging.disable(logging.ERROR)
    model, started = runpy.run_path(path)["MODELS"][name](), time.perf_counter()
    tree = WORKS[work](model)
    taken = time.perf_counter() - started
    print(json.dumps([taken, tree and effective_draws(tree, [rv.name for rv in model.free_RVs])]))


def _in_a_new_process(path, name, work, runs):
    code = f"from tests.benchmarks.zoo import _here; _here({path!r}, {name!r}, {work!r})"
    for _ in range(runs):
        printed = subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, text=True).stdout
    return json.loads(printed.splitlines()[-1])


if __name__ == "__main__":
    path, *names = sys.argv[1:]
    print(
        "| Model | `sample` | `pm.sample` | Effective draws a second | Report, in runs of `pm.sample` |\n"
        + "|---" * 5
        + "|"
    )
    ratios = []
    for name in names or runpy.run_path(path)["MODELS"]:
        theirs, ours = (_in_a_new_process(path, name, work, runs=2) for work in ("theirs", "ours"))
        report = _in_a_new_process(path, name, "report", runs=1)
        ratios.append((ours[1] / ours[0] / (theirs[1] / theirs[0]), report[0] / theirs[0]))
        print(
            f"| {name} | {shown(ours[0])} | {shown(theirs[0])} | {ratios[-1][0]:.2g}x | {ratios[-1][1]:.2g} |",
            flush=True,
        )
    print("| geometric mean | | | {:.2g}x | {:.2g} |".format(*np.exp(np.log(ratios).mean(axis=0))))
