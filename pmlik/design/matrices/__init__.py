"""Building matrices: formulas, their encoding, and the linear predictors that they make."""
