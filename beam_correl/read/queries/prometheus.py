"""Ask a Prometheus server for a query's values, a page at a time. Its times are in milliseconds."""

import re
from collections.abc import Callable, Generator
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from beam_correl.core import Clock, InputError, Ints, Length, Notes, quoted
from beam_correl.read.formats.prometheus import samples_in
from beam_correl.read.options import ReadOptions
from beam_correl.read.queries.address import patiently
from beam_correl.read.queries.web import Endpoint, RefusedError
from beam_correl.read.times import parse_time
from beam_correl.ticks.transforms import usual_step

MILLISECOND = 10**6

_SELECTOR = re.compile(r"""[\w:]*\s*(\{([^{}"'`]|"(\\.|[^"\\])*"|'(\\.|[^'\\])*'|`[^`]*`)*\})?""")
_TOO_MUCH = re.compile(r"maximum resolution|too many (samples|points)|limit", re.IGNORECASE)
_MOST_STEPS = 10_000  # Prometheus refuses more than 11,000
_PAGE_VALUES = 500_000
_SCRAPE_TIMEOUT = 10_000  # its default. A sample is dated by the start of its scrape, and stored at the end.
_MINUTE = 60_000
_LOOKS_BACK = [_MINUTE * 4**power for power in range(8)]  # for samples that show the step
_PATIENCE_SECONDS, _FIRST_PATIENCE_SECONDS = 60.0, 1.0


class Prometheus:
    def __init__(self, url: str, options: ReadOptions) -> None:
        self._endpoint = Endpoint(url, "prometheus://HOST:PORT or prometheus+https://HOST:PORT", seconds=150)
        self.name, self._options, self._query = self._endpoint.name, options, (options.query or "").strip()
        self._is_selector = bool(_SELECTOR.fullmatch(self._query))
        self._steps, self._most_steps = 64, _MOST_STEPS  # of a page
        self._patience = 0.0  # a follower does its own waiting
        self._series, self._metrics = 1_000, set[str]()  # of the last page that had any; or a guess

    def close(self) -> None:
        self._endpoint.close()

    def history(
        self, ticks: Ints | None, counters: dict[str, bool], notes: Notes
    ) -> Generator[pa.Table, None, None]:
        """Every page from `start`, or from the last of an earlier run's ticks, or from the oldest data."""
        self._patience = _FIRST_PATIENCE_SECONDS  # a server that has never answered is more likely misspelt
        now, self._patience = self.now(), _PATIENCE_SECONDS
        step, (start, until) = self.step(ticks, now), self.period()
        if not step:
            raise InputError(f"{self.name} has no series for {quoted(self._query)}, or under three scrapes.")
        if start is None and ticks is not None:
            start = int(ticks[-1]) // MILLISECOND
        until = min(until, self.settled(now, step))
        first, last = self.span(until)
        first, last = max(first, start or 0), min(last + step, until)
        first += -first % step
        while first <= last:
            page, first = self.page(first, last, step, counters, notes)
            yield page

    def now(self) -> int:
        """By the server's clock."""
        return round(1000 * float(self._ask("POST", "query", query="time()")["data"]["result"][1]))

    def settled(self, now: int, step: int) -> int:
        """The time up to which every scrape has been stored."""
        return now - min(step, _SCRAPE_TIMEOUT) - 1000

    def period(self) -> tuple[int | None, int]:
        """`start` and `until`."""
        start, until = self._options.start, self._options.until
        return (
            parse_time(start, Clock.UTC) // MILLISECOND if start else None,
            parse_time(until, Clock.UTC, end=True) // MILLISECOND if until else 2**62,
        )

    def step(self, ticks: Ints | None, now: int) -> int | None:
        """The one given, or an earlier run's, or else the interval at which most series have a new sample."""
        if self._options.step:
            return Length.parse(self._options.step, "`step`").size // MILLISECOND
        if ticks is not None and len(ticks) > 1:
            return max(1, usual_step(ticks) // MILLISECOND)
        first, last = self.span(min(now, self.period()[1]))
        # An expression does not show its samples, so the scrapes themselves stand in for them.
        selector, has_series = self._query if self._is_selector else "up", False
        for reach in _LOOKS_BACK:
            found = self._ask("POST", "query", query=f"{selector}[{reach}ms]", time=last / 1000)
            times = ([time for time, _ in one.get("values", ())] for one in found["data"]["result"])
            spacings = [np.median(np.diff(some)) if len(some) > 2 else np.inf for some in times]
            has_series |= bool(spacings)
            is_all = last - reach <= first or reach == _LOOKS_BACK[-1]
            if is_all or reach > 10 * _MINUTE:  # then one with so few samples is young or rare, and not slow
                spacings = [spacing for spacing in spacings if spacing < np.inf]
            if spacings and (spacing := np.quantile(spacings, 0.9, method="lower")) < np.inf:
                return (
                    1000 * round(spacing) if spacing >= 5 else max(1, round(float(f"{1000 * spacing:.2g}")))
                )
            if is_all:
                break
        return None if self._is_selector or has_series else _MINUTE

    def span(self, until: int) -> tuple[int, int]:
        """Two times between which lies all that the server has up to `until`."""
        if not self.has_data(0, until):
            return until, until
        return (
            _edge(0, until, lambda time: self.has_data(0, time)),
            _edge(until, 0, lambda time: self.has_data(time, until)),
        )

    def has_data(self, first: int, last: int) -> bool:
        """By the index alone, which is quick, and knows times only to within a block."""
        match = {"match[]": self._query} if self._is_selector else {}
        return bool(self._ask("POST", "labels", start=first / 1000, end=last / 1000, **match).get("data"))

    def page(
        self, first: int, last: int, step: int, counters: dict[str, bool], notes: Notes
    ) -> tuple[pa.Table, int]:
        """The values from `first`, which is a multiple of `step`, towards `last`; and where the next page starts."""
        # Left to itself, Prometheus fills a gap with the last sample for five minutes.
        query = f"last_over_time({self._query}[{max(1, step - 1)}ms])" if self._is_selector else self._query
        while True:
            end = min(last - last % step, first + (self._steps - 1) * step)
            try:
                reply = self._ask(
                    "POST", "query_range", query=query, start=first / 1000, end=end / 1000, step=f"{step}ms"
                )
                break
            except RefusedError as error:
                if end == first or not _TOO_MUCH.search(str(error)):
                    raise
                self._steps = self._most_steps = max(1, (end - first) // step // 2)
        table = samples_in(reply, self.name, self._options, notes)
        series = reply["data"]["result"]
        metrics = {one["metric"].get("__name__", "") for one in series} - {""}
        if metrics - self._metrics:
            counters.update(self._counters_among(metrics))
        self._metrics = metrics or self._metrics
        self._series = len(series) or self._series
        self._steps = min(self._most_steps, max(1, _PAGE_VALUES // self._series))
        return table, end + step

    def _counters_among(self, metrics: set[str]) -> dict[str, bool]:
        """Those whose type the server knows. It knows none for recorded or backfilled series."""
        try:
            families = self._ask("GET", "metadata").get("data") or {}
        except RefusedError:  # not every server that speaks PromQL has it
            return {}
        known: dict[str, bool] = {}
        for family, entries in families.items():
            match sorted({entry.get("type") for entry in entries}):
                case ["counter"]:
                    known |= {family: True, f"{family}_total": True}
                case ["gauge"]:
                    known[family] = False
                case ["histogram" | "summary"]:
                    known |= {family: False} | {f"{family}_{end}": True for end in ("bucket", "sum", "count")}
        return {metric: known[metric] for metric in metrics & known.keys()}

    def _ask(self, method: str, what: str, **fields: Any) -> Any:
        request = partial(self._endpoint.request, method, f"/api/v1/{what}", data=fields)
        response = patiently(request, self._patience)
        try:
            reply = response.json()
        except ValueError:
            reply = None
        if not isinstance(reply, dict) or reply.get("status") != "success":
            raise InputError(f"{self.name} does not answer as Prometheus does. Check its port and its path.")
        return reply


def _edge(outside: int, inside: int, reaches_data: Callable[[int], bool]) -> int:
    """The time that is just outside the data, or `outside` if that is in it."""
    if reaches_data(outside):
        return outside
    while abs(inside - outside) > 1000:
        middle = (inside + outside) // 2
        outside, inside = (outside, middle) if reaches_data(middle) else (middle, inside)
    return outside
