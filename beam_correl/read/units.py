"""What may follow a number in its cell: a unit, a multiplier such as K, or a statistician's flag."""

import re

_PREFIXES = {
    "": 1,
    "n": 1e-9,
    "μ": 1e-6,
    "u": 1e-6,
    "m": 1e-3,
    "k": 1e3,
    "K": 1e3,
    "M": 1e6,
    "G": 1e9,
    "T": 1e12,
}
_PREFIXES |= {"Ki": 2**10, "Mi": 2**20, "Gi": 2**30, "Ti": 2**40}
_SCALED = (
    "s",
    "m",
    "g",
    "W",
    "Wh",
    "V",
    "A",
    "Hz",
    "Pa",
    "bar",
    "J",
    "B",
    "B/s",
    "Bps",
    "b/s",
    "bps",
    "bit/s",
)
_MULTIPLIERS = {
    "k": 1e3,
    "K": 1e3,
    "M": 1e6,
    "Mil": 1e6,
    "G": 1e9,
    "Bil": 1e9,
    "bn": 1e9,
    "T": 1e12,
    "Tri": 1e12,
}
_LONG_TIMES = {"min": 60, "mins": 60, "h": 3600, "hour": 3600, "hours": 3600, "day": 86_400, "days": 86_400}
# Each suffix, with the unit that it is a multiple of. A bare multiplier has none.
_KNOWN: dict[str, tuple[str, float]] = {
    **{prefix + unit: (unit, size) for unit in _SCALED for prefix, size in _PREFIXES.items()},
    **{suffix: ("s", size) for suffix, size in _LONG_TIMES.items()},
    **{suffix: ("", size) for suffix, size in _MULTIPLIERS.items()},
    **{unit: (unit, 1) for unit in ("°C", "°F", "°", "ppm", "dB", "rpm")},
    **{"hPa": ("Pa", 100), "cm": ("m", 0.01)},
}
_SUFFIXED = re.compile(r"([-+−]?[$€£¥]?[\d.,]*\d)( ?)([^\d\s.,:()+-]\S{0,11}|\([a-z]{1,3}\))")
# Provisional, estimated, a break in the series, ...
_FLAG = re.compile(r"[bcdefnprsuz]{1,3}|\([a-z]{1,3}\)|\*+")


def split_suffix(text: str) -> tuple[str, str] | None:
    """The digits and what follows them, with any space between."""
    match = _SUFFIXED.fullmatch(text.strip().replace("\xa0", " ").replace("µ", "μ"))
    return (match[1], match[2] + match[3]) if match else None


def unit_of(suffix: str) -> tuple[str, float] | None:
    """The unit, if any, and how many of it the suffix stands for. None if it is not known."""
    if suffix == "B":  # 1.2B is billions, and 512 B is bytes
        return "", 1e9
    if known := _KNOWN.get(suffix.strip()):
        return known
    return ("", 1) if suffix[0] in " (*" and _FLAG.fullmatch(suffix.strip()) else None
