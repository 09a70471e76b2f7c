"""Whether a claim depends on the prior: its probability under others, and the priors that would overturn it."""
