"""A server's address, which may hold secrets; and asking again when the server is away."""

import re
import time
from collections.abc import Callable, Iterator
from typing import TypeVar
from urllib.parse import unquote, urlsplit

from beam_correl.core import InputError

T = TypeVar("T")

_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 8.0


class UnreachableError(InputError):
    """The server is down, starting or overloaded, so the same request may work later."""


class Address:
    """Only `name` may be shown or stored. Even a path can be a secret, as a webhook's is."""

    def __init__(self, url: str, form: str) -> None:
        """`form` is how such an address is written."""
        try:
            self.parts = parts = urlsplit(url)
            hosts = parts.netloc.rpartition("@")[2]
        except ValueError:
            hosts = "?"
        is_hosts = re.fullmatch(r"((\[[\w:.%]+\]|[\w.%-]*)(:\d{1,5})?(,|$))+", hosts)
        if not is_hosts or url.count("@") > min(1, parts.netloc.count("@")):
            raise InputError(
                f"The address must be written {form}. In a password, write @ / ? # as %40 %2F %3F %23."
            )
        self.hosts, self.name = hosts, f"{parts.scheme}://{hosts}"
        self.secrets = {parts.password or "", *re.findall(r"(?:password|token)=([^&]*)", url)}

    def blanked(self, text: object) -> str:
        """What a server or its client says, on one line and without the secrets."""
        text, spellings = str(text), {*self.secrets, *map(unquote, self.secrets)} - {""}
        for secret in sorted(spellings, key=len, reverse=True):
            text = text.replace(secret, "***")
        return " ".join(text.split())[:500]


def pauses() -> Iterator[float]:
    """The seconds to wait after each failure in a row."""
    pause = _FIRST_PAUSE
    while True:
        yield pause
        pause = min(2 * pause, _LONGEST_PAUSE)


def patiently(ask: Callable[[], T], seconds: float) -> T:
    """Ask until the server answers, or until the pauses add up to `seconds`."""
    waits = pauses()
    while True:
        try:
            return ask()
        except UnreachableError:
            if seconds <= 0:
                raise
        time.sleep(pause := next(waits))
        seconds -= pause
