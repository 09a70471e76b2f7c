"""The MLE, the MAP and the prior's influence for a PyMC model of your own. Simulated data."""

import numpy as np
import pymc as pm

import pmlik

dose = np.tile([0.5, 1, 2, 4, 8, 16], 5)
response = 10 * dose / (2 + dose) + np.random.default_rng(0).normal(0, 0.5, len(dose))
print("30 simulated responses on a saturation curve with top = 10 and half = 2")

with pm.Model() as saturation:
    top = pm.LogNormal("top", np.log(8), 0.5)
    half = pm.LogNormal("half", np.log(3), 0.2)  # confident, and too high
    sigma = pm.HalfNormal("sigma", 1)
    pm.Normal("response", top * dose / (half + dose), sigma, observed=response)

model = pmlik.wrap(saturation)
comparison, influence = model.compare(random_seed=0), model.influence(random_seed=0)
print(comparison)
print(influence.verdicts["half"])
