"""The ends of a central interval."""

from scipy import special

from pmlik.errors import InputError

ONE_SD_EACH_WAY = special.ndtr([-1, 0, 1])  # the probabilities below a Gaussian's mean - sd, mean and mean + sd


def check_probability(prob: float) -> None:
    if not 0 < prob < 1:
        raise InputError(f"prob must lie between 0 and 1, as in 0.95, not {prob!r}.")


def tails(prob: float) -> list[float]:
    """The probabilities below each end."""
    check_probability(prob)
    return [(1 - prob) / 2, (1 + prob) / 2]


def normal_quantile(prob: float) -> float:
    """The half-width, in sds."""
    return float(special.ndtri(tails(prob)[1]))
