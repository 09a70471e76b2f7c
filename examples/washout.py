"""A sceptical prior fades as the rows of the 1996 American National Election Study are added."""

from pathlib import Path

import pandas as pd

import pmlik

voters = pd.read_csv(Path(__file__).with_name("data") / "anes96.csv")
model = pmlik.regression(
    "vote ~ party + conservatism + age", voters, "bernoulli", priors={"conservatism": "Normal(0, 0.5)"}
)
washout = model.washout(random_seed=0)

fading = washout.data[["shift", "weight"]].sel(parameter="conservatism", drop=True).median("ordering")
print("How far the prior moves the effect of conservatism, in sds, and its share of the precision")
print(fading.to_dataframe().round(2))
print(washout.verdicts()["conservatism"])

washout.plot("conservatism").savefig("washout.png")
