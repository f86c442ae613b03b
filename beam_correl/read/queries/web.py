"""Requests to a server that speaks HTTP: Prometheus, Alertmanager or a webhook."""

import re
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from beam_correl.core import InputError
from beam_correl.read.queries.address import Address, UnreachableError

_FILES = ("token_file", "ca_file", "cert_file", "key_file")
_CONNECT_SECONDS = 5.0
_BUSY = (408, 429, 500, 502, 503, 504)


class RefusedError(InputError):
    """The server understood the request, and will not do it."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class Endpoint(Address):
    """NAME://[USER:PASSWORD@]HOST:PORT[/PATH][?token_file=F&ca_file=F...], with NAME+https for TLS."""

    def __init__(self, url: str, form: str, seconds: float) -> None:
        import requests

        super().__init__(url, form)
        parts, self._seconds = self.parts, seconds
        if (
            not parts.hostname
            or "," in self.hosts
            or parts.scheme.partition("+")[2] not in ("", "http", "https")
        ):
            raise InputError(f"The address must be written {form}.")
        pairs = [(pair, *pair.partition("=")[::2]) for pair in parts.query.split("&") if pair]
        self._files = files = {key: unquote(value) for _, key, value in pairs if key in _FILES}
        for key, path in files.items():
            if not Path(path).is_file():  # it is not shown, as it may be the secret itself
                raise InputError(f"The {key} of {self.name} is not a file.")
        self._root = f"{'https' if parts.scheme.endswith('https') else 'http'}://{self.hosts}{parts.path}"
        self._parameters = "&".join(pair for pair, key, _ in pairs if key not in _FILES)
        self._session = requests.Session()
        self._auth: Any = parts.username and (
            unquote(parts.username).encode(),
            unquote(parts.password or "").encode(),
        )

    def request(self, method: str, path: str = "", **content: Any) -> Any:
        """A successful response."""
        import requests

        files, url = self._files, self._root.rstrip("/") + path if path else self._root
        try:
            response = self._session.request(
                method,
                f"{url}?{self._parameters}" if self._parameters else url,
                auth=self._bearer if "token_file" in files else self._auth or None,
                verify=files.get("ca_file", True),
                cert=(files["cert_file"], files.get("key_file", "")) if "cert_file" in files else None,
                timeout=(_CONNECT_SECONDS, self._seconds),
                allow_redirects=False,  # one would turn a POST into a GET, which loses what it carries
                **content,
            )
        except OSError as error:  # its own words hold the whole URL, so only the first cause is told
            cause: BaseException = error
            while deeper := cause.__cause__ or cause.__context__:
                cause = deeper
            is_plain = isinstance(cause, OSError) and not isinstance(cause, requests.RequestException)
            words = cause if is_plain else type(cause).__name__
            raise UnreachableError(f"Cannot reach {self.name}: {self.blanked(words)}.") from None
        if response.status_code < 300:
            return response
        message = f"{self.name} answered {response.status_code} {self.blanked(response.reason)}"
        if path and response.status_code in (400, 422):  # a webhook's reply may repeat its secret path
            message += f": {self.blanked(_complaint(response))}"
        if response.status_code in _BUSY:
            raise UnreachableError(f"{message}.")
        raise RefusedError(f"{message}.", response.status_code)

    def close(self) -> None:
        self._session.close()

    def _bearer(self, request: Any) -> Any:
        """The file is read every time, as tokens are renewed."""
        token = Path(self._files["token_file"]).read_text("utf-8-sig", "replace").strip()
        if not re.fullmatch(r"[!-~]+", token):
            raise InputError(f"The token_file of {self.name} must hold a token and nothing else.")
        self.secrets.add(token)
        request.headers["Authorization"] = f"Bearer {token}"
        return request


def _complaint(response: Any) -> Any:
    try:
        return response.json()["error"]
    except (ValueError, KeyError, TypeError):
        return response.text
