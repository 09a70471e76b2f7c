"""Links between a linear predictor and the parameter that it sets."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytensor.tensor as pt
from scipy import special

from pmlik.domains import POSITIVE, REAL, UNIT, Domain
from pmlik.pickling import ByValue


@dataclass(frozen=True)
class Link:
    """``forward`` takes NumPy values of the parameter; ``inverse`` takes a PyTensor predictor.

    ``shows`` is the left side of the printed equation, with ``{}`` for the parameter.
    """

    forward: Callable[[Any], Any]
    inverse: Callable[[Any], Any]
    shows: str
    reaches: Domain | None = None  # the inverse's range, where that may be more than the parameter's domain

    def __reduce__(self) -> str | tuple[Any, ...]:
        """One of the links below travels by name, so that it keeps its identity and its compiled kernels."""
        own_name = next((name for name, value in globals().items() if value is self), None)
        return own_name or (Link, (ByValue(self.forward), ByValue(self.inverse), self.shows, self.reaches))

    @property
    def is_identity(self) -> bool:
        return self.shows == "{}"

    def conditions(self, value: Any, domain: Domain) -> list[Any]:
        """What keeps a parameter in its domain, as a family's log density may be finite outside it."""
        reaches = self.reaches or domain
        from_below = [value >= domain.low] if reaches.low < domain.low else []
        from_above = [value <= domain.high] if reaches.high > domain.high else []
        return from_below + from_above


def _softmax(scores: Any) -> Any:
    scores = pt.stack([0 * scores[..., 0], *(scores[..., k] for k in range(scores.type.shape[-1]))], axis=-1)
    return pt.exp(scores - pt.logsumexp(scores, axis=-1, keepdims=True))


IDENTITY = Link(lambda x: x, lambda x: x, "{}", REAL)
LOG = Link(np.log, pt.exp, "log({})", POSITIVE)
LOGIT = Link(special.logit, pt.sigmoid, "logit({})")
PROBIT = Link(special.ndtri, lambda x: 0.5 * pt.erfc(-x / math.sqrt(2)), "probit({})")
CLOGLOG = Link(lambda p: np.log(-np.log1p(-p)), lambda x: -pt.expm1(-pt.exp(x)), "cloglog({})")
LOG_OF_RECIPROCAL = Link(lambda x: -np.log(x), lambda x: pt.exp(-x), "log(1 / {})", POSITIVE)
LOG_RATIOS = Link(lambda p: np.log(p[1:] / p[0]), _softmax, "log({0} / {0}[reference])")

# The first link of each domain is its default.
LINKS: dict[Domain, dict[str, Link]] = {
    REAL: {"identity": IDENTITY, "log": LOG},
    POSITIVE: {"log": LOG, "identity": IDENTITY},
    UNIT: {"logit": LOGIT, "probit": PROBIT, "cloglog": CLOGLOG, "log": LOG, "identity": IDENTITY},
}
