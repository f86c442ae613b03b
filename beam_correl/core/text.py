"""Words for messages and notes."""

from collections.abc import Callable, Sequence


class Notes:
    """One sentence per topic, so that a thousand files with the same quirk give one line."""

    def __init__(self) -> None:
        self._first: dict[str, str] = {}
        self._others: dict[str, int] = {}

    def add(self, topic: str, sentence: str) -> None:
        if self._first.setdefault(topic, sentence) != sentence:
            self._others[topic] = self._others.get(topic, 0) + 1

    def sentences(self) -> list[str]:
        return [
            f"{sentence} ({self._others[topic]:,} more like this.)" if topic in self._others else sentence
            for topic, sentence in self._first.items()
        ]


def quoted(text: str) -> str:
    """A user's text, short and with control characters escaped."""
    # Reading marks the levels of a column's name, and the column that it makes of a file's name.
    text = text.replace("\x1f", "/").replace("\0file", "the file's name")
    return repr(text if len(text) <= 60 else text[:57] + "...")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(texts: Sequence[str], limit: int = 8, show: Callable[[str], str] = quoted) -> str:
    shown = ", ".join(map(show, texts[:limit]))
    return shown if len(texts) <= limit else f"{shown} and {len(texts) - limit:,} more"
