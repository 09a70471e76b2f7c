"""Print the tables of docs/performance.md and docs/methods.md. Name groups or sections to run only those."""

import logging
import sys
import warnings

from tests import hunts
from tests.benchmarks import breadth, executor, goals, scale
from tests.calibration import MODELS, calibrate


def calibration(repeats=500):
    for name in (name for name in MODELS if name != "poisson random intercepts"):  # too slow for so many
        cells = []
        for n in (6, 60):
            found = calibrate(name, n, repeats)
            p_values, covered = found.p_values, found.coverage
            cells += [f"{p_values.min():.3f}", f"{covered.min():.0%} to {covered.max():.0%}", str(found.by_nuts)]
        yield f"| {name} | {' | '.join(cells)} |"


def coverage(repeats=1000):
    for name in hunts.SCALES:
        found = [hunts.coverage(name, repeats, adjust=adjust) for adjust in (True, False)]
        cells = [f"{each[key][0]:.1%}" for key in ("a", "scale") for each in found]
        yield f"| `{name}` | {' | '.join(cells)} |"


RATIOS = "| Work | pmlik | Fastest peer | Its figure | Ratio | Goal |\n|---|---|---|---|---|---|"
GROUPS = {
    "coverage": ("| Family | Slope | Plain | Scale | Plain |\n" + "|---" * 5 + "|", [coverage]),
    "goals": (RATIOS, goals.SECTIONS),
    "executor": (RATIOS, executor.SECTIONS),
    "breadth": (breadth.HEADER, breadth.SECTIONS),
    "scale": (scale.HEADER, scale.SECTIONS),
    "calibration": (
        "| Model | n = 6: least p | Coverage | NUTS | n = 60: least p | Coverage | NUTS |\n" + "|---" * 7 + "|",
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
