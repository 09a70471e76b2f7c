"""From a user's data and formula to checked arrays."""
