"""One window's search, from the previous window's clusters to this one's."""

from dataclasses import dataclass

import numpy as np

from beam_correl.core.arrays import Floats, Ints
from beam_correl.core.options import MAX_K, SearchOptions
from beam_correl.model.ccr.profile import Vectors
from beam_correl.model.search import constants, copies
from beam_correl.model.search.adjust_k import AdjustK
from beam_correl.model.search.common_mode import damped, is_strong
from beam_correl.model.search.graph import Graph, is_continuum
from beam_correl.model.search.grouping import Grouping, MatrixGrouping
from beam_correl.model.search.moves import Merges, Splits, apply
from beam_correl.model.search.partition import Partition
from beam_correl.model.search.penalty import Penalty
from beam_correl.model.search.review import Review, merged
from beam_correl.model.search.view import View, lucky_correlation


@dataclass(frozen=True)
class WarmStart:
    """What the previous window knew about each stream."""

    clusters: Ints  # any numbering; -1 for a newcomer
    signs: Floats
    loadings: Floats
    is_continuum: bool = False


@dataclass(frozen=True)
class Found:
    grouping: Grouping  # of the view's vectors
    loadings: Floats  # these two are for the next warm start
    is_continuum: bool = False


def find_clusters(
    view: View,
    options: SearchOptions,
    start: WarmStart | None = None,
    segment: int = 0,
    segments_per_horizon: int = 1,
    hold: bool = False,
) -> Found:
    """The less the window has moved since `start`, the less searching it gets. `segment` seeds the search."""

    def is_due(looks_per_horizon: int) -> bool:
        return segment % max(1, segments_per_horizon // looks_per_horizon) == 0

    if start and not (start.clusters >= 0).any():
        start = None
    is_large = view.window.is_in_rows and len(view.streams) * view.window.ticks > constants.LARGE_WINDOW
    looks = constants.LOOKS_PER_HORIZON // (2 if is_large else 1)
    is_look = is_due(looks)
    if start and not is_look and (kept := _unchanged(view, start, options)):
        return Found(kept, start.loadings, start.is_continuum)

    search = _Search(view, options, start, seed=segment % 2**32)
    if not start:
        return search.found(search.afresh())
    if hold and search.fewest <= search.start.k <= search.most:
        return search.found(search.start)
    partition = search.review.moved(search.start, not is_look, start.is_continuum)
    may_use_graph = is_due(constants.GRAPH_LOOKS_PER_HORIZON)
    if not search.fewest <= partition.k <= search.most:
        partition = search.afresh()
    elif start.is_continuum and may_use_graph:
        partition = search.by_graph(partition)
    elif not start.is_continuum and is_look:
        steps = max(1, constants.LOOKS_PER_HORIZON // min(looks, segments_per_horizon))
        partition = search.by_adjust_k(partition, steps, may_use_graph)
    return search.found(partition)


def bounds(options: SearchOptions, streams: int) -> tuple[int, int]:
    return min(options.k or options.min_k or 1, streams), options.k or options.max_k or MAX_K


def _unchanged(view: View, start: WarmStart, options: SearchOptions) -> Grouping | None:
    """The previous clusters, if a matrix shows that they still stand. That saves factorising it."""
    profile, count = view.window.profile, len(view.streams)
    if isinstance(profile.correlations, Vectors) or options.remove_common_mode or not view.is_plain:
        return None
    if (lowest := start.clusters.min()) < 0:
        return None
    signs, (fewest, most) = start.signs if options.absolute else None, bounds(options, count)
    kept = MatrixGrouping(profile.among(view.streams), start.clusters - lowest, signs)
    is_damped = is_strong(kept.grand_square / count**2)
    luck = lucky_correlation(count * kept.k, view.effective_ticks)
    return kept if fewest <= kept.k <= most and not is_damped and kept.is_settled(float(luck)) else None


class _Search:
    """One window's vectors with their common mode damped, and the ways to propose clusters for them."""

    def __init__(self, view: View, options: SearchOptions, start: WarmStart | None, seed: int) -> None:
        self._view, self._seed, self._initial_k = view, seed, 1 if start else options.initial_k or 1
        vectors, count = view.vectors, len(view.streams)
        self.fewest, self.most = bounds(options, count)
        if start:
            plain, self._loadings = _continued(vectors, start, options.absolute), start.loadings
        else:
            signs = np.copysign(1, vectors.all_dots(vectors[:1])[:, 0]) if options.absolute else None
            plain, self._loadings = (
                Partition(vectors, np.zeros(count, np.intp), signs),
                np.zeros(count, np.float32),
            )
        if not self._loadings.all():
            guess = np.random.default_rng(seed).standard_normal(count, np.float32) / np.float32(count**0.5)
            self._loadings = np.where(self._loadings == 0, guess, self._loadings)
        self._is_continuum = bool(start and start.is_continuum)

        steered, hidden = damped(vectors, plain.total, options.remove_common_mode)
        self._penalty = Penalty(count, view.typical_worth, hidden)
        self.start = plain if steered is vectors else plain.over(steered)
        self.review = Review(
            view,
            self._penalty,
            self.fewest,
            self.most,
            lambda others: damped(others, others.sum(), options.remove_common_mode)[0],
        )

    def found(self, partition: Partition) -> Found:
        return Found(partition.over(self._view.vectors), self._loadings, self._is_continuum)

    def afresh(self) -> Partition:
        """With no clusters to keep to."""
        proposal = self._adjusted(self.start, may_use_graph=True)
        if self._is_continuum:
            return self._communities(Graph(proposal, self._view.worth), constants.FIRST_TRIES)
        return proposal

    def by_adjust_k(self, before: Partition, steps: int, may_use_graph: bool) -> Partition:
        look = AdjustK(before, self._loadings, self._penalty, self.fewest, self.most, self._seed)
        is_worthwhile, self._loadings = look.is_worthwhile(steps), look.loadings
        if not is_worthwhile:
            return before
        return self.review.reshaped(before, self._adjusted(before, may_use_graph), None)

    def by_graph(self, before: Partition) -> Partition:
        self._is_continuum = is_continuum(before, self._view.worth)
        if not self._is_continuum:
            return self.review.reshaped(before, self._adjusted(before, may_use_graph=False), None)
        graph = Graph(before, self._view.worth)
        return self.review.reshaped(before, self._communities(graph, tries=1), graph)

    def _communities(self, graph: Graph, tries: int) -> Partition:
        """With their number brought within bounds. k-means would undo their borders, so it is not run."""
        proposal = self.review.supported(self.review.told_apart(graph.communities(tries, self._seed)))
        while proposal.k > self.most:
            losses = Merges.propose(proposal, self._penalty).loss.round(5)
            proposal = merged(proposal, *divmod(int(losses.argmin()), proposal.k))
        while proposal.k < self.fewest:
            splits = Splits.propose(
                proposal, self._loadings, self._penalty, 2 * constants.POWER_STEPS, constants.POLISH_ROUNDS
            )
            if not (widest := splits.widest()):  # only identical streams are left together
                return self._adjusted(proposal, may_use_graph=False)
            proposal = apply(proposal, splits, None, widest[: max(1, (self.fewest - proposal.k) // 4)], [])
        return proposal

    def _adjusted(self, whole: Partition, may_use_graph: bool) -> Partition:
        """Run adjust_k, on one stream from each set of copies if there are any."""
        whole, penalty = whole.refined(self._penalty.chance), self._penalty
        original = copies.originals(whole, penalty, k_is_fixed=self.fewest == self.most)
        distinct = np.flatnonzero(original == np.arange(len(original)))
        if len(distinct) < self.fewest:
            original = distinct = np.arange(len(original))
        partition, has_copies = whole, len(distinct) < len(original)
        if has_copies:
            signs, penalty = None if whole.signs is None else whole.signs[distinct], penalty.subset(distinct)
            partition = Partition(whole.vectors.subset(distinct), whole.labels[distinct], signs)
            partition = partition.refined(penalty.chance)
        search = AdjustK(partition, self._loadings[distinct], penalty, self.fewest, self.most, self._seed)
        search.run(self._initial_k)
        partition, self._loadings = search.partition, search.loadings[np.searchsorted(distinct, original)]
        if has_copies:
            found = partition.over(self._view.vectors.subset(distinct))
            partition = copies.with_copies(found, whole, original, penalty, self.most)
        partition = self.review.supported(partition)
        may_use_graph &= partition.k > 1
        self._is_continuum = may_use_graph and is_continuum(search.partition, self._view.worth[distinct])
        return partition


def _continued(vectors: Vectors, start: WarmStart, absolute: bool) -> Partition:
    known = start.clusters >= 0
    labels = start.clusters[known] - start.clusters[known].min()
    signs = start.signs[known] if absolute else None
    return Partition(vectors.subset(np.flatnonzero(known)), labels, signs).joined_by(vectors, known)
