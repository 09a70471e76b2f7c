"""The source of densities for any PyMC model."""
