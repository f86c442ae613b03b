"""Correlation k-means: each stream joins the cluster whose mean series it correlates with most."""

from functools import cached_property

import numpy as np

from beam_correl.core.arrays import Flags, Floats, Ints
from beam_correl.core.parallel import for_each, row_chunks
from beam_correl.model.ccr.profile import Vectors
from beam_correl.model.search import constants
from beam_correl.model.search.grouping import TIE, TINY, Grouping, strength

_SMALL = 2_000_000  # multiplications; below this, one product beats a call per cluster


def misfit(strengths: Floats) -> Floats:
    """Each stream's cost: the log of the share of its variance that its cluster leaves unexplained."""
    return np.log1p(-np.square(np.minimum(np.maximum(strengths, 0.0), constants.HIGHEST_STRENGTH)))


def members_of(labels: Ints) -> list[Ints]:
    order = np.argsort(labels.astype(np.uint16) if len(labels) < 2**16 else labels, kind="stable")
    edges = np.bincount(labels).cumsum().tolist()
    return [order[start:end] for start, end in zip([0, *edges], edges, strict=False)]


class Partition(Grouping):
    """A grouping of vectors."""

    def __init__(self, vectors: Vectors, labels: Ints, signs: Floats | None = None) -> None:
        super().__init__(labels, signs)
        self.vectors = vectors

    @cached_property
    def members(self) -> list[Ints]:
        return members_of(self.labels)

    def rows(self, streams: Ints) -> Floats:
        """A copy of these streams' vectors, facing their clusters."""
        rows = self.vectors[streams]
        if self.signs is not None:
            rows *= self.signs[streams, None]
        return rows

    @cached_property
    def sums(self) -> Floats:
        vectors, signs = self.vectors, self.signs
        if self.k * vectors.size < _SMALL:
            is_member = np.arange(self.k)[:, None] == self.labels
            return vectors.sum(weights=is_member if signs is None else is_member * signs)
        sums, clusters = np.zeros((self.k, vectors.width), np.float32), self.members

        def add_up(cluster: int) -> None:
            for chunk in row_chunks(len(clusters[cluster]), vectors.width):
                members = clusters[cluster][chunk]
                sums[cluster] += vectors.sum(members, None if signs is None else signs[members])

        for_each(add_up, range(self.k), self.vectors.size)
        return sums

    @cached_property
    def squares(self) -> Floats:
        return np.square(self.sums, dtype=np.float64).sum(axis=1)

    @cached_property
    def centres(self) -> Floats:
        return (self.sums / np.sqrt(self.squares + TINY)[:, None]).astype(np.float32)

    @cached_property
    def own(self) -> Floats:
        own, sums = np.empty(len(self.labels)), self.sums

        def multiply(rows: slice) -> None:
            own[rows] = self.vectors.paired_dots(rows, sums.take(self.labels[rows], axis=0))

        self.vectors.in_chunks(multiply)
        return own if self.signs is None else own * self.signs

    @property
    def total(self) -> Floats:
        """The sum of all vectors, whatever their signs."""
        return self.sums.sum(axis=0) if self.signs is None else self.vectors.sum()

    @property
    def grand_square(self) -> float:
        total = self.total.astype(np.float64)
        return float(total @ total)

    @cached_property
    def cost(self) -> float:
        return float(misfit(self.strengths).sum())

    def with_centres(self, streams: Ints) -> Floats:
        return self.vectors.dots(streams, self.centres)

    def strengths_of(self, streams: Ints) -> Floats:
        """As `strengths`, without a pass over all the others."""
        labels = self.labels[streams]
        return strength(np.vecdot(self.rows(streams), self.sums[labels]), self.squares[labels])

    def columns(self, some: slice) -> "Partition":
        part = Partition(self.vectors.columns(some), self.labels, self.signs)
        part.sums = self.sums[:, some]
        return part

    def over(self, vectors: Vectors) -> "Partition":
        """The same clusters, of other vectors for the same streams."""
        return self if vectors is self.vectors else Partition(vectors, self.labels, self.signs)

    def relabelled(self, labels: Ints) -> "Partition":
        return Partition(self.vectors, labels, self.signs)

    def joined_by(self, vectors: Vectors, is_member: Flags) -> "Partition":
        """Extend to all of `vectors`: those that are not members yet join their nearest cluster."""
        if is_member.all():
            return self
        scores = vectors.subset(np.flatnonzero(~is_member)).all_dots(self.centres)
        best = (scores if self.signs is None else np.abs(scores)).argmax(axis=1)
        labels = np.empty(len(vectors), np.intp)
        labels[is_member], labels[~is_member] = self.labels, best
        if self.signs is None:
            return Partition(vectors, labels)
        signs = np.empty(len(vectors), np.float32)
        signs[is_member], signs[~is_member] = self.signs, np.copysign(1, scores[np.arange(len(best)), best])
        return Partition(vectors, labels, signs)

    def refined(self, chance: float, rounds: int = constants.MAX_ROUNDS) -> "Partition":
        """Run k-means until no stream moves. No cluster is emptied.

        A correlation under `chance` takes no stream into a much smaller cluster, or unrelated streams
        would swamp every small one.
        """
        if self.k == 1 and self.signs is None:
            return self
        current, count = self, len(self.labels)
        margins = np.zeros(count, np.float32)  # by how much, at least, each stream prefers its own cluster
        for _ in range(rounds):
            streams, targets, offered = current._wishes(margins)
            appeal, sizes = offered if self.signs is None else np.abs(offered), current.sizes
            allowed = appeal > chance
            allowed |= constants.MUCH_SMALLER * sizes[targets] >= sizes[current.labels[streams]]
            following = current.moved(streams[allowed], targets[allowed], offered[allowed])
            if following is current:
                break
            # No correlation with a centre changes by more than the centre has moved.
            drift = np.linalg.norm(following.centres - current.centres, axis=1)
            margins -= drift[current.labels] + drift.max()
            current = following
        return current

    def wishes(self, quick: bool) -> tuple[Ints, Ints, Floats]:
        """The streams that are nearer another centre than their own, those centres, and the correlations.

        If `quick`, streams that sit firmly in their clusters may go unchecked.
        """
        is_large = self.k * self.vectors.size > 10 * _SMALL
        return self._wishes(
            self._firmness() if quick and is_large else np.zeros(len(self.labels), np.float32)
        )

    def _wishes(self, margins: Floats) -> tuple[Ints, Ints, Floats]:
        """Checks the streams that have no margin left, and brings their margins up to date."""
        count, unsure = len(margins), (margins <= 0).nonzero()[0]
        held, best, offered = self._offers(None if 2 * len(unsure) > count else unsure)
        if len(held) == count:
            unsure = np.arange(count)
            self.own = held * np.sqrt(self.squares)[self.labels]
        margins[unsure] = held - (offered if self.signs is None else np.abs(offered))
        wishing = (margins[unsure] < -TIE).nonzero()[0]
        return unsure[wishing], best[wishing], offered[wishing]

    def _firmness(self) -> Floats:
        """A stream halfway through changing clusters has at most (1 + c) / 2 with either, c being theirs."""
        between = np.abs(self.centres @ self.centres.T - np.eye(self.k)).max(axis=1)
        firmness = self.own / np.sqrt(self.squares + TINY)[self.labels] - (1 + between[self.labels]) / 2
        return firmness.astype(np.float32)

    def _offers(self, streams: Ints | None) -> tuple[Floats, Ints, Floats]:
        """Correlation with the own centre, the nearest other centre, and correlation with that.

        With signs, the own centre's mirror image counts as another.
        """
        which = slice(None) if streams is None else streams
        labels, centres = self.labels[which], self.centres
        signs = None if self.signs is None else self.signs[which]
        held, offered = np.empty((2, len(labels)), np.float32)
        best = np.empty(len(labels), np.intp)

        def score(rows: slice) -> None:
            scores = self.vectors.dots(rows if streams is None else streams[rows], centres)
            each = np.arange(len(scores))
            own = scores[each, labels[rows]]
            held[rows] = own if signs is None else own * signs[rows]
            scores[each, labels[rows]] = -2 if signs is None else own * (held[rows] < 0)
            best[rows] = (scores if signs is None else np.abs(scores)).argmax(axis=1)
            offered[rows] = scores[each, best[rows]]

        self.vectors.in_chunks(score, len(labels))
        return held, best, offered

    def moved(self, streams: Ints, targets: Ints, offered: Floats) -> "Partition":
        """With these streams in their targets, but for the last member of a cluster."""
        if not len(streams):
            return self
        origins, allowed = self.labels[streams], np.ones(len(streams), bool)
        appeal = offered if self.signs is None else np.abs(offered)
        for emptied in np.flatnonzero(np.bincount(origins, minlength=self.k) == self.sizes):
            allowed[np.where(origins == emptied, appeal, np.inf).argmin()] = False
        if not allowed.any():
            return self
        streams, targets, origins = streams[allowed], targets[allowed], origins[allowed]
        labels, signs = self.labels.copy(), None if self.signs is None else self.signs.copy()
        labels[streams] = targets
        if signs is not None:
            signs[streams] = np.copysign(1, offered[allowed])
        following = Partition(self.vectors, labels, signs)
        if len(streams) * self.k < 8 * len(labels):  # cheaper than adding everything up again
            clusters = np.arange(self.k)[:, None]
            arrivals = (clusters == targets).astype(np.float32) @ following.rows(streams)
            departures = (clusters == origins).astype(np.float32) @ self.rows(streams)
            following.sums = self.sums + arrivals - departures
        return following
