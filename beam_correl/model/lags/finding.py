"""Find the shifts that put related streams in step.

A family is a set of streams that are in step already: at first a single stream, later a cluster. Members that fit
better at another lag leave their family. Then each family links to its best match, the strongest links first, until
none is left that beats chance. Streams that match nothing are not shifted, so noise is searched just as without lags.
"""

from dataclasses import dataclass

import numpy as np

from beam_correl.core.arrays import Flags, Floats, Ints
from beam_correl.core.parallel import for_each, row_chunks
from beam_correl.model.ccr.profile import Vectors
from beam_correl.model.ccr.window import HeldTicks
from beam_correl.model.lags.alignment import delayed
from beam_correl.model.search import constants
from beam_correl.model.search.partition import Partition
from beam_correl.model.search.review import lead_in_errors
from beam_correl.model.search.taming import tamed, to_unit_length
from beam_correl.model.search.view import luckiest, worth_of


@dataclass(frozen=True)
class _Matches:
    """Each row's best match among some others."""

    other: Ints
    move: Ints  # by how many more ticks the row should be held back
    correlation: Floats


class Families:
    """`held` has the streams under their present `shifts`. Only those that are `seen` are looked at."""

    def __init__(
        self,
        held: HeldTicks,
        seen: Ints,
        shifts: Ints,
        families: Ints,
        signs: Floats | None,
        max_lag: int,
    ) -> None:
        """A stream without a family has -1. `signs` are as in a `Grouping`."""
        self._seen, self._max_lag, self._is_absolute = seen, max_lag, signs is not None
        self._shifts, self._moves = shifts.copy(), np.arange(-max_lag, max_lag + 1)
        self._ticks = held.weights.sum() ** 2 / (held.weights @ held.weights)
        self._rows = _whitened(*tamed(held, seen)[:2])
        if signs is not None:
            self._rows *= signs[seen, None]
        self._family = _renumbered(families)

    def shifts(self, rng: np.random.Generator) -> Ints:
        self._release_misfits()
        for _ in range(constants.LINK_ROUNDS):
            if not self._link(rng):
                break
        return self._shifts - self._spans()[0][self._family]

    def _release_misfits(self) -> None:
        present, sums, sizes = self._sums()
        if not len(large := np.flatnonzero(sizes > 1)):
            return
        members = np.flatnonzero(np.isin(self._family[self._seen], present[large]))
        streams, rows = self._seen[members], self._rows[members]
        home = present[large].searchsorted(self._family[streams])
        (low, high), family = (spans := self._spans()), self._family
        matches = self._match(
            rows, self._shifts[[streams] * 2], sums[large], spans[:, present[large]], home, True
        )
        # One that would stretch its family too far frees those at the other end, and the stronger links then win.
        wanted, stays = self._shifts[streams] + matches.move, matches.other == home
        np.minimum.at(low, family[streams[stays]], wanted[stays])
        np.maximum.at(high, family[streams[stays]], wanted[stays])
        is_misfit = np.maximum(self._shifts - low[family], high[family] - self._shifts) > self._max_lag
        is_misfit[streams[matches.move != 0]] = True
        self._family[is_misfit] = -1
        self._family = _renumbered(self._family)

    def _link(self, rng: np.random.Generator) -> bool:
        present, sums, sizes = self._sums()
        rows, spans, count = to_unit_length(sums), self._spans(), len(present)
        if count < 2:
            return False
        affordable = constants.LINK_WORK // (rows.size * len(self._moves))
        ranked = np.lexsort([rng.random(count), -sizes])  # the larger a family, the clearer its signal
        others = np.sort(ranked[: np.count_nonzero(sizes > 1) + max(constants.FEWEST_SEEDS, affordable)])
        itself = np.full(count, -1)
        itself[others] = np.arange(len(others))
        matches = self._match(rows, spans[:, present], rows[others], spans[:, present[others]], itself)

        partners, worth = others[matches.other], worth_of(rows, self._ticks)
        errors = np.arctanh(np.minimum(np.abs(matches.correlation), 0.9999))
        errors *= np.sqrt(np.maximum(np.minimum(worth, worth[partners]) - 3, 0))
        # To found a family, a pair must beat the luckiest of all pairs. To join one is each stream's own affair.
        to_found = luckiest(count * len(others) * len(self._moves)) + constants.FOUNDING_MARGIN
        to_join = luckiest(int(np.count_nonzero(sizes > 1)) * len(self._moves)) + constants.JOINING_MARGIN
        is_joining = (sizes == 1) & (sizes[partners] > 1)
        linked = np.flatnonzero(errors > np.where(is_joining, min(to_join, to_found), to_found))
        linked = linked[np.argsort(-errors[linked].round(3), kind="stable")]
        turns = np.copysign(1, matches.correlation[linked])
        links = present[linked], present[partners[linked]], matches.move[linked], turns
        root, moves, turns = _joined(spans, zip(*(one.tolist() for one in links), strict=True), self._max_lag)

        of_seen = self._family[self._seen]
        self._rows = delayed(self._rows, moves[of_seen], 0) * turns[of_seen, None]
        self._shifts += moves[self._family]
        self._family = _renumbered(root[self._family])
        return bool((root != np.arange(len(root))).any())

    def _match(
        self,
        rows: Floats,
        spans: Ints,
        others: Floats,
        other_spans: Ints,
        home: Ints,
        is_member: bool = False,
    ) -> _Matches:
        """`home` is each row's own place among `others`, or -1: it is that one, or with `is_member` a part of it."""
        moves, count, lengths = (
            self._moves,
            len(others),
            np.sqrt(np.vecdot(others, others)) + np.float32(1e-9),
        )
        # To hold a row back is to bring the other forward.
        moved = delayed(np.repeat(others, len(moves), axis=0), np.tile(-moves, count), 0)
        best, staying = np.empty((2, len(rows)), np.intp)
        offered, held = np.empty((2, len(rows)))

        def score(some: slice) -> None:
            part, each = rows[some], np.arange(some.stop - some.start)
            scores = (part @ moved.T).reshape(len(part), count, len(moves))
            own = scores[each, home[some]]
            scores /= lengths[:, None]
            scores *= moves >= (other_spans[1] - spans[0, some, None] - self._max_lag)[..., None]
            scores *= moves <= (other_spans[0] - spans[1, some, None] + self._max_lag)[..., None]
            if is_member:
                alone = _autocorrelations(part, self._max_lag)
                rest = np.square(lengths[home[some]]) - 2 * own[:, self._max_lag] + alone[:, self._max_lag]
                scores[each, home[some]] = (own - alone) / np.sqrt(np.maximum(rest, 1e-4))[:, None]
            else:
                scores[each[home[some] >= 0], home[some][home[some] >= 0]] = 0
            appeal = np.abs(scores) if self._is_absolute else np.maximum(scores, 0, out=scores)
            best[some] = appeal.reshape(len(part), -1).argmax(axis=1)
            staying[some] = appeal[..., self._max_lag].argmax(axis=1) * len(moves) + self._max_lag
            flat = scores.reshape(len(part), -1)
            offered[some], held[some] = flat[each, best[some]], flat[each, staying[some]]

        for_each(score, row_chunks(len(rows), max(rows.shape[1], len(moved))), rows.size * count)
        # A row that already follows something keeps its shift, unless another is better beyond chance.
        worth, doubtful = worth_of(rows, self._ticks), np.flatnonzero(best != staying)
        pair = to_unit_length(moved[best[doubtful]]), to_unit_length(moved[staying[doubtful]])
        now, then = np.abs(offered[doubtful]), np.abs(held[doubtful])
        between = np.vecdot(*pair) * np.sign(offered * held)[doubtful]
        lead = lead_in_errors(now, then, between, worth[doubtful])
        stays = doubtful[
            (lead < constants.LAG_ERRORS) & (then * np.sqrt(worth[doubtful]) > constants.CHANCE_ERRORS)
        ]
        best[stays], offered[stays] = staying[stays], held[stays]
        return _Matches(best // len(moves), moves[best % len(moves)], offered)

    def _sums(self) -> tuple[Ints, Floats, Ints]:
        """The families that are seen, the sums of their rows, and how many rows those are."""
        present, labels, sizes = np.unique(self._family[self._seen], return_inverse=True, return_counts=True)
        sums, is_shared = np.empty((len(present), self._rows.shape[1]), np.float32), sizes[labels] > 1
        sums[labels[~is_shared]] = self._rows[~is_shared]
        if is_shared.any():
            shared = Vectors.of(self._rows).subset(np.flatnonzero(is_shared))
            sums[sizes > 1] = Partition(shared, labels[is_shared]).sums
        return present, sums, sizes

    def _spans(self) -> Ints:
        """The lowest shift in each family, and the highest."""
        order, sizes = np.lexsort([self._shifts, self._family]), np.bincount(self._family)
        return self._shifts[order[np.array([sizes.cumsum() - sizes, sizes.cumsum() - 1])]]


def _joined(
    spans: Ints, links: "zip[tuple[int, int, int, float]]", max_lag: int
) -> tuple[Ints, Ints, Floats]:
    """Each family's root, move and turn once the links are made, but for those that would span too many ticks."""
    (low, high), count = spans.tolist(), spans.shape[1]
    root, moves, turns, trees = list(range(count)), [0] * count, [1.0] * count, {i: [i] for i in range(count)}
    for family, partner, move, turn in links:
        ours, theirs = root[family], root[partner]
        move, turn = move + moves[partner] - moves[family], turn * turns[partner] * turns[family]
        if len(trees[ours]) > len(trees[theirs]):
            ours, theirs, move = theirs, ours, -move
        lowest, highest = min(low[ours] + move, low[theirs]), max(high[ours] + move, high[theirs])
        if ours != theirs and highest - lowest <= max_lag:
            low[theirs], high[theirs] = lowest, highest
            for one in trees[ours]:
                root[one], moves[one], turns[one] = theirs, moves[one] + move, turns[one] * turn
            trees[theirs] += trees.pop(ours)
    return np.array(root), np.array(moves), np.array(turns, np.float32)


def _whitened(rows: Floats, gaps: Flags) -> Floats:
    """Smooth streams correlate almost equally at every lag. One filter for all sharpens the peak, and moves none."""
    smoothness = np.median(np.vecdot(rows[:, 1:], rows[:, :-1]))
    if smoothness < constants.SMOOTH:
        return rows
    return to_unit_length((rows[:, 1:] - smoothness * rows[:, :-1]) * ~(gaps[:, 1:] | gaps[:, :-1]))


def _autocorrelations(rows: Floats, max_lag: int) -> Floats:
    """A column for each lag, from minus `max_lag`."""
    width = rows.shape[1]
    half = np.array([np.vecdot(rows[:, lag:], rows[:, : width - lag]) for lag in range(max_lag + 1)]).T
    return np.concatenate([half[:, :0:-1], half], axis=1)


def _renumbered(families: Ints) -> Ints:
    """From 0, with a family of its own for each stream that has none."""
    own = families.max(initial=0) + 1 + np.arange(len(families))
    return np.unique(np.where(families < 0, own, families), return_inverse=True)[1]
