"""A likelihood is zero where the data would be impossible, and a density may exceed one."""

import pmlik

wide = pmlik.iid([1, 3], "uniform", fixed={"lower": 0})
impossible, possible = wide.likelihood({"upper": [2, 4]})
print(f"Uniform(0, 2) cannot give a 3, so its likelihood for [1, 3] is {impossible:g}.")
print(f"Uniform(0, 4) gives each value the density 1/4, so its likelihood is {possible:g}.")

fit = wide.find_MLE()
print(f"The MLE is the least upper end that holds the data: {fit.params['upper']:g}.")

narrow = pmlik.iid([0.1, 0.3], "uniform", fixed={"lower": 0})
above_one = narrow.likelihood({"upper": 0.5})
print(f"Uniform(0, 0.5) has density 2, so its likelihood for [0.1, 0.3] is {above_one:g}.")
print("A density is not a probability: it depends on the units. Only ratios of likelihoods matter.")
