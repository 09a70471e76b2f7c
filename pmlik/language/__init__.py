"""The text of quantities and claims, such as ``exp(smoke[yes]) > 1``. It is parsed, and never run as Python."""

from pmlik.language.claims import Claim
from pmlik.language.definitions import Definitions
from pmlik.language.expressions import Column, Functional, Statistic

__all__ = ["Claim", "Column", "Definitions", "Functional", "Statistic"]
