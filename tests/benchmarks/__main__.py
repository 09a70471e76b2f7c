"""Print the tables of docs/performance.md and docs/methods.md. Name groups or sections to run only those."""

import logging
import sys
import warnings

from tests import hunts
from tests.benchmarks import breadth, executor, files, goals, multilevel, priors, scale
from tests.calibration import MODELS, MULTILEVEL, calibrate, calibrate_multilevel


def calibration(repeats=500):
    for name in MODELS:
        cells = []
        for n in (6, 60):
            found = calibrate(name, n, repeats)
            p_values, covered = found.p_values, found.coverage
            cells += [f"{p_values.min():.3f}", f"{covered.min():.0%} to {covered.max():.0%}"]
        yield f"| {name} | {' | '.join(cells)} |"


def multilevel_calibration(repeats=500):
    for name in MULTILEVEL:
        found = calibrate_multilevel(name, repeats)
        counts = [found.methods["hamiltonian"], found.methods["nuts"], found.warned]
        cells = [f"{found.p_values.min():.3f}", f"{found.coverage.min():.0%} to {found.coverage.max():.0%}", *counts]
        yield f"| {name} | {' | '.join(map(str, cells))} |"


def coverage(repeats=600):
    for name in hunts.SCALES:
        found = hunts.coverage(name, repeats, adjustments=(True, False)).values()
        yield f"| `{name}` | {' | '.join(f'{share:.1%}' for share, _ in found)} | {min(count for _, count in found)} |"


RATIOS = "| Work | pmlik | Fastest peer | Its figure | Ratio |\n|---|---|---|---|---|"
GROUPS = {
    "coverage": ("| Family | Slope | Plain | Scale | Plain | Samples |\n" + "|---" * 6 + "|", [coverage]),
    "goals": (RATIOS, goals.SECTIONS),
    "multilevel": (RATIOS, multilevel.SECTIONS),
    "multilevel_calibration": (
        "| Model | Least p | Coverage | Hamiltonian | NUTS | Warned |\n" + "|---" * 6 + "|",
        [multilevel_calibration],
    ),
    "executor": (RATIOS, executor.SECTIONS),
    "priors": (RATIOS, priors.SECTIONS),
    "files": (RATIOS, files.SECTIONS),
    "breadth": (breadth.HEADER, breadth.SECTIONS),
    "scale": (scale.HEADER, scale.SECTIONS),
    "calibration": (
        "| Model | n = 6: least p | Coverage | n = 60: least p | Coverage |\n" + "|---" * 5 + "|",
        [calibration],
    ),
}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    asked = sys.argv[1:] or GROUPS
    for group, (header, sections) in GROUPS.items():
        chosen = [section for section in sections if group in asked or f"{group}.{section.__name__}" in asked]
        if chosen:
            print(f"\n{header}")
        for section in chosen:
            for row in section():
                print(row, flush=True)
