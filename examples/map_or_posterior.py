"""The MAP is the posterior's peak, which is a poor summary of a skewed posterior. Made-up data."""

import pmlik

failures = [0, 1, 0, 0, 0]
print(f"Made-up failure counts in five years: {failures}")

# The posterior is Gamma(2, 6): its peak is at 1/6, and its mean is twice that.
model = pmlik.iid(failures, "poisson", priors={"mu": "Gamma(1, 1)"})
comparison = model.compare(random_seed=0)
print(comparison)

rate = comparison.posterior.tree()["posterior"]["mu"]
above = float((rate > comparison.table.loc["mu", "map"]).mean())
print(f"The rate is above its MAP with probability {above:.2f}.")

comparison.plot().savefig("map_or_posterior.png")
