"""Sizes past which pmlik refuses at once, before memory is taken. docs/limits.md explains each."""

from pmlik.errors import InputError

DESIGN_COLUMNS = 2_000
DESIGN_CELLS = 1_000_000_000
LEVELS = 1_000
OUTCOME_LEVELS = 100
FAMILY_PARAMETERS = 250
COMPONENTS = 20
LATENT_EFFECTS = 5_000
CROSSED_EFFECTS = 6_000
QUADRATURE_NODES = 10_000
QUANTITY_CHARACTERS, QUANTITY_OPERATIONS = 2_000, 100
SUMMED_COUNTS, SUMMED_TRIALS = 100_000, 1_000
UNPACKED_BYTES = 2_000_000_000
STORED_VALUES = 500_000_000
EXPANDED_ROWS = 50_000_000
SHUFFLED_ROWS = 999_999_999
POINTWISE_BY_DEFAULT = 20_000_000


def require(count: float, limit: int, what: str, remedy: str) -> None:
    if count > limit:
        raise InputError(f"{count:,.0f} {what} is past pmlik's limit of {limit:,}. {remedy}")
