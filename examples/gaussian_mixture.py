"""A mixture of two normals, and which component each value came from. Simulated data."""

import numpy as np

import pmlik
from pmlik.plots import plot_fit

rng = np.random.default_rng(0)
waits = np.concatenate([rng.normal(55, 6, 140), rng.normal(80, 6, 260)])
print("400 simulated waiting times: 35% around 55 and 65% around 80, each with sd 6")

model = pmlik.mixture(waits, "normal", components=2)
ranking = pmlik.rank({"one normal": pmlik.iid(waits, "normal"), "two normals": model})
print(ranking[["log_likelihood", "n_params", "delta_aic"]].round(1))

fit = model.find_MLE()
print(fit)

# Bayes' rule: weight times density is the joint, and its share of the total is the probability.
between = int(np.abs(waits - 66).argmin())
membership = model.membership(fit).isel(row=between, drop=True).to_dataframe()
print(f"Where the value {waits[between]:.1f} came from:", membership.round(4), sep="\n")

plot_fit(model, fit).savefig("gaussian_mixture.png")
