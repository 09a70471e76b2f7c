"""Finite mixtures of any family, as families themselves."""

from pmlik.families.mixture.family import mixture_of

__all__ = ["mixture_of"]
