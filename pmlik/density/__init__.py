"""A posterior as parts that compose, and its two sources: a family's rows, or a PyMC graph."""
