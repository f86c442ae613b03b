"""What every live source provides."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from typing import Any

from beam_correl.read.messages import Lane, Messages, Parsed

POLL_BYTES = 4 * 2**20
POLL_SECONDS = 0.05

Delivery = Messages | Parsed  # the second is what a source has had to read, or to reject, itself


class LiveSource(ABC):
    name: str  # as messages show it
    identity: str  # says whose a stored position is
    can_replay = True  # whether it can go on from a stored position
    has_ended = False

    @abstractmethod
    def poll(self, ahead: Collection[Lane] | None) -> list[Delivery]:
        """About POLL_BYTES at most, waiting about POLL_SECONDS for something to come.

        `ahead` is None unless too much is being held. Then it names the lanes to leave alone for now.
        """

    def lanes(self) -> dict[Lane, bool]:
        """The lanes that may bring more, and whether each is known to have more already."""
        return {}

    def position(self) -> Any:
        """How far `poll` has got, for the checkpoint."""
        return None

    def seek(self, position: Any) -> None:  # noqa: B027
        """Go on from a stored position. Called before the first `poll`, if at all."""

    def commit(self, position: Any) -> None:  # noqa: B027
        """Called, on any thread, once a checkpoint with this position is safe."""

    def notes(self) -> list[str]:
        return []

    def close(self) -> None:  # noqa: B027
        pass
