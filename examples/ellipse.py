"""The MLE of a multivariate normal is the sample's mean and covariance. Simulated data."""

import numpy as np
import pandas as pd

import pmlik
from pmlik.plots import plot_ellipses

values = np.random.default_rng(1).multivariate_normal([1, -2], [[2, 1.2], [1.2, 1]], 200)
cloud = pd.DataFrame(values, columns=["x", "y"])

model = pmlik.iid(cloud, "mv_normal")
fit = model.find_MLE()
print("200 simulated points with mean [1, -2] and covariance [[2, 1.2], [1.2, 1]]")
print(fit)
print("The sample's covariance, dividing by n:", cloud.cov(ddof=0).round(3), sep="\n")

plot_ellipses(model, fit).savefig("ellipse.png")
