"""Keeping a model: as Python source, or with its results in one netCDF file."""

from pmlik.storage.archive import Saved, load, save
from pmlik.storage.models import require_storable
from pmlik.storage.source_code import recipe

__all__ = ["Saved", "load", "recipe", "require_storable", "save"]
