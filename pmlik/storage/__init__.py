"""Keeping a model: as Python source, or with its results in one netCDF file."""

from pmlik.storage.source_code import recipe

__all__ = ["recipe"]
