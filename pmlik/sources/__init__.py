"""What a `Model` is made from: a design with data and priors, or a wrapped PyMC model."""
