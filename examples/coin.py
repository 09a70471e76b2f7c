"""The likelihood is the probability of the data, read as a function of the parameter."""

import pmlik
from pmlik.plots import plot_likelihood

two_heads = pmlik.iid([1, 1], "bernoulli")
chances = [0, 0.5, 0.6, 1]
likelihoods = two_heads.likelihood({"p": chances})
for p, likelihood in zip(chances, likelihoods, strict=True):
    print(f"If p = {p}, two heads have probability {likelihood:.2f}.")

# A third toss, a tail, rules out p = 1. A prior that expects a fair coin pulls the peak towards 0.5.
coin = pmlik.iid([1, 1, 0], "bernoulli", priors={"p": "Beta(5, 5)"})
mle, mode = coin.find_MLE(), coin.find_MAP()
low, high = mle.interval("p")
print(f"After a tail too, the MLE is {mle.params['p']:.3f} (95% interval {low:.2f} to {high:.2f}).")
print(f"Under Beta(5, 5) the MAP is {mode.params['p']:.3f}.")

plot_likelihood(coin, starts=[]).savefig("coin.png")
