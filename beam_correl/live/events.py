"""A window's events as messages."""

import json
from collections.abc import Iterator

from beam_correl.core.time import Clock
from beam_correl.model.results import WindowResult

FORMAT_VERSION = 1


def event_messages(group: str | None, result: WindowResult) -> Iterator[tuple[bytes, bytes]]:
    """The key and the JSON of each event. An event that is sent again has the same key, and no other does."""
    end, as_of = (
        int(time) if result.clock is Clock.TICKS else result.clock.format(time)
        for time in (result.end, result.as_of)
    )
    for event in result.events:
        cluster, previous = (None if n is None else int(n) for n in (event.cluster, event.previous_cluster))
        identity = {
            "group": group,
            "as_of": as_of,
            "kind": event.kind,
            "cluster": cluster,
            "previous_cluster": previous,
            "stream": event.stream,
        }
        message = identity | {"window_end": end, "format": FORMAT_VERSION}
        yield (
            json.dumps(list(identity.values()), separators=(",", ":")).encode(),
            json.dumps(message).encode(),
        )
