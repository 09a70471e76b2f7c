"""Reading data files as people save them."""

from pmlik.design.files.reading import read_table

__all__ = ["read_table"]
