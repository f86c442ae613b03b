"""What a run knows and its tables do not. It is kept beside them, so that the page can be made again."""

import re
from dataclasses import dataclass, field, fields
from typing import Any

from beam_correl.core.options import flag
from beam_correl.core.results import Sketch
from beam_correl.io.checkpoint import Group
from beam_correl.io.outcome import Outcome
from beam_correl.io.sources import ReadOptions

_URI = re.compile(r"(?P<scheme>\w://)(?:\S*@)?(?P<place>[^\s?#]*)(?:[?#]\S*)?")


@dataclass(frozen=True, eq=False)
class RunRecord:
    """It holds no input's location and no runner's or broker's setting, as those can carry secrets."""

    settings: dict[str, Any] = field(default_factory=dict)
    reading: dict[str, str] = field(default_factory=dict)  # by flag; only what was given
    notes: list[str] | None = None
    latest: dict[Group, Sketch] = field(default_factory=dict)

    @classmethod
    def of(cls, outcome: Outcome, reading: ReadOptions, notes: list[str]) -> "RunRecord":
        given = {
            one.metadata["flag"] or flag(one.name): ", ".join(value) if isinstance(value, tuple) else value
            for one in fields(reading)
            if (value := getattr(reading, one.name)) != one.default
        }
        sketches = {group: result.sketch for group, result in outcome.latest.items() if result.sketch}
        return cls(outcome.options.settings(), given, [without_credentials(note) for note in notes], sketches)


def without_credentials(text: str) -> str:
    """Drop the user, password and query of every URI in a text."""
    return _URI.sub(r"\g<scheme>\g<place>", text)
