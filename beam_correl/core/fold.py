"""The contract between a model and the ordered fold that runs it."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Protocol


@dataclass(frozen=True, eq=False)
class Snapshot:
    """A model's state. Nothing in it may change afterwards, as it can be encoded much later.

    `head` is written at every step, so keep it small. A part is written once: one name, one content.
    """

    head: Any
    parts: dict[str, Any] = field(default_factory=dict)
    # Saves work if the snapshot is restored in the same process. It is never stored, and may change.
    cache: Any = None


class Model(Protocol):
    def step(self, item: Any) -> Iterable[Any]:
        """Take in the next item, and give whatever results it brings."""

    def preview(self, item: Any) -> Iterable[Any]:
        """Give results as if `item` came next, and change nothing."""

    def snapshot(self) -> Snapshot: ...

    def restore(self, snapshot: Snapshot) -> None: ...
