"""One window's search, from the previous window's clusters to this one's."""

from dataclasses import dataclass

import numpy as np

from beam_correl.core.arrays import Floats, Ints
from beam_correl.core.options import MAX_K, SearchOptions
from beam_correl.model.ccr.profile import Profile, Vectors
from beam_correl.model.search import constants, copies
from beam_correl.model.search.adjust_k import AdjustK
from beam_correl.model.search.common_mode import damped, is_strong
from beam_correl.model.search.grouping import Grouping, MatrixGrouping
from beam_correl.model.search.partition import Partition
from beam_correl.model.search.penalty import Penalty


@dataclass(frozen=True)
class WarmStart:
    """What the previous window knew about each stream."""

    clusters: Ints  # any numbering; -1 for a newcomer
    signs: Floats
    loadings: Floats


def find_clusters(
    profile: Profile,
    streams: Ints,
    effective_ticks: float,
    options: SearchOptions,
    start: WarmStart | None = None,
    segment: int = 0,
    segments_per_horizon: int = 1,
) -> tuple[Grouping, Floats]:
    """Returns the clusters of some of a profile's streams, and the loadings for the next warm start.

    The less the window has moved since `start`, the less searching it gets. `segment` seeds the search.
    """
    count, seed = len(streams), segment % 2**32
    fewest, most = options.k or options.min_k or 1, options.k or options.max_k or MAX_K
    is_due = segment % max(1, segments_per_horizon // constants.LOOKS_PER_HORIZON) == 0
    if start and not is_due:
        kept = _unchanged(profile, streams, start, options)
        if kept and fewest <= kept.k <= most:
            return kept, start.loadings

    vectors = profile.vectors.subset(streams)
    is_cold = start is None or not (start.clusters >= 0).any()
    if start is None or is_cold:
        signs = np.copysign(1, vectors.all_dots(vectors[:1])[:, 0]) if options.absolute else None
        plain, loadings = Partition(vectors, np.zeros(count, np.intp), signs), np.zeros(count, np.float32)
    else:
        plain, loadings = _continued(vectors, start, options.absolute), start.loadings
    if not loadings.all():
        guess = np.random.default_rng(seed).standard_normal(count, np.float32)
        loadings = np.where(loadings == 0, guess / np.float32(count**0.5), loadings)

    steered, hidden = damped(vectors, plain.total, options.remove_common_mode)
    penalty = Penalty(count, effective_ticks, hidden)
    partition = plain if steered is vectors else Partition(steered, plain.labels, plain.signs)
    partition = partition.refined(penalty.chance, quick=not is_due)
    search = AdjustK(partition, loadings, penalty, fewest, most, seed)
    steps = max(1, constants.LOOKS_PER_HORIZON // segments_per_horizon)
    if is_cold or not fewest <= partition.k <= most or (is_due and search.is_worthwhile(steps)):
        start_from = (options.initial_k or 1) if is_cold else 1
        partition, loadings = _adjusted(search, vectors, penalty, fewest, most, seed, start_from)
    else:
        partition, loadings = search.partition, search.loadings
    if steered is not vectors:
        partition = Partition(vectors, partition.labels, partition.signs)
    return partition, loadings


def _unchanged(profile: Profile, streams: Ints, start: WarmStart, options: SearchOptions) -> Grouping | None:
    """The previous clusters, if a matrix shows that they still stand. That saves factorising it."""
    if isinstance(profile.correlations, Vectors) or options.remove_common_mode:
        return None
    if (lowest := start.clusters.min()) < 0:
        return None
    signs = start.signs if options.absolute else None
    kept = MatrixGrouping(profile.among(streams), start.clusters - lowest, signs)
    return kept if not is_strong(kept.grand_square / len(streams) ** 2) and kept.is_settled() else None


def _continued(vectors: Vectors, start: WarmStart, absolute: bool) -> Partition:
    known = start.clusters >= 0
    labels = start.clusters[known] - start.clusters[known].min()
    signs = start.signs[known] if absolute else None
    if known.all():
        return Partition(vectors, labels, signs)
    return Partition(vectors.subset(np.flatnonzero(known)), labels, signs).joined_by(vectors, known)


def _adjusted(
    search: AdjustK, undamped: Vectors, penalty: Penalty, fewest: int, most: int, seed: int, start_from: int
) -> tuple[Partition, Floats]:
    """Run adjust_k, on one stream from each set of copies if there are any."""
    whole = search.partition
    original = copies.originals(whole, penalty, k_is_fixed=fewest == most)
    distinct = np.flatnonzero(original == np.arange(len(original)))
    if len(distinct) == len(original) or len(distinct) < fewest:
        search.run(start_from)
        return search.partition, search.loadings
    signs = None if whole.signs is None else whole.signs[distinct]
    penalty = penalty.subset(distinct)
    partition = Partition(whole.vectors.subset(distinct), whole.labels[distinct], signs).refined(
        penalty.chance
    )
    search = AdjustK(partition, search.loadings[distinct], penalty, fewest, most, seed)
    search.run(start_from)
    found = Partition(undamped.subset(distinct), search.partition.labels, search.partition.signs)
    restored = copies.with_copies(found, whole, original, penalty, most)
    return restored, search.loadings[np.searchsorted(distinct, original)]
