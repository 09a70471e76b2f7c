"""The time by which a tenth of the bearings fail, from a test that most of them outlive. Simulated data."""

import numpy as np

import pmlik

life = 1000 * np.random.default_rng(2).weibull(2, 60)
hours, failed = np.minimum(life, 500), life <= 500
print(f"60 simulated bearings, of which {failed.sum()} failed before the test stopped at 500 hours")

# Earlier designs had a Weibull shape near 2.
model = pmlik.iid(hours, "weibull", event=failed, priors={"alpha": "LogNormal(0.7, 0.25)"})
model = model.derive(b10="quantile(0.1)", lasting="survival(400)")
print(model.find_MLE().summary().loc[["b10", "lasting"]].round(2))

answer = model.robustness("b10 > 200", random_seed=0)
print(answer.verdict)
