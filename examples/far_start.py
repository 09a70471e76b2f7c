"""A Gaussian's MLE and MAP from a far start, where plain gradient descent blows up. Simulated data."""

import numpy as np

import pmlik
from pmlik.plots import plot_likelihood

heights = np.random.default_rng(0).normal(170, 8, 300)
start = {"mu": 100.0, "sigma": 1.0}
print("300 simulated heights with mean 170 and sd 8, fitted from mu = 100, sigma = 1")

# Gradient descent on minus the log-likelihood. No one step size suits both the start and the peak.
mu, sigma = start.values()
for _ in range(1000):
    errors = heights - mu
    mu += 0.01 * errors.sum() / sigma**2
    sigma += 0.01 * ((errors**2).sum() / sigma**3 - len(heights) / sigma)
print(f"Gradient descent, after 1000 steps: mu = {mu:.1f}, sigma = {sigma:.1f}")

model = pmlik.iid(heights, "normal", priors={"mu": "Normal(165, 1)", "sigma": "HalfNormal(10)"})
mle, mode = model.find_MLE(initvals=start), model.find_MAP(initvals=start)
for fit in (mle, mode):
    found = fit.params
    print(f"{fit.kind}, after {len(fit.path) - 1} steps: mu = {found['mu']:.1f}, sigma = {found['sigma']:.1f}")

plot_likelihood(model).savefig("far_start.png")
