"""Events as they are sent to other systems, and which streams' alerts are open."""

import json
import math
from collections.abc import Iterator
from typing import Any

from beam_correl.core import Clock, Group
from beam_correl.model.results import ALERT_NAMES, Alert, WindowResult

EVENT_FORMAT = 1
LASTING = ALERT_NAMES[1:]  # the kinds of event that hold until the stream is back to normal
_IDENTITY = ("group", "as_of", "kind", "cluster", "previous_cluster", "stream")

Message = dict[str, Any]


def messages_of(group: Group, result: WindowResult) -> Iterator[Message]:
    def shown(time: int | None) -> int | str | None:
        return (
            None if time is None else int(time) if result.clock is Clock.TICKS else result.clock.format(time)
        )

    end, as_of = shown(result.end), shown(result.as_of)
    for event in result.events:
        cluster, previous = (None if n is None else int(n) for n in (event.cluster, event.previous_cluster))
        identity = group, as_of, event.kind, cluster, previous, event.stream
        yield dict(zip(_IDENTITY, identity, strict=True)) | {
            "window_end": end,
            "score": float(event.score) if event.score is not None and math.isfinite(event.score) else None,
            "onset": shown(event.onset),
            "format": EVENT_FORMAT,
        }


def key_of(message: Message) -> str:
    """An event that is sent again has the same key, and no other does."""
    return json.dumps([message[name] for name in _IDENTITY], separators=(",", ":"))


class EventFilter:
    """Chooses the events to send. Whoever was told of an alert is told of its end, whatever the score."""

    def __init__(self, min_score: float | None, open_alerts: list[Message]) -> None:
        self._min_score = min_score
        self._open: dict[Group, dict[str | None, Message]] = {}
        for message in open_alerts:
            self._open.setdefault(message["group"], {})[message["stream"]] = message

    def open_alerts(self) -> list[Message]:
        return [message for by_stream in self._open.values() for message in by_stream.values()]

    def take(self, group: Group, result: WindowResult) -> tuple[list[Message], list[Message]]:
        """A window's events to send; and the earlier ones whose alerts it ends."""
        sent, ended, opened = [], [], self._open.setdefault(group, {})
        for message in messages_of(group, result):
            kind, stream = message["kind"], message["stream"]
            if ends := kind in ("recovered", *LASTING) and stream in opened:
                ended.append(opened.pop(stream))
            is_sure = self._min_score is None or (message["score"] or 0) >= self._min_score
            if is_sure or (ends and kind == "recovered"):
                sent.append(message)
            if is_sure and kind in LASTING:
                opened[stream] = message
        # An alert also ends, with no event of its own, when its stream changes cluster or leaves the window.
        streams, alerts = result.assignments.streams, result.assignments.alert
        if opened and alerts is not None and not (alerts == Alert.SILENT).all():
            alerted = {streams[at] for at in alerts.nonzero()[0].tolist()}
            ended += [opened.pop(stream) for stream in list(opened) if stream not in alerted]
        return sent, ended
