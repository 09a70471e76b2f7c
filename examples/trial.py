"""A trial, as a sceptic and an enthusiast would read it. Simulated data."""

import numpy as np
import pandas as pd

import pmlik

arm = np.tile(["control", "drug"], 400)
died = np.random.default_rng(3).random(800) < np.where(arm == "drug", 0.11, 0.18)
print("800 simulated patients, with a risk of 18% on the control and 11% on the drug")

# The sceptic gives an odds ratio under 0.5 a chance of 2.5%. The enthusiast gives as much to one over 1.
priors = {"Intercept": "Normal(0, 10)", "arm": "Normal(0, 0.354)"}
enthusiast = {"enthusiast": {"arm": "Normal(-0.69, 0.354)"}}
model = pmlik.regression("died ~ arm", pd.DataFrame({"arm": arm, "died": died}), "bernoulli", priors=priors)
model = model.derive(odds_ratio="exp(arm[drug])")

washout = model.washout(claim="odds_ratio < 1", prob=0.975, priors=enthusiast, shuffle=False, random_seed=0)
washout.plot(kind="claim").savefig("trial.png")

answer = model.robustness("odds_ratio < 1", prob=0.975, priors=enthusiast, vary="arm", random_seed=0)
print(answer.table.round(3))
print(answer.verdict)
