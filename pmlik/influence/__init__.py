"""How much the prior matters, how that changes with n, and when it stops."""
