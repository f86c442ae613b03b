"""Numbers such as -9999, which instruments and publishers write where they have no value."""

import re
from collections.abc import Iterable, Sequence

import numpy as np

from beam_correl.core import Batch, Block, Floats, quoted
from beam_correl.read.numbers import parse_number

_NINES = r"-?9{3,}([.,](9+0*|0+))?|-99[.,]9+0*"
_VAST = r"-?(1([.,]0+)?|9[.,]9\d*|3[.,]40\d*)[eE]\+?0?(20|3\d)"  # such as netCDF's 9.96921e36
_CODE = re.compile(rf"\s*({_NINES}|{_VAST}|-32768|-7999|-6999)\s*")


def codes_among(columns: Iterable[Sequence[str]], mark: str) -> tuple[float, ...]:
    """The usual codes that lie far from the other values of some column, and among those of none."""
    far, near = set[float](), set[float]()
    for cells in columns:
        texts = set(filter(_CODE.fullmatch, cells))
        if codes := {parse_number(text.strip(), mark) for text in texts} - {None}:
            numbers = np.array([parse_number(cell.strip(), mark) for cell in cells], float)
            others = numbers[np.isfinite(numbers) & ~np.isin(numbers, np.array(list(codes), float))]
            for code in filter(None, codes) if len(others) > 9 else ():
                if others.min() < code < others.max():
                    near.add(code)
                elif _is_far(code, others) and (code < 0 or (numbers == code).sum() > 2):
                    far.add(code)  # a lone 999 may well be a spike
    return tuple(sorted(far - near))


def suspected_code(batch: Batch) -> str | None:
    """A note, if the lowest value looks like a code that was not taken for one."""
    least = float(np.fmin.reduce(batch.values, axis=None, initial=0))
    text = f"{least:.7g}"
    if least > -99 or not (_CODE.fullmatch(text) or least % 100 == 0):
        return None
    where = int(np.argmax(batch.values == least))
    stream = where // len(batch) if isinstance(batch, Block) else batch.codes[where]
    values = batch.values[stream] if isinstance(batch, Block) else batch.values[batch.codes == stream]
    if not len(others := values[values > least]) or not _is_far(least, others):
        return None
    return (
        f"{text} in {quoted(batch.streams[stream])} is far from its other values, and was read as a value. "
        f"If it means a gap, give `missing={text}`."
    )


def _is_far(code: float, others: Floats) -> bool:
    low, middle, high = np.percentile(others, [25, 50, 75])
    farthest = others.max() - middle if code > middle else middle - others.min()
    return bool(abs(code - middle) > max(10 * (high - low), 1.5 * farthest))
