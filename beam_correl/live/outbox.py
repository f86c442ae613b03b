"""Events wait on disk until their receiver has them, so that one which is down loses none and holds up nothing."""

import math
import re
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from beam_correl.core import InputError, counted
from beam_correl.live.events import Message
from beam_correl.live.queries import REPEAT_SECONDS
from beam_correl.live.receivers import Webhook
from beam_correl.read.queries.address import pauses
from beam_correl.store.folder import Folder

OUTBOX = "_outbox"

_FILE = re.compile(r"(?P<number>\d{12})-(?P<events>\d+)\.bin")
_RENEW_SECONDS = 10.0
_LAST_SECONDS = 5.0  # that a job which is stopping waits for its receiver


class Outbox:
    """A file for each window that has something to send. A thread sends them in order, and then removes them."""

    def __init__(
        self, root: Folder, receiver: Webhook, alerts: list[Message], log: Callable[[str], None]
    ) -> None:
        self._folder, self._receiver, self._log = root / OUTBOX, receiver, log
        self._files = deque(filter(_FILE.fullmatch, self._folder.names()))
        self._number = int(self._files[-1].partition("-")[0]) + 1 if self._files else 0
        self._queued, self.sent, self.failures = sum(map(_events_in, self._files)), 0, 0
        self.open_alerts = alerts  # is replaced, and never changed
        self._has_work, self._is_closing = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._work, name="beam-correl-send", daemon=True)
        self._thread.start()

    @property
    def waiting(self) -> int:
        return self._queued - self.sent

    def put(self, events: list[Message], ended: list[Message]) -> None:
        """They are safe when this returns."""
        if events or ended:
            name = f"{self._number:012}-{len(events)}.bin"
            self._folder.save(name, (events, ended, time.time()))
            self._number, self._queued = self._number + 1, self._queued + len(events)
            self._files.append(name)
            self._has_work.set()

    def close(self) -> None:
        """Go on for as long as the receiver keeps taking events."""
        self._is_closing.set()
        self._has_work.set()
        left = math.inf
        while self._thread.is_alive() and len(self._files) < left:
            left = len(self._files)
            self._thread.join(_LAST_SECONDS)

    def notes(self) -> list[str]:
        waiting = f"{counted(self.waiting, 'event')} could not be sent to {self._receiver.name} yet."
        return [f"{waiting} They are kept, and `resume=True` sends them."] if self.waiting else []

    def _work(self) -> None:
        waits, complained_at, renew_at = pauses(), -math.inf, 0.0
        while True:
            self._has_work.clear()
            is_last = self._is_closing.is_set()
            try:
                while self._files:
                    self._send(self._files[0])
                if time.monotonic() >= renew_at:
                    self._receiver.renew(self.open_alerts)
                    renew_at = time.monotonic() + _RENEW_SECONDS
            except (InputError, OSError) as error:
                self.failures += 1
                if time.monotonic() > complained_at + REPEAT_SECONDS:
                    complained_at = time.monotonic()
                    self._log(f"{error} Keeping {counted(self.waiting, 'event')}, and trying again.")
                self._is_closing.wait(next(waits))
            else:
                if complained_at > -math.inf:
                    self._log(f"{self._receiver.name} has all the events again.")
                waits, complained_at = pauses(), -math.inf
                self._has_work.wait(0 if is_last else _RENEW_SECONDS)
            if is_last:
                return

    def _send(self, name: str) -> None:
        with suppress(FileNotFoundError):  # removing a file is how an operator gives up on its events
            self._receiver.send(*self._folder.load(name))
        self._folder.delete(name)
        self.sent += _events_in(self._files.popleft())


def _events_in(name: str) -> int:
    return int(name.removesuffix(".bin").partition("-")[2])
