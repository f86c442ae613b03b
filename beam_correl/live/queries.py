"""Follow Prometheus or a database, by asking again and again for what is new."""

import hashlib
import json
import math
import queue
import threading
import time
from abc import abstractmethod
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from beam_correl.core import (
    Block,
    Clock,
    IndexOptions,
    InputError,
    Ints,
    Length,
    LiveOptions,
    Notes,
    Options,
    arrow,
    counted,
    quoted,
)
from beam_correl.live.source import POLL_SECONDS, Delivery, LiveSource, Openness
from beam_correl.read.decode import Decoder
from beam_correl.read.formats.table import SAMPLE_ROWS, ArrowTable, Chunk
from beam_correl.read.messages import Lane, Parsed
from beam_correl.read.number_times import is_invalid
from beam_correl.read.options import ReadOptions
from beam_correl.read.queries.address import UnreachableError, pauses
from beam_correl.read.queries.prometheus import MILLISECOND, Prometheus
from beam_correl.read.queries.sql import Database, identifier
from beam_correl.read.recipe import Recipe, Sniffer
from beam_correl.read.times import parse_time
from beam_correl.store.checkpoint import Checkpoint
from beam_correl.store.progress import earlier_ticks, stored_recipe
from beam_correl.ticks.front import NEVER
from beam_correl.ticks.sequencer import Rejected, horizon_of

REPEAT_SECONDS = 60.0  # between two complaints about one outage

_LOOK_SECONDS = 1.0
_IDLE_PER_BUSY = 20  # a database spends about one part in so many on our looking for new rows
_PAGE_CELLS, _PAGE_TIMES = 1_000_000, 10_000
_FEWEST_ROWS = 3


@dataclass(frozen=True)
class Reply:
    position: Any
    pause: float  # seconds until it is worth asking again
    parsed: Parsed | None = None
    is_last: bool = False


class QuerySource(LiveSource):
    """Asks on a thread, so that a server that hangs holds up nothing. The position moves only with a delivery."""

    def __init__(
        self, server: Prometheus | Database, options: ReadOptions, log: Callable[[str], None]
    ) -> None:
        self.name, self._close, self._options = server.name, server.close, options
        self._earlier: Recipe | None = None
        self._ticks: Ints | None = None
        self._log, self._notes, self._told = log, Notes(), 0
        self._decoder: Decoder | None = None
        self._position: Any = None
        self._answers: queue.Queue[Reply | Exception] = queue.Queue()
        self._is_asking, self._has_answered = False, False
        self._next_ask, self._pauses, self._complained_at = 0.0, pauses(), -math.inf

    @abstractmethod
    def _ask(self, position: Any, openness: Openness) -> Reply: ...

    def go_on_from(self, checkpoint: Checkpoint | None) -> None:
        """Its recipe and its newest ticks count even if they came from another source."""
        self._earlier, self._ticks = stored_recipe(checkpoint, self.identity), earlier_ticks(checkpoint)

    def position(self) -> Any:
        return self._position

    def seek(self, position: Any) -> None:
        self._position = position

    def poll(self, ahead: Collection[Lane] | None) -> list[Delivery]:
        if not self._is_asking and time.monotonic() >= self._next_ask:
            self._is_asking = True
            threading.Thread(target=self._work, args=[self._position, self.openness()], daemon=True).start()
        try:
            answer = self._answers.get(timeout=POLL_SECONDS)
        except queue.Empty:
            return []
        self._is_asking = False
        if isinstance(answer, Exception):
            self._back_off(answer)
            return []
        if self._complained_at > -math.inf:
            self._log(f"{self.name} answers again.")
        self._pauses, self._complained_at, self._has_answered = pauses(), -math.inf, True
        self._position, self.has_ended = answer.position, answer.is_last
        self._next_ask = time.monotonic() + answer.pause
        for note in self.notes()[self._told :]:  # the summary may be weeks away
            self._log(note)
            self._told += 1
        return [answer.parsed] if answer.parsed else []

    def notes(self) -> list[str]:
        return [] if self._is_asking else self._notes.sentences()

    def close(self) -> None:
        if not self._is_asking:
            self._close()

    def _work(self, position: Any, openness: Openness) -> None:
        try:
            self._answers.put(self._ask(position, openness))
        except Exception as error:
            self._answers.put(error)

    def _back_off(self, error: Exception) -> None:
        """A request that has worked is tried again whatever the refusal: a token may be about to be renewed."""
        has_worked = self._has_answered and self.recipe is not None
        if not isinstance(error, InputError if has_worked else UnreachableError):
            raise error
        now = time.monotonic()
        self.failures, self._next_ask = self.failures + 1, now + next(self._pauses)
        if now > self._complained_at + REPEAT_SECONDS:
            self._complained_at = now
            self._log(f"{error} Trying again.")

    def _sniff(self, rows: pa.Table) -> Decoder:
        sample = ArrowTable(self.name, rows)
        sample.is_small = False  # more will come
        recipe = Sniffer(self._options, self._earlier, self._notes).recipe(sample)
        layout = recipe.layout
        if len(layout.time_columns) != 1 or layout.name not in ("wide", "long") or not recipe.times.clock:
            raise InputError(
                f"To follow {self.name}, the query needs one column of times. Name it with `time_column`."
            )
        self.recipe, self._decoder = recipe, Decoder(recipe, self._options, notes=self._notes)
        return self._decoder

    def _decode(self, rows: pa.Table, parsed: Parsed) -> None:
        problems: dict[int, str] = {}
        chunk = Chunk(rows, lambda _: self.name, problems.setdefault)
        for group, batch in (self._decoder or self._sniff(rows)).decode(chunk):
            if isinstance(batch, Block):
                batch.values[np.isinf(batch.values)] = np.nan
            parsed.batches.append((group, batch if isinstance(batch, Block) else batch.compact()))
        for row in sorted(problems):
            cells = (arrow.to_texts(column)[0] for column in rows.slice(row, 1).columns)
            record = json.dumps(dict(zip(rows.column_names, cells, strict=True)), ensure_ascii=False)
            parsed.reject(record.encode(), problems[row])


class PrometheusSource(QuerySource):
    """Its position is the step, and the next time to ask for."""

    identity = "prometheus"  # servers' addresses change

    def __init__(
        self,
        server: Prometheus,
        reading: ReadOptions,
        log: Callable[[str], None],
        options: Options | IndexOptions,
        live: LiveOptions,
    ) -> None:
        super().__init__(server, reading, log)
        live.check_clock(Clock.UTC)
        self._server, self._counters = server, options.declared_counters
        self._lateness = live.lateness.size // MILLISECOND if live.lateness else 0
        # A new job starts far enough back to have a window at once.
        horizon, segment = (
            horizon_of(options),
            options.segment_length.size if isinstance(options, Options) else 0,
        )
        self._history = Length(horizon.size + segment, horizon.is_duration)
        self._bucket = options.bucket.size // MILLISECOND if options.bucket else 0
        self._has_said_empty = False

    def _ask(self, position: tuple[int, int] | None, openness: Openness) -> Reply:
        server, parsed = self._server, Parsed()
        now, until = server.now(), server.period()[1]
        if position is None and (position := self._start(now)) is None:
            return Reply(None, self._nothing_yet())
        step, first = position
        if not self._has_answered and self._ticks is not None and not server.has_data(0, first):
            since = f"{np.datetime64(first, 'ms')}Z"
            parsed.lose(self.name, f"its data no longer reaches back to {since}, where this job had got to")
        settled = server.settled(now, step) - self._lateness
        if first <= min(settled, until):
            rows, first = server.page(first, min(settled, until), step, self._counters, self._notes)
            if len(rows):
                self._decode(rows, parsed)
            elif self.recipe is None and first > settled:
                self._nothing_yet()
        pause = min(max(0, first - settled) / 1000, REPEAT_SECONDS)
        return Reply(
            (step, first), pause, parsed if parsed.batches or parsed.rejected else None, first > until
        )

    def _start(self, now: int) -> tuple[int, int] | None:
        server, history = self._server, self._history
        if not (step := server.step(self._ticks, now)):
            return None
        start, until = server.period()
        if self._ticks is not None:
            start = max(start or 0, int(self._ticks[-1]) // MILLISECOND + 1)
        elif start is None:
            reach = (
                history.size // MILLISECOND if history.is_duration else history.size * max(step, self._bucket)
            )
            start = min(server.settled(now, step), until) - reach - 2 * step
        first = max(start, server.span(now)[0] if self._ticks is None else 0)
        self._log(f"Reading a value every {Length(step * MILLISECOND, True)}.")
        return step, -(-first // step) * step

    def _nothing_yet(self) -> float:
        if not self._has_said_empty:
            self._has_said_empty = True
            self._log(f"{self.name} has no series for {quoted(self._options.query or '')} yet.")
        return _LOOK_SECONDS


class DatabaseSource(QuerySource):
    """Rows are not committed in order of time, so no one time marks how far they have been read.

    It counts the rows at each recent time instead, and reads a time again when its count has grown. Its position
    is the earliest time that it still looks at, and those counts. Times are kept as the database writes them.
    """

    def __init__(self, database: Database, options: ReadOptions, log: Callable[[str], None]) -> None:
        super().__init__(database, options, log)
        self._are_numbers = self._are_texts = False  # its times
        self._database, self._page_times = database, 64
        self.identity = f"{database.kind} {hashlib.sha256(database.query.encode()).hexdigest()[:16]}"

    def _ask(self, position: tuple[str | None, dict[str, int]] | None, openness: Openness) -> Reply:
        if self._decoder is None:
            pages = list(self._database.select("*", f"LIMIT {SAMPLE_ROWS}"))
            if sum(map(len, pages)) < _FEWEST_ROWS:
                return Reply(position, _LOOK_SECONDS)
            self._sniff(pages[0])
            kind = pages[0].schema.field(self._column).type
            self._are_numbers, self._are_texts = arrow.is_numeric(kind), arrow.is_text(kind)
        assert self._decoder
        (earliest, known), began, parsed = position or (None, {}), time.monotonic(), Parsed()
        counts, moments = self._counts(earliest, len(known) + self._page_times)
        is_behind, seconds = len(counts) == len(known) + self._page_times, time.monotonic() - began

        seen, wanted, room = {}, list[str](), _PAGE_CELLS // len(self._decoder.layout.columns)
        newest_known = max((at for at, text in enumerate(counts) if text in known), default=-1)
        is_used, is_valid = self._decoder.in_period(moments), ~is_invalid(moments)
        for at, (text, count) in enumerate(counts.items()):
            new = count - known.get(text, 0)
            if new > 0 and is_used[at]:
                if at <= newest_known and is_valid[at] and moments[at] < openness.closed:
                    reason = f"late: {counted(new, 'row')} at this time came after its segment had closed"
                    parsed.rejected.append(Rejected(json.dumps({self._column: text}), reason))
                elif room > 0:
                    wanted.append(text)
                    count, room = 0, room - count
                else:
                    count, is_behind = count - new, True
            if count:
                seen[text] = count
        if wanted:
            self._read(wanted, seen, parsed)
            self._page_times = _PAGE_TIMES if room > 0 else len(wanted)

        start = parse_time(self._options.start, self._decoder.recipe.clock) if self._options.start else NEVER
        texts, is_old = list(counts), is_valid & (moments < max(openness.awaited, start))
        if is_old.any() and (oldest := int(np.flatnonzero(is_old)[-1])) <= newest_known:
            earliest, seen = texts[oldest], {text: seen[text] for text in texts[oldest:] if text in seen}
        pause = 0.0 if is_behind else max(_LOOK_SECONDS, _IDLE_PER_BUSY * seconds)
        return Reply((earliest, seen), pause, parsed if wanted or parsed.rejected else None)

    @property
    def _column(self) -> str:
        assert self.recipe
        return self.recipe.layout.times[0]

    def _literal(self, text: str) -> str:
        return self._database.literal(text, self._are_numbers)

    def _counts(self, earliest: str | None, most: int) -> tuple[dict[str, int], Ints]:
        """How many rows each of the first times has, in order; and those times as the recipe reads them."""
        assert self.recipe
        column, counts, moments = identifier(self._column), dict[str, int](), [np.empty(0, np.int64)]
        condition = "IS NOT NULL" if earliest is None else f">= {self._literal(earliest)}"
        rest = f"WHERE {column} {condition} GROUP BY 1 ORDER BY 1 LIMIT {most}"
        for page in self._database.select(f"{column}, count(*)", rest):
            counts.update(zip(arrow.to_texts(page[0]), page[1].to_pylist(), strict=True))
            moments.append(self.recipe.times.read(Chunk(page, lambda _: self.name), [self._column])[0])
        times = np.concatenate(moments)
        is_ordered = (
            self.recipe.times.order in (None, "year-first")
            and (np.diff(times[~is_invalid(times)]) >= 0).all()
        )
        if self._are_texts and not is_ordered:
            raise InputError(
                f"The texts in column {quoted(self._column)} of {self.name} do not sort in order of time. "
                "Have the query turn them into timestamps, epochs, or ISO times in one zone."
            )
        return counts, times

    def _read(self, wanted: list[str], seen: dict[str, int], parsed: Parsed) -> None:
        """Decode the rows at these times, and count them in `seen`."""
        column, is_wanted = identifier(self._column), set(wanted).__contains__
        rest = f"WHERE {column} BETWEEN {self._literal(wanted[0])} AND {self._literal(wanted[-1])} ORDER BY {column}"
        for page in self._database.select("*", rest):
            codes, texts = arrow.distinct(page[self._column])
            for text, count in zip(texts, np.bincount(codes, minlength=len(texts)).tolist(), strict=True):
                if is_wanted(text):
                    seen[text] = seen.get(text, 0) + count
            if len(rows := arrow.filtered(page, np.array(list(map(is_wanted, texts)), bool)[codes])):
                self._decode(rows, parsed)
