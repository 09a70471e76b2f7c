"""A normal prior makes the MAP a ridge fit, and a Laplace prior makes it a lasso fit. Simulated data."""

import numpy as np
import pandas as pd

import pmlik

rng = np.random.default_rng(0)
truth = pd.Series({"a": 2.0, "b": -1.0, "c": 0.0, "d": 0.0})
x = pd.DataFrame(rng.normal(size=(50, 4)), columns=truth.index)
data = x.assign(y=x @ truth + rng.normal(size=50))

# With sigma = 1, minus the log posterior is half the squared error plus the penalty.
model = pmlik.regression("y ~ 0 + a + b + c + d", data, fixed={"sigma": 1})
ridge = model.with_priors(dict.fromkeys(truth.index, "Normal(0, 0.25)"))  # the penalty 16 β² / 2
lasso = model.with_priors(dict.fromkeys(truth.index, "Laplace(0, 0.05)"))  # the penalty 20 |β|

table = pd.DataFrame(
    {
        "truth": truth,
        "MLE": model.find_MLE().params,
        "normal MAP": ridge.find_MAP().params,
        "ridge formula": np.linalg.solve(x.T @ x + 16 * np.eye(4), x.T @ data["y"]),
        "Laplace MAP": lasso.find_MAP().params,
    }
)
print("Coefficients from 50 simulated rows")
print(table.round(3))
print("Both shrink the large coefficients, but only the lasso sets the weak ones to zero.")
