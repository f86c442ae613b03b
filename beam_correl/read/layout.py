"""Which columns are times, which name streams and which hold values."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from beam_correl.core import InputError, Notes, listed, quoted, select
from beam_correl.read.columns import FILE, Columns, Kind, is_unnamed, levels
from beam_correl.read.dates import is_date, is_usual_time, plain
from beam_correl.read.formats.header import counts_up
from beam_correl.read.formats.table import LEVELS
from beam_correl.read.options import ReadOptions, matches
from beam_correl.read.time_parts import hours_named, months_named, part_named

MAX_STREAMS = 1_000_000

_VALUE = re.compile(r"values?|val|y|obs_value|reading")
_WHOLE_NAME = re.compile(r"stream|series|unique_id|ticker|symbol|(stream|series)_(id|name)")
_NUMBERED_KEY = re.compile(
    r"(.*_)?id|stream|series|ticker|symbol|sensor|station|device|store|item|channel|permno"
)
_KEY = re.compile(
    _NUMBERED_KEY.pattern
    + r"|host(name)?|instance|node|pod|service|site|location"
    + r"|metric(_name)?|field|measurement|variable|parameter"
)
_ANNOTATION = re.compile(
    r"notes?|comments?|remarks?|description|(obs_|conf_)?status|quality|units?|currency"
    r"|(.*_)?(flags?|qualifiers?|qc)|dataflow|structure(_id)?|freq"
)
# Numbers under these names are values, unless they tell apart the rows of one time.
_NUMBERED_PART = re.compile(
    r"cpu|core|gpu|node|unit|meter|machine|disk|port|zone|region|(.*_)(no|nr|number|code)"
)
_ROW_COUNTER = re.compile(r"|n|nr|rec(ord)?(_?(no|num|number))?|seq(uence)?|sample|scan|line|obs|counter")
_CALENDAR_PARTS = {"year": 2261, "quarter": 4, "month": 12, "week": 53, "day of year": 366, "day": 31}
_CALENDAR_PARTS |= {"hour": 24, "minute": 59}  # with the highest value of each
_OTHER_TIME = re.compile(
    r"elapsed.*|epoch|unix(_?time)?|timestamp|weekday|day_?of_?week|dow|decimal_(date|year)"
)
_NUMBERED_TIME = re.compile(
    r"(d|day|t|time|w|week|month|period|step|y|yr|year|x(?=\d{4}$))[_ ]?(\d+)", re.IGNORECASE
)
_CALENDAR_FOLDER = re.compile(r"year|month|week|day|date|dt|hour")
_INFLUX_BOOKKEEPING = ("result", "table", "_start", "_stop")


@dataclass(frozen=True, eq=False)
class Layout:
    """A stream's name is its row's `keys` followed by its column's entry in `names`, joined by slashes."""

    name: str  # wide, long, transposed or files
    times: tuple[str, ...]  # none if rows are numbered, or if the value columns' names are the times
    keys: tuple[str, ...]
    group: str | None
    values: tuple[str, ...]
    names: tuple[str, ...]
    unproven: tuple[str, ...] = ()  # value columns whose first cells are all gaps, and that may yet hold text
    ignored: tuple[str, ...] = ()  # columns of numbers that are no streams, such as row numbers
    skipped: tuple[str, ...] = ()  # other columns without a role, such as comments
    own_times: tuple[str, ...] = ()  # for each value column, its column of times, if they have one each

    @property
    def labels(self) -> list[str]:
        return list(dict.fromkeys([*self.keys, *filter(None, [self.group])]))

    @property
    def time_columns(self) -> list[str]:
        return list(dict.fromkeys([*self.times, *self.own_times]))

    @cached_property
    def columns(self) -> frozenset[str]:
        return frozenset([*self.time_columns, *self.labels, *self.values, *self.ignored])

    def fits(self, columns: Iterable[str]) -> bool:
        """Whether a table with these columns is more of the same."""
        needed = {*self.times, *self.own_times, *self.labels, *(() if self.name == "wide" else self.values)}
        given, known = set(columns), self.columns.union(self.skipped, [FILE])
        return bool(self.times) and needed <= given <= known and not given.isdisjoint(self.values)

    def present(self, columns: Sequence[str]) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """`values` and `names`, less any that a table with these columns lacks."""
        if (known := set(columns)).issuperset(self.values):
            return self.values, self.names
        is_present = np.array([name in known for name in self.values])
        return select(self.values, is_present), select(self.names, is_present)


def find_layout(columns: Columns, options: ReadOptions, notes: Notes) -> Layout:
    return _Finder(columns, options, notes).layout()


def with_new_streams(layout: Layout, new: Columns, options: ReadOptions) -> Layout:
    """In wide messages, a field that the first ones lacked becomes a stream when it first holds a number."""
    added = {
        name: name
        for name in new.of(Kind.NUMBER)
        if not is_unnamed(name) and options.keeps(name) and matches(name, (options.value_column or "*",))
    }
    if not added or layout.own_times:
        return layout
    named = dict(zip(layout.values, layout.names, strict=True)) | added
    values = tuple(sorted(named, key=named.__getitem__))
    return replace(layout, values=values, names=tuple(named[column] for column in values))


def too_many_streams(where: str) -> InputError:
    return InputError(
        f"{where} takes the input past the limit of {MAX_STREAMS:,} streams. Choose some with `include`, or "
        "check with `stream_column` that the right column names them."
    )


class _Finder:
    def __init__(self, columns: Columns, options: ReadOptions, notes: Notes) -> None:
        self.columns, self.options, self.notes = columns, options, notes
        self.where = columns.table.name
        self.group = options.group_column and columns.find(options.group_column, "`group_column`")
        self.given_keys = [columns.find(name, "`stream_column`") for name in options.stream_column]
        self.free = dict(columns.kinds)  # the columns that have no role yet
        self._take(self.group, *self.given_keys)
        if "_value" in self.free:
            self._take(*_INFLUX_BOOKKEEPING)

    def layout(self) -> Layout:
        times = (
            () if self.options.layout == "transposed" else self.columns.named_time(self.options.time_column)
        )
        first = self.columns.table.columns[0]
        if self.options.layout == "transposed" or (
            not self.options.layout and (not times or times[0] != first)
        ):
            dated = self._dated_columns()
            if self.options.layout or (dated and not (times and is_usual_time(times[0]))):
                return self._transposed(dated)
        if by_period := self._by_period(times):
            return by_period
        self.times = times or tuple(name for name in self.columns.likely_time() if name in self.free)
        if twice := [name for name in self.times if name in (self.group, *self.given_keys)]:
            raise InputError(f"{self.where}: {listed(twice)} holds the times, so it cannot also hold names.")
        is_open = not (self.options.time_column or self.options.layout or self.given_keys or self.group)
        if owners := self.columns.own_times() if is_open else {}:
            self.times = (next(iter(owners.values())),)
            self.free = dict.fromkeys(owners, Kind.NUMBER)
        self._take(*self.times)
        self._drop_row_labels()
        self._drop_bookkeeping()
        if not self.times:
            if self._free(Kind.TEXT) or self.given_keys:
                raise InputError(
                    f"{self.where} has no column of times that can be recognised among "
                    f"{listed(self.columns.table.columns)}. Name it with `time_column`, or "
                    "the line of the columns' names with `header_row`. If each row is a stream, give "
                    "`layout='transposed'`."
                )
            self.notes.add("no times", f"{self.where} has no time column, so its rows are ticks 0, 1, 2, ...")
        if self.options.layout == "files":
            return self._finish("files", [FILE, *self.given_keys])
        keys = [] if self.options.layout == "wide" else self.given_keys or self._guess_keys()
        if self.options.layout == "long" and not keys:
            raise InputError(f"No column of {self.where} names streams. Give `stream_column`.")
        layout = self._finish("long" if keys else "wide", keys)
        return replace(layout, own_times=tuple(map(owners.__getitem__, layout.values))) if owners else layout

    def _take(self, *names: str | None) -> None:
        for name in filter(None, names):
            self.free.pop(name, None)

    def _free(self, *kinds: Kind) -> list[str]:
        return [name for name, kind in self.free.items() if kind in kinds]

    def _drop_row_labels(self) -> None:
        """Row numbers that pandas or a database left behind, and the empty columns of trailing separators."""
        for name in self.columns.notable:
            kind = self.free.get(name)
            if kind is Kind.EMPTY and is_unnamed(name):
                del self.free[name]
            elif kind is Kind.NUMBER and (is_unnamed(name) or plain(name) in ("index", "id", "no", "row")):
                is_index = name.startswith(("__index", "Unnamed")) or name in ("", "index")
                is_index = is_index or name == "column 1" == self.columns.table.columns[0]
                if self.columns.whole_numbers(name) if is_index else self._only_counts_rows(name):
                    del self.free[name]

    def _by_period(self, times: tuple[str, ...]) -> Layout | None:
        """A row per day with a column per time of day, or a row per year with a column per month."""
        if self.options.layout not in (None, "files") or len(self.free) > 1500:
            return None
        years = [name for name in self.columns.notable if part_named(name) == "year"][:1]
        if years and list(times) in ([], years) and (months := months_named(list(self.free))):
            return self._transposed(list(months), tuple(years))
        hours = hours_named(list(self.free)) if len(times) == 1 else {}
        # Columns 1 to 24 are more likely streams, unless something else names those.
        are_bare = all(map(str.isdecimal, hours)) and not (self.given_keys or self._free(Kind.TEXT))
        return (
            self._transposed(list(hours), times)
            if hours and not are_bare and self.columns.holds_days(times[0])
            else None
        )

    def _drop_bookkeeping(self) -> None:
        """A logger's count of its records, and the time over again as a year, an hour or an epoch."""
        columns, chosen = self.columns, self.options.value_column
        if not self.times:
            return
        numbers = (name for name in columns.notable if self.free.get(name) is Kind.NUMBER)
        extra = [name for name in numbers if name != chosen and self._is_bookkeeping(name)]
        if extra and len(extra) < len(self._free(Kind.NUMBER)):
            self._take(*extra)
            self._note_skipped(extra, "count the rows or repeat the time")

    def _is_bookkeeping(self, name: str) -> bool:
        columns, order = self.columns, self.columns.table.columns
        if _ROW_COUNTER.fullmatch(plain(name)) or (name == order[0] and self.times[0] in order[1:2]):
            return len(columns.cells(name)) > 2 and self._only_counts_rows(name)
        if highest := _CALENDAR_PARTS.get(part_named(name) or ""):
            return len(name) > 2 and all(
                0 <= number <= highest for number in columns.whole_numbers(name) or [-1]
            )
        if _OTHER_TIME.fullmatch(plain(name)):
            return columns.follows_time(name)
        if plain(name) in ("site_no", "station_no", "serial_no"):
            return len(set(columns.cells(name))) == 1
        return "time" in name.lower() and columns.shadows(name, self.times[0])

    def _only_counts_rows(self, name: str) -> bool:
        # Ids 1, 2, 3 at one time are streams, not rows, unless something else names the streams.
        has_names = self.given_keys or self._free(Kind.TEXT) or not self.times or not self._repeats([])
        return bool(has_names) and self.columns.counts_rows(name)

    def _dated_columns(self) -> list[str]:
        names = [name for name in self.free if name[:1].isdigit() or name[-1:].isdigit()]
        if len(names) < 2 or not (self._free(Kind.TEXT) or self.given_keys or is_date(names[-1])):
            return []
        if is_date(names[-1]):
            return [name for name in names if is_date(name)]
        numbers = [name for name in names if name.isdecimal()]
        if counts_up(numbers):
            return numbers
        pattern = re.compile(r"([^\W\d]+) ?(\d+)") if self.options.layout else _NUMBERED_TIME
        steps = [match for match in map(pattern.fullmatch, names) if match]
        is_series = len({match[1] for match in steps}) == 1 and counts_up([match[2] for match in steps])
        is_unlikely = self._free(Kind.DATE) or any(map(is_usual_time, self.columns.notable)) or len(steps) < 8
        if steps and len(steps[0][1]) == 1 and steps[0][1] != "d":  # t1 to t9 may as well be thermometers
            is_unlikely = is_unlikely or len(steps) < len(self.columns.cells(steps[0][0]))
        return [match[0] for match in steps] if is_series and (self.options.layout or not is_unlikely) else []

    def _transposed(self, dated: list[str], days: tuple[str, ...] = ()) -> Layout:
        """With a column of `days`, the dated columns are named by times of day; with one of years, by months."""
        if not dated:
            raise InputError(f"`layout='transposed'`: no column of {self.where} is named by a time.")
        self._take(*dated, *days)
        texts = self._free(Kind.TEXT)
        names = [name for name in texts if _WHOLE_NAME.fullmatch(plain(name))][:1]
        is_whole = names and len(set(self.columns.cells(names[0]))) == len(self.columns.cells(names[0]))
        keys = self.given_keys or (names if is_whole else texts) or self._free(Kind.NUMBER)[:1]
        if days and not self.given_keys:
            numbered = [name for name in self.free if self._is_numbered_key(name)]
            keys = [name for name in texts + numbered if not _ANNOTATION.fullmatch(plain(name))]
            keys = keys if keys and not self.options.layout else [FILE]
        if not keys:
            raise InputError(f"No column of {self.where} names its rows. Give `stream_column`.")
        self._take(*keys)
        self._note_skipped([name for name in self.free if not is_unnamed(name)], "are not times")
        return Layout("transposed", days, tuple(keys), self.group, tuple(dated), ("",))

    def _repeats(self, keys: list[str]) -> float:
        """The share of the first rows that repeat another's time and keys."""
        names = [*self.times, *keys, *filter(None, [self.group])]
        rows = list(zip(*map(self.columns.cells, names), strict=True))
        return 1 - len(set(rows)) / len(rows)

    def _guess_keys(self) -> list[str]:
        """The columns that name streams; none if the table is wide."""
        columns = self.columns
        numbered = [name for name in columns.notable if self._is_numbered_key(name)]
        texts = [name for name in self.free if name in numbered or self.free[name] is Kind.TEXT]
        folders = [
            name
            for name, text in columns.constants.items()
            if name not in (self.group, FILE, *self.times)
            and not (_CALENDAR_FOLDER.fullmatch(plain(name)) or is_date(text))
        ]
        parts = [
            name for name in columns.notable if self.free.get(name) is Kind.NUMBER and name not in numbered
        ]
        parts = [
            name for name in parts if _NUMBERED_PART.fullmatch(plain(name)) and self._tells_apart(name, texts)
        ]
        numbered += parts[:1]
        if parts and columns.table.is_whole_input:  # a host that is the same in every row adds nothing
            texts = [name for name in texts if len(set(columns.cells(name))) > 1]
        texts += parts[:1]
        if not (texts or folders):
            return []
        texts = [name for name in texts if not _VALUE.fullmatch(plain(name))]
        whole = [name for name in texts if _WHOLE_NAME.fullmatch(plain(name))][:1]
        known = [name for name in texts if _KEY.fullmatch(plain(name)) or name in whole]
        keys = known if whole else [name for name in texts if not _ANNOTATION.fullmatch(plain(name))]
        for name in texts:
            if name not in keys and self._repeats(keys) > max(0.2, 2 * self._repeats([*keys, name])):
                keys = [other for other in texts if other in keys or other == name]
        for name in [name for name in keys if name not in known]:
            if self._describes_rows(name, others := [other for other in keys if other != name]):
                keys = others
        keys = keys or [name for name in texts if plain(name) in ("unit", "currency")]
        keys = [name for name in folders if not keys or _KEY.fullmatch(plain(name))] + keys

        values = [name for name in self._free(Kind.NUMBER) if name not in numbered]
        has_one_value = len(values) < 2 or self.options.value_column or self._named_value()
        is_long = has_one_value or self._repeats([]) > max(0.2, 2 * self._repeats(keys))
        for name in (name for name in keys if _KEY.fullmatch(plain(name))):
            different = len(set(columns.cells(name)))
            may_vary = name in folders or not columns.table.is_small  # in a file sorted by stream
            is_long = (
                is_long or 1 < different < 0.9 * len(columns.cells(name)) or (different == 1 and may_vary)
            )
        if not is_long:
            for name in numbered:
                if plain(name).endswith("id"):
                    self.free[name] = Kind.TEXT
            return []
        if len(keys) == 1 and keys[0] not in known + folders and self._changes_with_every_row(keys[0]):
            raise InputError(
                f"Column {quoted(keys[0])} of {self.where} changes with every row, so it cannot name streams. "
                "If it is the time, give `time_column`; to pass over it, `layout='wide'` or `layout='files'`."
            )
        if len(keys) > 1:
            self.notes.add("keys", f"Streams are named by {listed(keys)}; `stream_column` chooses others.")
        return keys

    def _tells_apart(self, name: str, texts: list[str]) -> bool:
        is_label = self.columns.whole_numbers(name) and self.columns.has_few_values(name)
        return bool(is_label) and self._repeats(texts) > 0.3 and self._repeats([*texts, name]) < 0.02

    def _describes_rows(self, name: str, others: list[str]) -> bool:
        """Whether a column of text, such as a flag, changes within streams that the others tell apart without it."""
        cells = self.columns.cells(name)
        if not others and self._changes_with_every_row(name):
            return False  # which is refused, as it may be the true time
        if len(cells) < 20 or self._repeats(others) > self._repeats([*others, name]):
            return False
        streams = list(zip(*map(self.columns.cells, others), strict=True)) or [()] * len(cells)
        if len(set(zip(streams, cells, strict=True))) == len(set(streams)):
            return False
        # Streams on their own clocks never repeat a time either, so that alone is no proof.
        is_unique = others and self._changes_with_every_row(name)
        has_one_clock = self._repeats([]) > 0.3 or (
            len(self.times) == 1 and self.columns.holds_days(self.times[0])
        )
        return bool(is_unique) or 2 * cells.count("") > len(cells) or has_one_clock

    def _changes_with_every_row(self, name: str) -> bool:
        cells = self.columns.cells(name)
        return (
            self.columns.table.is_small
            and len(set(cells)) > max(20, 0.9 * len(cells))
            and self._repeats([]) < 0.1
        )

    def _is_numbered_key(self, name: str) -> bool:
        """Whether a column of numbers, such as sensor_id, names streams."""
        if self.free.get(name) not in (Kind.NUMBER, Kind.EMPTY) or not _NUMBERED_KEY.fullmatch(plain(name)):
            return False
        if _WHOLE_NAME.fullmatch(plain(name)) and self.columns.has_few_values(name):
            return True
        return bool(self.columns.whole_numbers(name))

    def _named_value(self) -> list[str]:
        named = [n for n in self.columns.notable if n in self.free and _VALUE.fullmatch(plain(n))]
        named = [name for name in named if plain(name) != "y" or "ds" in self.times]  # as forecasters have it
        return named[:1]

    def _finish(self, layout: str, keys: list[str]) -> Layout:
        self._take(*keys)
        options = self.options
        if layout == "wide" and options.exclude:
            self._take(*(name for name in list(self.free) if matches(name, options.exclude)))
        named = self._choose_wide() if layout == "wide" else self._choose_values(layout)
        if not named:
            raise InputError(
                f"{self.where} has no column of numbers to read among {listed(self.columns.table.columns)}."
            )
        self._take(*named)
        self._note_skipped(self._free(Kind.TEXT, Kind.DATE, Kind.OTHER), "hold text or labels")
        if layout != "wide" and options.value_column is None:
            self._note_skipped(self._free(Kind.NUMBER), "are not the value column")
        if layout == "wide" and (options.include or options.exclude):
            named = {column: name for column, name in named.items() if options.keeps(name)}
        if len(named) > MAX_STREAMS:
            raise too_many_streams(self.where)
        values = tuple(sorted(named, key=named.__getitem__))
        names = tuple(named[column] for column in values)
        unproven = tuple(name for name in self.columns.of(Kind.EMPTY) if layout == "wide" and name in named)
        used = {*self.times, *keys, self.group, *values}
        ignored = tuple(name for name in self.columns.of(Kind.NUMBER) if name not in used)
        skipped = tuple(
            name for name, kind in self.columns.kinds.items() if kind is not Kind.NUMBER and name not in used
        )
        return Layout(layout, self.times, tuple(keys), self.group, values, names, unproven, ignored, skipped)

    def _choose_wide(self) -> dict[str, str]:
        """Each value column with its stream's name."""
        numbers, field = self._free(Kind.NUMBER, Kind.EMPTY), self.options.value_column
        if not any(LEVELS in name or name.startswith("('") for name in (*numbers[:1], *numbers[-1:])):
            return {name: name for name in (numbers if field is None else self._matching(field, numbers))}
        parts = {name: levels(name) for name in numbers}
        by_level = list(zip(*parts.values(), strict=False))
        if field is None:
            for level in reversed(by_level):
                if len(set(level)) == len(level):
                    return dict(zip(numbers, level, strict=True))
        if field == "*":
            return {name: "/".join(part) for name, part in parts.items()}
        chosen = {n: "/".join(p for p in part if p != field) for n, part in parts.items() if field in part}
        if not chosen:
            choices = " or ".join(listed(list(dict.fromkeys(level)), 6) for level in by_level)
            raise InputError(
                f"{self.where} has several fields for each stream. Choose one with `value_column` "
                f"({choices}), or read them all with `value_column='*'`."
            )
        return chosen

    def _choose_values(self, layout: str) -> dict[str, str]:
        """Each value column with what it adds to a stream's name."""
        numbers = self._free(Kind.NUMBER) or self._free(Kind.EMPTY)
        if self.options.value_column is not None:
            chosen = self._matching(self.options.value_column, numbers)
        else:
            chosen = self._named_value() or numbers
            if len(chosen) > 1:
                holds = "holds one stream" if layout == "files" else "names a stream in each row"
                raise InputError(
                    f"{self.where} {holds}, and has several columns of numbers: {listed(chosen)}. Choose "
                    "one with `value_column`, or read them all with `value_column='*'`. If each of these "
                    "columns is one stream, give `layout='wide'`."
                )
        return {name: "/".join(levels(name)) if len(chosen) > 1 else "" for name in chosen}

    def _matching(self, pattern: str, numbers: list[str]) -> list[str]:
        found = [pattern] if pattern in self.free else [name for name in numbers if matches(name, (pattern,))]
        found = found or [self.columns.find(pattern, "`value_column`")]
        if found[0] not in self.free:
            raise InputError(f"`value_column` {quoted(pattern)} already has another use in {self.where}.")
        return found

    def _note_skipped(self, names: list[str], reason: str) -> None:
        if names:
            self.notes.add(reason, f"Skipped columns that {reason}: {listed(names)}.")
