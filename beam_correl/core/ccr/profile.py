"""What the search needs from a stretch of ticks, whatever the CCR's form."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from beam_correl.core.arrays import Flags, Floats, Ints
from beam_correl.core.ccr.moments import SMALLEST
from beam_correl.core.vectors import Vectors

_JITTER = 1e-9


@dataclass(frozen=True, eq=False)
class Profile:
    """Per stream. In `correlations`, a gap counts as the mean."""

    count: Floats
    weight: Floats
    mean: Floats
    m2: Floats  # exactly zero for a constant stream, whose vector is zero too
    correlations: Vectors | Floats  # as vectors whose dot products they are, or as a matrix
    is_exact: Flags | None = None  # the streams whose correlations with one another are good enough to report

    @cached_property
    def vectors(self) -> Vectors:
        """A matrix is factorised, so that one search serves both forms."""
        if isinstance(self.correlations, Vectors):
            return self.correlations
        return Vectors(_factorised(self.correlations).astype(np.float32), (self.m2 > 0).astype(np.float32))

    def among(self, streams: Ints) -> Floats:
        """The matrix of some streams' correlations. `streams` rises strictly."""
        if isinstance(self.correlations, Vectors):
            rows = self.correlations[streams]
            return rows @ rows.T
        return self.correlations if len(streams) == len(self.m2) else self.correlations[streams][:, streams]

    @staticmethod
    def joined(parts: Sequence["Profile"], factors: Sequence[float]) -> "Profile":
        """The parts' vectors side by side, each part having faded by its factor."""
        fading = np.array(factors)[:, None]
        weights, within = (
            np.stack([p.weight for p in parts]) * fading,
            np.stack([p.m2 for p in parts]) * fading,
        )
        weight, mean, between = pooled(weights, np.stack([part.mean for part in parts]))
        m2 = within.sum(axis=0) + np.square(between).sum(axis=0)
        scale = inverse_root(m2)
        shares = (np.sqrt(within) * scale).astype(np.float32)
        columns = [part.vectors[:] * share[:, None] for part, share in zip(parts, shares, strict=True)]
        rows = np.concatenate([*columns, (between * scale).T.astype(np.float32)], axis=1)
        return Profile(np.sum([part.count for part in parts], axis=0), weight, mean, m2, Vectors.of(rows))


def pooled(weights: Floats, means: Floats) -> tuple[Floats, Floats, Floats]:
    """Chan's rule for vectors, given a row per part: the total weight, the mean, and one more column per part.

    That column carries the distance of the part's mean from the whole's. `weights` may have one column.
    """
    weight = weights.sum(axis=0)
    heaviest = weights.argmax(axis=0)  # distances from a real mean are exactly zero for a constant stream
    base = means[heaviest[0]] if len(heaviest) == 1 else means[heaviest, np.arange(len(heaviest))]
    between = means - base
    shift = weights[:, 0] @ between if len(heaviest) == 1 else (weights * between).sum(axis=0)
    shift /= np.maximum(weight, SMALLEST)
    between -= shift
    between *= np.sqrt(weights)
    return weight, base + shift, between


def normalised(cross: Floats, m2: Floats) -> Floats:
    """Co-moments as a matrix of correlations, with enough on its diagonal to be factorised."""
    scale = inverse_root(m2)
    correlations = np.dot(scale[:, None], scale[None])  # quicker than broadcasting
    correlations *= cross
    correlations.ravel()[:: len(scale) + 1] = 1 + _JITTER
    return correlations


def _factorised(correlations: Floats) -> Floats:
    try:
        return np.linalg.cholesky(correlations)
    except np.linalg.LinAlgError:  # singular, and rounding has tipped it over
        values, axes = np.linalg.eigh(correlations)
        return np.asarray(axes * np.sqrt(np.maximum(values, 0)))


def inverse_root(m2: Floats) -> Floats:
    return (m2 > SMALLEST) / np.sqrt(np.maximum(m2, SMALLEST))
