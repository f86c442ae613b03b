"""The search proposes; only what the evidence supports is changed. So every change can be reported as an event."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from beam_correl.core.arrays import Flags, Floats, Ints
from beam_correl.model.ccr.profile import Vectors
from beam_correl.model.search import constants
from beam_correl.model.search.graph import Graph, neighbours_agree
from beam_correl.model.search.moves import Merges
from beam_correl.model.search.partition import Partition
from beam_correl.model.search.penalty import Penalty
from beam_correl.model.search.taming import to_unit_length
from beam_correl.model.search.view import View, luckiest, lucky_correlation, stretch


def apartness(partition: Partition, ticks: float) -> Floats:
    """For every two clusters, the standard errors by which the first's mean is not just a share of the second's.

    What the second leaves unexplained is compared with what their members' own noise would leave: an F test.
    """
    sizes = partition.sizes.astype(np.float64)
    means = partition.sums / sizes[:, None]
    cross = means @ means.T
    squares = cross.diagonal() + 1e-12
    noise = np.maximum(1 - squares, 1e-6) / np.maximum(sizes - 1, 1)
    share = (np.maximum(cross, 0) if partition.signs is None else np.abs(cross)) / squares
    unexplained = np.maximum(squares[:, None] - share**2 * squares, 1e-12)
    errors = np.log(unexplained / (noise[:, None] + share**2 * noise)) * np.sqrt(ticks / 2)
    errors[sizes == 1] = 0  # a lone stream's noise is unknown
    np.fill_diagonal(errors, np.inf)
    return np.asarray(errors)


def merged(partition: Partition, cluster: int, into: int) -> Partition:
    is_member, signs = partition.labels == cluster, partition.signs
    if signs is not None and partition.sums[cluster] @ partition.sums[into] < 0:
        signs = np.where(is_member, -signs, signs)
    return Partition(partition.vectors, np.where(is_member, into, partition.labels), signs)


class Review:
    """Judges changes to one window's clusters. `steer` does to any vectors what was done to the search's."""

    def __init__(
        self, view: View, penalty: Penalty, fewest: int, most: int, steer: Callable[[Vectors], Vectors]
    ) -> None:
        self._view, self._penalty, self._fewest, self._most, self._steer = view, penalty, fewest, most, steer

    def supported(self, proposal: Partition) -> Partition:
        """Clusters that most of their members do not follow beyond chance become one."""
        lacking = np.flatnonzero(self._following(proposal) < constants.SUPPORT)
        lacking = lacking[: max(0, proposal.k - self._fewest + 1)]
        if len(lacking) < 2:
            return proposal
        return proposal.relabelled(np.where(np.isin(proposal.labels, lacking), lacking[0], proposal.labels))

    def told_apart(self, proposal: Partition) -> Partition:
        """Merge clusters that differ by no more than their members' noise. Modularity cuts even a single one."""
        while proposal.k > self._fewest:
            errors = apartness(proposal, self._view.typical_worth)
            errors = np.maximum(errors, errors.T)
            pair = divmod(int(errors.argmin()), proposal.k)
            if errors[pair] > constants.APART_ERRORS:
                break
            proposal = merged(proposal, *pair)
        return proposal

    def reshaped(self, before: Partition, proposal: Partition, graph: Graph | None) -> Partition:
        """`before`, with those of the proposal's splits, births and merges that the evidence supports."""
        if not self._fewest <= before.k <= self._most:
            return proposal
        overlaps = np.bincount(before.labels * proposal.k + proposal.labels, minlength=before.k * proposal.k)
        overlaps = overlaps.reshape(before.k, proposal.k)
        heirs, sources = overlaps.argmax(axis=1), overlaps.argmax(axis=0)
        result = self._with_new(before, proposal, heirs, sources, graph)
        # Each cluster is known by one of its members, since merging numbers them anew.
        keepers = np.full(before.k, -1)
        stays = np.flatnonzero(proposal.labels == heirs[before.labels])
        keepers[before.labels[stays]] = stays
        for old in np.flatnonzero(sources[heirs] != np.arange(before.k)).tolist():
            cluster, into = result.labels[keepers[[old, sources[heirs[old]]]]].tolist()
            if cluster == into or result.k <= self._fewest:
                continue
            if result.k > self._most or self._are_one(result, cluster, into, graph):
                result = merged(result, cluster, into)
        return result if result.k <= self._most else before

    def _with_new(
        self, before: Partition, proposal: Partition, heirs: Ints, sources: Ints, graph: Graph | None
    ) -> Partition:
        """A new cluster must stand apart from every other in each of the window's two newest stretches.

        Streams that have changed from one cluster to another look like a cluster of their own over the whole
        window, but not in both stretches. Nor does a group that only the window's oldest ticks hold together.
        """
        is_new = ~np.isin(np.arange(proposal.k), heirs)
        is_leaving = is_new[proposal.labels]
        if graph:  # borders shift from one proposal to the next, so only a cluster's own members count
            is_leaving &= before.labels == sources[proposal.labels]
        if not is_leaving.any():
            return before
        trial = _with_leavers(before, proposal, is_leaving)
        lately = np.minimum(*self._recent_apartness(trial)).min(axis=1)
        stands_apart = lately > constants.SPLIT_ERRORS
        if self._view.typical_worth * self._share_of(self._stretch_length) < constants.TELLING_STRETCH:
            throughout = apartness(trial, self._view.typical_worth).min(axis=1)
            stands_apart |= (lately > 0) & (throughout > constants.APART_ERRORS)
        is_supported = self._following(trial) >= constants.SUPPORT
        # The same goes for those who stay, unless they follow nothing: it may be they who have changed.
        is_doubtful = ~stands_apart & is_supported
        is_confirmed = stands_apart & is_supported
        for new in np.unique(trial.labels[is_leaving]).tolist():
            source = np.bincount(before.labels[trial.labels == new]).argmax()
            for rest in trial.labels[(before.labels == source) & ~is_leaving][:1].tolist():
                is_confirmed[new] &= not is_doubtful[rest]
        if graph:
            ties = graph.ties(trial.labels)
            np.fill_diagonal(ties, 0)
            is_confirmed &= ties.max(axis=1) < constants.LOOSE_TIE
        return _with_leavers(before, proposal, is_leaving & is_confirmed[trial.labels])

    def _are_one(self, partition: Partition, cluster: int, into: int, graph: Graph | None) -> bool:
        pair = [cluster, into]
        if self._following(partition)[pair].max() < constants.LOST_SUPPORT:
            return True
        if graph and graph.ties(partition.labels)[cluster, into] > constants.TIGHT_TIE:
            return True
        if not graph and Merges.propose(partition, self._penalty).plain[cluster, into]:
            return True
        return bool(np.max(self._recent_apartness(partition), axis=0)[cluster, into] < constants.MERGE_ERRORS)

    def moved(self, partition: Partition, quick: bool, in_continuum: bool) -> Partition:
        """One round of k-means, in which a stream moves only if another centre is nearer beyond chance.

        A real change shows in the newest ticks long before the whole window is sure, so those can decide too.
        They can also forbid a move that only old ticks ask for.
        """
        streams, targets, offered = partition.wishes(quick)
        if not len(streams):
            return partition
        count, held = len(partition.labels), partition.strengths_of(streams)
        # A stream that follows nothing stays, or it would chase the luckiest centre. One that opposes its own goes.
        luck = lucky_correlation(count * partition.k, self._view.worth[streams])
        matters = ((offered if partition.signs is None else np.abs(offered)) > luck) | (held < -luck)
        if not matters.any():
            return partition
        streams, targets, offered, held = streams[matters], targets[matters], offered[matters], held[matters]
        origins, worth = partition.labels[streams], self._view.worth[streams]
        facing = np.ones(len(streams), np.float32) if partition.signs is None else np.copysign(1, offered)
        between = np.vecdot(partition.centres[origins], partition.centres[targets]) * facing
        between *= 1 if partition.signs is None else partition.signs[streams]
        lead = lead_in_errors(offered * facing, held, between, worth)
        recent = self._recent_lead(partition, streams, targets, facing)
        needed = max(constants.FEWEST_MOVE_ERRORS, luckiest(count) - constants.MOVE_DISCOUNT)
        is_due = ((lead > needed) & (recent >= 0)) | (recent > needed + constants.RECENT_MARGIN)
        if in_continuum and is_due.any():
            is_due[is_due] = neighbours_agree(partition, streams[is_due], targets[is_due], self._view.worth)
        return partition.moved(streams[is_due], targets[is_due], offered[is_due])

    def _recent_lead(self, partition: Partition, streams: Ints, targets: Ints, facing: Floats) -> Floats:
        """Each stream's lead with its target over its own cluster, in the window's newest two stretches."""
        ticks = self._by_tick(partition)
        length = 2 * self._stretch_length
        if length < constants.SHORTEST_STRETCH:
            return np.zeros(len(streams))
        sums, rows = ticks.sums[:, -length:], ticks.rows(streams)[:, -length:]
        home, target = to_unit_length(sums[ticks.labels[streams]] - rows), to_unit_length(sums[targets])
        target *= (facing if ticks.signs is None else facing * ticks.signs[streams])[:, None]
        rows, worth = to_unit_length(rows), self._view.worth[streams] * self._share_of(length)
        return lead_in_errors(np.vecdot(rows, target), np.vecdot(rows, home), np.vecdot(home, target), worth)

    def _recent_apartness(self, partition: Partition) -> list[Floats]:
        ticks, length = self._by_tick(partition), self._stretch_length
        worth = self._view.typical_worth * self._share_of(length)
        stretches = slice(-length, None), slice(-2 * length, -length)
        return [apartness(stretch(ticks, some), worth) for some in stretches]

    def _share_of(self, length: int) -> float:
        """Of a stream's worth, in so many of the newest ticks."""
        return min(1, length / (min(self._view.window.weighted_ticks, self._view.by_tick.width) or 1))

    @cached_property
    def _stretch_length(self) -> int:
        ticks = self._view.by_tick.width
        return max(ticks // constants.RECENT_PARTS, min(constants.SHORTEST_RECENT, ticks // 2))

    def _by_tick(self, partition: Partition) -> Partition:
        if not self._view.is_plain:
            return partition
        if self._view.window.is_in_rows:
            return partition.columns(slice(self._view.window.ticks))
        return partition.over(self._steered_ticks)

    @cached_property
    def _steered_ticks(self) -> Vectors:
        return self._steer(self._view.by_tick)

    def _following(self, partition: Partition) -> Floats:
        """The share of each cluster's members that follow it beyond chance, and beyond the luck of picking."""
        strictness = 1 + constants.PICKED_STRICTNESS / partition.sizes[partition.labels]
        # For streams that are worth most of their ticks, the price has allowed for luck already.
        is_ordinary = self._view.worth > constants.ORDINARY_WORTH * self._view.window.weighted_ticks
        strictness[is_ordinary] = constants.ORDINARY_STRICTNESS
        follows = self._view.follows(partition.over(self._view.vectors), strictness)
        return np.bincount(partition.labels, follows) / partition.sizes


def lead_in_errors(offered: Floats, held: Floats, between: Floats, ticks: Floats) -> Floats:
    """In standard errors, how far one correlation exceeds another with a series that correlates `between`."""
    variance = 2 * np.maximum(1 - between, 1e-3) * np.maximum(1 - np.square(np.maximum(offered, held)), 1e-2)
    return np.asarray((offered - held) * np.sqrt(ticks / variance))


def _with_leavers(before: Partition, proposal: Partition, is_leaving: Flags) -> Partition:
    if not is_leaving.any():
        return before
    labels, signs = np.where(is_leaving, before.k + proposal.labels, before.labels), before.signs
    if signs is not None and proposal.signs is not None:
        signs = np.where(is_leaving, proposal.signs, signs)
    return Partition(before.vectors, labels, signs)
