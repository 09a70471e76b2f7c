"""A life test that ends before every unit has failed. Simulated data."""

import numpy as np
import pandas as pd

import pmlik
from pmlik.plots import plot_fit

life = 1000 * np.random.default_rng(0).weibull(2, 200)
hours, failed = pd.Series(np.minimum(life, 900), name="hours"), life <= 900
print("200 simulated bearings, Weibull with shape 2 and scale 1000 hours")
print(f"The test stops at 900 hours, with {(~failed).sum()} still running.")

# A survivor's likelihood is the probability of lasting that long, not a density.
ranking = pmlik.rank(hours, ["weibull", "lognormal", "exponential"], event=failed)
print(ranking[["log_likelihood", "delta_aic"]].round(1))

model = pmlik.iid(hours, "weibull", event=failed)
fit = model.find_MLE()
print(fit.summary())

naive = pmlik.iid(hours, "weibull").find_MLE()
print(f"Counting the survivors as failures would give a scale of {naive.params['beta']:.0f} hours.")

plot_fit(model, fit).savefig("reliability.png")
