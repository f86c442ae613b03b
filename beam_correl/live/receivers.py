"""Where events can be posted: a webhook, or Alertmanager."""

import re
import time
from datetime import UTC, datetime
from itertools import chain
from typing import Any

from beam_correl.core import InputError
from beam_correl.core.series import labels_of
from beam_correl.live.events import LASTING, Message, key_of
from beam_correl.read.queries.web import Endpoint

_EVENTS_PER_REQUEST = 100
_ANSWER_SECONDS = 30.0
_ALERT_SECONDS = 300  # for which Alertmanager keeps an alert that is not renewed
_LATE_SECONDS = 10
_SHOWN_SECONDS = 60  # twice Alertmanager's usual group_wait


class Webhook:
    FORM = "http://HOST:PORT/PATH or https://HOST/PATH"

    def __init__(self, url: str) -> None:
        self._endpoint = Endpoint(url, self.FORM, _ANSWER_SECONDS)
        self.name = self._endpoint.name

    def send(self, events: list[Message], ended: list[Message], made_at: float) -> None:
        """`ended` are earlier events whose alerts are over. Raises `InputError` unless all have arrived."""
        for some in _in_parts([{"key": key_of(event)} | event for event in events]):
            self._endpoint.request("POST", json={"events": some})

    def renew(self, open_alerts: list[Message]) -> None:
        """Called every few seconds, once all that was waiting has been sent."""


class Alertmanager(Webhook):
    """It keeps alerts in memory alone, and only for a time. So those that are open are sent again and again."""

    FORM = "alertmanager://HOST:PORT or alertmanager+https://HOST:PORT"

    def __init__(self, url: str) -> None:
        super().__init__(url)
        # It tells no one of an alert that ends at once, as one would whose two events waited out an outage.
        self._shown_until: dict[str, float] = {}
        self._ending: list[Message] = []

    def send(self, events: list[Message], ended: list[Message], made_at: float) -> None:
        now = time.time()
        raised = [event for event in events if event["kind"] != "recovered" and event not in ended]
        over = [event for event in ended if key_of(event) not in self._shown_until]
        self._post(over, raised)
        if now - made_at > _LATE_SECONDS:
            self._shown_until |= {key_of(e): now + _SHOWN_SECONDS for e in raised if e["kind"] in LASTING}
        self._ending += [event for event in ended if event not in over]

    def renew(self, open_alerts: list[Message]) -> None:
        self._shown_until = {key: until for key, until in self._shown_until.items() if until > time.time()}
        over = [event for event in self._ending if key_of(event) not in self._shown_until]
        self._post(over, open_alerts)
        self._ending = [event for event in self._ending if event not in over]

    def _post(self, over: list[Message], raised: list[Message]) -> None:
        now = time.time()
        alerts = chain(
            (_alert(e, now, now) for e in over), (_alert(e, now, now + _ALERT_SECONDS) for e in raised)
        )
        for some in _in_parts(list(alerts)):
            self._endpoint.request("POST", "/api/v2/alerts", json=some)


def receiver_at(url: str) -> Webhook:
    scheme = url.partition("://")[0]
    if scheme in ("http", "https"):
        return Webhook(url)
    if scheme.partition("+")[0] == "alertmanager":
        return Alertmanager(url)
    raise InputError(
        "--events-to takes http://..., https://..., alertmanager://HOST:PORT or kafka://HOST:PORT/TOPIC."
    )


def _alert(event: Message, now: float, end: float) -> dict[str, Any]:
    """A series keeps its own labels, so that the routes and silences for its host apply."""
    kind, stream, cluster = event["kind"], event["stream"], event["cluster"]
    own = {k: v for k, v in labels_of(stream or "").items() if re.fullmatch(r"[a-zA-Z_]\w*", k, re.ASCII)}
    labels = own | {
        "alertname": f"BeamCorrel{kind.capitalize()}",
        "severity": "warning" if kind in LASTING else "info",
        "stream": stream,
        "stream_group": event["group"],
        "stream_cluster": None if kind in LASTING else cluster,
    }
    subject = stream or ("all streams" if cluster is None else f"cluster {cluster}")
    annotations = {name: event[name] for name in ("score", "onset", "as_of", "cluster", "previous_cluster")}
    # Only a time in UTC, and in the past, can be an alert's start.
    onset = event["onset"]
    start = (
        datetime.fromisoformat(onset).timestamp() if isinstance(onset, str) and onset.endswith("Z") else now
    )
    return {
        "labels": _texts(labels),
        "annotations": _texts(annotations | {"summary": f"{kind}: {subject}"}),
        "startsAt": datetime.fromtimestamp(min(start, now - 1), UTC).isoformat(),
        "endsAt": datetime.fromtimestamp(end, UTC).isoformat(),
    }


def _texts(fields: dict[str, Any]) -> dict[str, str]:
    return {
        name: f"{value:.1f}" if isinstance(value, float) else str(value)
        for name, value in fields.items()
        if value not in (None, "")
    }


def _in_parts(items: list[Any]) -> list[list[Any]]:
    return [items[at : at + _EVENTS_PER_REQUEST] for at in range(0, len(items), _EVENTS_PER_REQUEST)]
