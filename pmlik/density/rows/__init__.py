"""The source of densities for built models: linear predictors and a family's row kernel."""
