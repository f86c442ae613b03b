"""`--keep`: which of a folder's files hold nothing but old windows. Nothing else ever removes a window."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby, takewhile

from beam_correl.core import Clock, Group, InputError, Length, arrow
from beam_correl.store import parquet
from beam_correl.store.checkpoint import group_tag
from beam_correl.store.folder import Folder
from beam_correl.store.guard import TABLE_FILE
from beam_correl.store.sharing import SHARED
from beam_correl.store.tables import REJECTED, GroupResult

_TABLES = ("windows", "assignments", "clusters", "events")  # while `windows` has a window, they all do
_PERIODS = 4


class Retention:
    """Only whole files go, so that readers are not disturbed. So a file spans a quarter of the length at most."""

    def __init__(self, keep: Length) -> None:
        self._keep, self._span = keep, max(1, keep.size // _PERIODS)
        self._periods: dict[Group, int] = {}  # of each group's newest window
        self._cutoffs: dict[Group, int] = {}  # of the groups that have begun a period since the last removal

    def check_clock(self, clock: Clock) -> None:
        if self._keep.is_duration == (clock is Clock.TICKS):
            advice = "takes no unit" if self._keep.is_duration else "needs a unit, such as d"
            raise InputError(f"--keep {self._keep} {advice}, as the times are {clock.description}.")

    def by_period(
        self, group: Group, windows: Sequence[GroupResult]
    ) -> Iterator[tuple[bool, list[GroupResult]]]:
        """Windows that may share a file, and whether they must begin a new one."""
        cutoff = self._keep.before(int(windows[-1][1].as_of))
        expired = cutoff // self._span - 1  # those that will go at once need no files apart
        for period, some in groupby(windows, lambda pair: max(pair[1].as_of // self._span, expired)):
            if is_new := self._periods.get(group) != period:
                self._periods[group], self._cutoffs[group] = period, cutoff
            yield is_new, list(some)

    def expired(self, root: Folder, counts: Counter[str]) -> dict[str, list[str]]:
        """Each table's files to remove, in a safe order. `counts` becomes how many will be left."""
        if not self._cutoffs:
            return {}
        files: dict[str, dict[str, list[str]]] = {table: defaultdict(list) for table in (*_TABLES, REJECTED)}
        for table, by_group in files.items():
            for match in filter(None, map(TABLE_FILE.fullmatch, (root / table).names())):
                by_group[match["group"]].append(match[0])
        expired: dict[str, list[str]] = {table: [] for table in files}

        def last_closing(name: str) -> int:
            with parquet.opened(root / "windows", name) as file:
                return int(arrow.numbers(file.read(["as_of"])[0]).max())

        oldest = min(self._cutoffs.values())
        shared = [name for name in files["windows"][SHARED] if last_closing(name) < oldest]
        for table in _TABLES:
            expired[table] += [name for name in files[table][SHARED] if name in shared]
        while self._cutoffs:
            group, cutoff = self._cutoffs.popitem()
            kept = next(name for name in files["windows"][group_tag(group)] if last_closing(name) >= cutoff)
            sequence = parquet.listing(root / "windows", kept)[0][0]
            for table in _TABLES:
                for name in files[table][group_tag(group)]:
                    if parquet.listing(root / table, name)[-1][0] >= sequence:
                        break
                    expired[table].append(name)
        # A rejected record may have no time. It goes with the windows that were written after it.
        written = max(map((root / "windows").modified, expired["windows"]), default=0)
        older = files[REJECTED][group_tag(None)][:-1]  # the newest may still grow
        expired[REJECTED] = list(takewhile(lambda name: (root / REJECTED).modified(name) < written, older))
        for table, by_group in files.items():
            counts[table] = sum(map(len, by_group.values())) - len(expired[table])
        return expired
