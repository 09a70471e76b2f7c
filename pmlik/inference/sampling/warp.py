"""Bending a Gaussian proposal towards a posterior in many dimensions.

A proposal's log weights are close to linear in a few features of its draws, so a regression on a few
hundred of them finds corrections that importance-weighted moments would need millions for: a shift
of the centre, and a spread for the locations (and for group effects) that grows with each scale.
"""

from dataclasses import dataclass, replace

import numpy as np

_FURTHEST = 5  # in z; a stretch stops growing past this, where it was never fitted
_TYPICAL_RADIUS = 4  # sds of the squared radius; draws further out are the defensive ones, and would sway the fit
_LEAST_DRAWS = 2  # for each coefficient
# The longest step in each of a warp's numbers, as the log weights are linear in them only nearby.
_LONGEST_SHIFT, _LONGEST_WIDTH, _LONGEST_STRETCH = 4, 0.1, 0.15


@dataclass(frozen=True)
class Warp:
    """Acts on z whose first ``leading`` entries set the logs and logits.

    Each of ``blocks`` is stretched by exp(``stretches`` @ [1, those entries]).
    """

    leading: int
    blocks: tuple[slice, ...]
    shift: np.ndarray
    widths: np.ndarray
    stretches: np.ndarray

    @classmethod
    def none(cls, leading: int, size: int, with_effects: int) -> Warp:
        """The identity, for ``size`` parameters and ``with_effects`` coordinates in all."""
        blocks = tuple(b for b in (slice(leading, size), slice(size, with_effects)) if b.stop > b.start)
        return cls(leading, blocks, np.zeros(size), np.zeros(leading), np.zeros((len(blocks), leading + 1)))

    @property
    def coefficients(self) -> int:
        return 1 + len(self.shift) + self.leading + self.stretches.size

    def __call__(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The warped draws, and the log Jacobian of the warp."""
        warped, log_jacobian = z.copy(), np.full(len(z), self.widths.sum())
        if not (self.shift.any() or self.widths.any() or self.stretches.any()):
            return warped, log_jacobian
        warped[:, : self.leading] *= np.exp(self.widths)
        for block, stretch in zip(self.blocks, self.stretches, strict=True):
            logs = stretch[0] + z[:, : self.leading].clip(-_FURTHEST, _FURTHEST) @ stretch[1:]
            warped[:, block] *= np.exp(logs)[:, None]
            log_jacobian += logs * (block.stop - block.start)
        warped[:, : len(self.shift)] += self.shift
        return warped, log_jacobian

    def improved(self, z: np.ndarray, log_weights: np.ndarray) -> Warp:
        """One scoring step. Each feature is the derivative of the log proposal in one of the warp's numbers."""
        size, lead = len(self.shift), z[:, : self.leading]
        radius = (z[:, :size] ** 2).sum(axis=1)
        typical = np.isfinite(log_weights) & (radius < size + _TYPICAL_RADIUS * np.sqrt(2 * size))
        if typical.sum() < _LEAST_DRAWS * self.coefficients:
            return self
        ones = np.ones((len(z), 1))
        excesses = [
            (z[:, block] ** 2 - 1).sum(axis=1, keepdims=True) * np.hstack([ones, lead]) for block in self.blocks
        ]
        features = np.hstack([ones, z[:, :size], lead**2 - 1, *excesses])[typical]
        fitted = np.linalg.lstsq(features, log_weights[typical])[0]
        shift, widths, stretches = np.split(fitted[1:], [size, size + self.leading])
        return replace(
            self,
            shift=self.shift + shift.clip(-_LONGEST_SHIFT, _LONGEST_SHIFT),
            widths=self.widths + widths.clip(-_LONGEST_WIDTH, _LONGEST_WIDTH),
            stretches=self.stretches
            + stretches.reshape(self.stretches.shape).clip(-_LONGEST_STRETCH, _LONGEST_STRETCH),
        )
