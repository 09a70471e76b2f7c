"""Finite mixtures of any family, as families themselves."""

from pmlik.families.mixture.family import Mixture, mixture_of

__all__ = ["Mixture", "mixture_of"]
