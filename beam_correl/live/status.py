"""What a follower can say about itself while it runs."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence

from beam_correl.core import Group, Length
from beam_correl.live.follower import Follower
from beam_correl.live.metrics import Figure, Scrape
from beam_correl.live.outbox import Outbox
from beam_correl.model.results import WindowResult
from beam_correl.store.tables import GroupResult

_STALL_SECONDS, _STALL_STEPS = 30.0, 5
_REJECTIONS = ("late", "future", "malformed")


class JobStatus:
    """The writer's thread gives it results, and the server's threads read it."""

    def __init__(
        self,
        follower: Follower,
        outbox: Outbox | None,
        stalled_after: Length | None,
        page: Callable[[dict[Group, WindowResult]], bytes],
    ) -> None:
        self._follower, self._outbox, self._stalled_after, self._make_page = (
            follower,
            outbox,
            stalled_after,
            page,
        )
        self._latest: dict[Group, WindowResult] = {}  # these two are replaced, and never changed
        self._events: Counter[str] = Counter()
        self._windows = 0
        self._page_lock, self._page, self._page_of = threading.Lock(), b"", self._latest

    def add(self, results: Sequence[GroupResult]) -> None:
        self._latest = self._latest | {group: result for group, result in results if result.is_latest}
        self._events = self._events + Counter(event.kind for _, result in results for event in result.events)
        self._windows += sum(not result.is_latest for _, result in results)

    def trouble(self) -> str | None:
        intake = self._follower.intake
        usual = max(_STALL_SECONDS, _STALL_STEPS * intake.step_seconds)
        allowed = self._stalled_after.size / 1e9 if self._stalled_after else usual
        quiet = time.monotonic() - intake.heard_at
        return f"stalled: no usable input for {quiet:,.0f} s" if quiet > allowed else None

    def page(self) -> bytes:
        with self._page_lock:  # however many ask, one page is made at a time
            latest = self._latest
            if not self._page or self._page_of is not latest:
                self._page, self._page_of = self._make_page(latest), latest
            return self._page

    def scrape(self) -> Scrape:
        follower, intake, latest = self._follower, self._follower.intake, self._latest
        rejected = {kind: follower.rejected[kind] for kind in _REJECTIONS} | {"lost": follower.losses}
        figures = [
            Figure("input_stalled", "1 when /healthz fails.", bool(self.trouble())),
            Figure("input_age_seconds", "Since usable input last came.", time.monotonic() - intake.heard_at),
            Figure("input_values_total", "Values read.", intake.values),
            Figure(
                "input_failures_total", "Failed requests to Prometheus or a database.", intake.source.failures
            ),
            Figure("rejected_total", "Rows added to the table of rejected records.", rejected, "reason"),
            Figure("windows_total", "Windows written.", self._windows),
            Figure("events_total", "Events written.", self._events, "kind"),
            Figure(
                "streams",
                "Streams in the latest windows.",
                sum(len(r.assignments.streams) for r in latest.values()),
            ),
        ]
        if outbox := self._outbox:
            figures += [
                Figure("events_waiting", "Events that the receiver does not have yet.", outbox.waiting),
                Figure("delivery_failures_total", "Failed requests to the receiver.", outbox.failures),
            ]
        return Scrape(figures, latest)
