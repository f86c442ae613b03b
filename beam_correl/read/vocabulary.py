"""The names in a column, chunk after chunk. With a million streams, every chunk has most of them again."""

import unicodedata

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_correl.core import Ints, Names, arrow

_FEW_NAMES = 4096  # are not worth remembering
_MOST_UNUSED = 8  # times the names that a chunk has, or the names that have gone would pile up


class Vocabulary:
    """While no name is new, Arrow looks the texts up, and the very same tuple of names is given again."""

    def __init__(self) -> None:
        self._texts, self._names = arrow.from_texts([]).cast(pa.large_string()), Names()

    def encode(self, column: arrow.Column) -> tuple[Ints, Names]:
        """Row i has `names[codes[i]]`. A name may stand twice, or be unused."""
        array = arrow.whole(column)
        if (
            len(self._names) > _FEW_NAMES
            and not array.null_count
            and len(array) * _MOST_UNUSED > len(self._names)
        ):
            is_encoded = pa.types.is_dictionary(array.type)
            codes = self._looked_up((array.dictionary if is_encoded else array).cast(pa.large_string()))
            codes = codes[arrow.numbers(array.indices)] if is_encoded else codes
            names = self._names
            if np.count_nonzero(np.bincount(codes)) * _MOST_UNUSED < len(names):
                self._names = ()
            return codes, names
        codes, texts = arrow.distinct(array)
        self._names = _cleaned(texts)
        if len(texts) > _FEW_NAMES:
            self._texts = arrow.from_texts(texts).cast(pa.large_string())
        return codes, self._names

    def _looked_up(self, texts: pa.Array) -> Ints:
        codes = arrow.to_numpy(pc.index_in(texts, self._texts), np.int32, -1)
        if (is_new := codes < 0).any():
            more, new = arrow.distinct(arrow.filtered(texts, is_new))
            codes = codes.copy()
            codes[is_new] = len(self._names) + more
            self._texts = pa.concat_arrays([self._texts, arrow.from_texts(new).cast(pa.large_string())])
            self._names += _cleaned(new)
        return codes


def _cleaned(texts: list[str]) -> Names:
    return tuple([unicodedata.normalize("NFC", text.strip()) for text in texts])
