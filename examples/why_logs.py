"""A product of many densities underflows to zero. The sum of their logs does not. Simulated data."""

import numpy as np
import pandas as pd

import pmlik

heights = np.random.default_rng(0).normal(170, 8, 1000)
right, wrong = {"mu": 170, "sigma": 8}, {"mu": 175, "sigma": 8}

rows = {}
for n in (1, 10, 100, 1000):
    model = pmlik.iid(heights[:n], "normal")
    rows[n] = {
        "likelihood at 170": model.likelihood(right),
        "at 175": model.likelihood(wrong),
        "log at 170": model.log_likelihood(right),
        "log at 175": model.log_likelihood(wrong),
    }
table = pd.DataFrame(rows).T.rename_axis("n")

print("Simulated heights with mean 170 cm and sd 8 cm")
print(table.to_string(float_format="{:.4g}".format))
print("At n = 1000 both likelihoods are 0 in floating point, but the logs still tell the means apart.")
