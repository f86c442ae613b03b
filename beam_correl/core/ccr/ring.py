"""The CCRs of the newest m segments."""

from beam_correl.core.ccr.columns import Columns
from beam_correl.core.ccr.forms import Ccr, DenseCcr
from beam_correl.core.ccr.window import Window


class Ring:
    """Segments enter by number, in order; empty ones need not enter.

    Dense CCRs are never subtracted. They are summed in two stacks that meet at a multiple of m, so
    a window costs three merges, and its rounding does not depend on when the ring was last restored.
    """

    def __init__(
        self, size: int, segments: dict[int, Ccr] | None = None, columns: Columns | None = None
    ) -> None:
        self._size = size
        self.segments: dict[int, Ccr] = dict(sorted((segments or {}).items()))
        self.columns = columns or Columns()
        self._sums: dict[tuple[int, int], DenseCcr] = {}  # by first and last segment

    def copy(self) -> "Ring":
        ring = Ring(self._size, self.segments, self.columns)
        ring._sums = dict(self._sums)
        return ring

    def advance(self, number: int, ccr: Ccr | None) -> None:
        while self.segments and (oldest := next(iter(self.segments))) <= number - self._size:
            del self.segments[oldest]
        if ccr is not None:
            self.segments[number] = ccr

    def window(self) -> Window:
        dense = {number: ccr for number, ccr in self.segments.items() if isinstance(ccr, DenseCcr)}
        if len(dense) < len(self.segments):
            self._sums.clear()
            return Window(list(self.segments.values()), self.columns)
        numbers = list(dense)
        meeting = numbers[-1] - numbers[-1] % self._size
        older, newer = [n for n in numbers if n < meeting], [n for n in numbers if n >= meeting]
        sums = [self._sum(dense, run) for run in (older[::-1], newer) if run]
        self._sums = {
            (first, last): total
            for (first, last), total in self._sums.items()
            if (first, last) == (newer[0], newer[-1]) or numbers[0] <= last < first < meeting
        }
        return Window(sums)

    def _sum(self, dense: dict[int, DenseCcr], run: list[int]) -> DenseCcr:
        """Add up `run`, forwards or backwards, starting from its longest beginning that is already summed."""
        done = next((i for i in range(len(run) - 1, 0, -1) if (run[0], run[i]) in self._sums), 0)
        total = self._sums[run[0], run[done]] if done else dense[run[0]]
        for number in run[done + 1 :]:
            total = total.followed_by(dense[number]) if number > run[0] else dense[number].followed_by(total)
            self._sums[run[0], number] = total
        return total
