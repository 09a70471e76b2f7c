"""Algorithms on a `Density`: modes, profiles, Laplace, sampling, and what is built on them."""
