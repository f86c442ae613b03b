"""Give clusters ids that last, and say what changed between two windows."""

import numpy as np

from beam_correl.core.arrays import Ints
from beam_correl.core.block import Names
from beam_correl.model.results import Event


def follow(
    labels: Ints, before: Ints, old_sizes: dict[int, int], next_id: int, names: Names
) -> tuple[Ints, list[Event]]:
    """Returns each label's id, and the events.

    `labels` numbers this window's clusters from 0, and `before` holds the same streams' previous ids,
    or -1. `old_sizes` has every previous cluster, even one whose streams have all gone.
    """
    sizes = np.bincount(labels).tolist()
    id_of = np.empty(len(sizes), np.int64)
    id_of[labels] = before
    if sorted(id_of.tolist()) == sorted(old_sizes) and not np.count_nonzero(id_of[labels] != before):
        return id_of, []
    known = before >= 0
    pairs, counts = np.unique(before[known] * len(sizes) + labels[known], return_counts=True)
    first_member = np.full(len(sizes), len(labels))
    np.minimum.at(first_member, labels, np.arange(len(labels)))
    overlaps = sorted(
        (
            (count, *divmod(pair, len(sizes)))
            for pair, count in zip(pairs.tolist(), counts.tolist(), strict=True)
        ),
        key=lambda overlap: (-overlap[0], overlap[1], first_member[overlap[2]]),
    )

    ids: dict[int, int] = {}
    continued: set[int] = set()
    main_source: dict[int, tuple[int, int]] = {}
    main_heir: dict[int, tuple[int, int]] = {}
    for count, old, label in overlaps:
        # A few strays pass on no id: the overlap must be the largest for one of the two.
        if label not in ids and old not in continued and (label not in main_source or old not in main_heir):
            ids[label] = old
            continued.add(old)
        main_source.setdefault(label, (old, count))
        main_heir.setdefault(old, (label, count))

    events = []
    for label in sorted(set(range(len(sizes))) - set(ids), key=lambda new: (-sizes[new], first_member[new])):
        ids[label], next_id = next_id, next_id + 1
        old, count = main_source.get(label, (-1, 0))
        events.append(
            Event("split", ids[label], old) if 2 * count > sizes[label] else Event("born", ids[label])
        )
    for old in sorted(set(old_sizes) - continued):
        label, count = main_heir.get(old, (-1, 0))
        events.append(Event("merged", ids[label], old) if 2 * count > old_sizes[old] else Event("ended", old))

    id_of = np.array([ids[label] for label in range(len(sizes))], np.int64)
    now, implied = id_of[labels], {(event.cluster, event.previous_cluster) for event in events}
    for stream in np.flatnonzero(known & (now != before)).tolist():
        if (move := (int(now[stream]), int(before[stream]))) not in implied:
            events.append(Event("moved", *move, names[stream]))
    return id_of, events
