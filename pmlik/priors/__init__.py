"""Priors: what users may write, what it means, and what they get if they write nothing."""
