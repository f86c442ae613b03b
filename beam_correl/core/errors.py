"""The one error that users are meant to see, and checks that raise it."""

import math
from numbers import Integral, Real


class InputError(ValueError):
    """Bad data or options. The message names the cause and the place; the command exits with status 2."""


def whole(name: str, value: object, least: int) -> int:
    if not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}")
    return int(value)


def positive(name: str, value: object, below: float = math.inf) -> float:
    if not isinstance(value, Real) or not 0 < float(value) < below:
        limit = f" below {below:g}" if below < math.inf else ""
        raise InputError(f"{name} must be a positive number{limit}, not {value!r}")
    return float(value)
