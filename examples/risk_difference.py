"""From a logistic coefficient to percentage points, in the 1996 American National Election Study."""

from pathlib import Path

import pandas as pd

import pmlik

voters = pd.read_csv(Path(__file__).with_name("data") / "anes96.csv")
model = pmlik.regression(
    "vote ~ party + conservatism + age", voters, "bernoulli", priors={"conservatism": "Normal(0, 0.5)"}
)
# The share for Dole if all were at 5 on the scale, less that if all were at 3. Party and age stay as they are.
model = model.derive(difference="mean(conservatism=5) - mean(conservatism=3)")

fit = model.find_MLE()
low, high = fit.interval("difference")
print(f"By the data alone: {fit.derived.loc['difference', 'estimate']:.3f} ({low:.3f} to {high:.3f})")

answer = model.robustness("difference > 0.1", random_seed=0)
print(answer.verdict)
