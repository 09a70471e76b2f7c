"""Algorithms on a `Posterior`: modes, profiles, Laplace, sampling, and what is built on them."""
