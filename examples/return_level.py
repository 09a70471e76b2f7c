"""The 100-year flood from 60 years of maxima, and how much it owes to the prior on the tail. Simulated data."""

import numpy as np
from scipy import stats

import pmlik

levels = stats.genextreme(-0.05, 3, 0.4).rvs(60, random_state=np.random.default_rng(1))
print("60 simulated yearly maxima, in metres")

model = pmlik.iid(levels, "gev", priors={"xi": "Normal(0, 0.15)"}).derive(flood="quantile(0.99)")
fit = model.find_MLE()
low, high = fit.interval("flood")  # lopsided, which a standard error would hide
print(f"By the data alone: {fit.derived.loc['flood', 'estimate']:.2f} m ({low:.2f} to {high:.2f})")

answer = model.robustness("flood < 6.5", random_seed=0)  # the height of the wall
answer.plot().savefig("return_level.png")
print(answer.verdict)
