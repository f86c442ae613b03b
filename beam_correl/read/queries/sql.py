"""Ask PostgreSQL or SQLite for a query's rows, as Arrow tables. Neither connection can change the database."""

import sqlite3
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from beam_correl.core import InputError, arrow
from beam_correl.read.options import ReadOptions
from beam_correl.read.queries.address import Address, UnreachableError

_POSTGRESQL_BYTES, _SQLITE_CELLS = 4 * 2**20, 200_000  # in a page
_CONNECTION = (
    "connect_timeout=10&keepalives_idle=30&keepalives_interval=10&fallback_application_name=beam-correl"
)
# Arrow has no like of these, and they would come as bytes, or as text that is slow to read.
_AS_NUMBERS = ("numeric", "money")
_PASSING_STATES = ("08", "40", "53", "57")  # of the connection, a conflict, resources, and a shutdown


class Database(ABC):
    name: str
    kind: str

    def __init__(self, options: ReadOptions) -> None:
        self.query = (options.query or "").strip().rstrip("; \t\r\n")

    def rows(self) -> Generator[pa.Table, None, None]:
        return self.select("*")

    def select(self, what: str, rest: str = "") -> Generator[pa.Table, None, None]:
        """SELECT `what` FROM the query's rows, followed by `rest`."""
        with self._explained():
            yield from self._pages(f"SELECT {what} FROM {self._source()} {rest}")

    def literal(self, text: str, is_number: bool) -> str:
        return "'" + text.replace("'", "''") + "'"

    def _source(self) -> str:
        return f"(\n{self.query}\n) AS given"  # it may end in a comment

    @abstractmethod
    def close(self) -> None:
        """The next request connects again."""

    @abstractmethod
    def _pages(self, statement: str) -> Iterator[pa.Table]: ...

    @abstractmethod
    def _explained(self) -> Any:
        """A context in which the client's errors become ours."""


def identifier(column: str) -> str:
    return '"' + column.replace('"', '""') + '"'


class PostgreSql(Database):
    kind = "postgresql"

    def __init__(self, url: str, options: ReadOptions) -> None:
        super().__init__(options)
        try:
            import adbc_driver_postgresql.dbapi
        except ImportError:
            raise InputError("postgresql:// needs a client: pip install 'beam-correl[postgresql]'") from None
        self._client, self._columns = adbc_driver_postgresql.dbapi, ""
        self._connection: Any = None
        self._address = Address(url, "postgresql://USER@HOST:PORT/DATABASE")
        place, _, parameters = url.partition("://")[2].partition("?")
        self._url = f"postgresql://{place}?{_CONNECTION}" + f"&{parameters}" * bool(parameters)
        self.name = self._address.name + self._address.parts.path

    def close(self) -> None:
        connection, self._connection, self._columns = self._connection, None, ""
        if connection:
            with suppress(self._client.Error):
                connection.close()

    def _source(self) -> str:
        if not self._columns:
            with self._executed(f"SELECT * FROM {super()._source()} LIMIT 0") as cursor:
                self._columns = ", ".join(map(_readable, cursor.fetch_arrow_table().schema))
        return f"(SELECT {self._columns} FROM {super()._source()}) AS readable"

    def _pages(self, statement: str) -> Iterator[pa.Table]:
        with self._executed(statement) as cursor:
            for batch in cursor.fetch_record_batch():
                yield pa.Table.from_batches([batch])

    @contextmanager
    def _executed(self, statement: str) -> Iterator[Any]:
        if self._connection is None:
            self._connection = self._client.connect(self._url, autocommit=True)
            for setting in "default_transaction_read_only", "standard_conforming_strings":
                with self._connection.cursor() as cursor:
                    cursor.adbc_statement.set_sql_query(f"SET {setting} = on")
                    cursor.adbc_statement.execute_update()
        with self._connection.cursor() as cursor:
            cursor.adbc_statement.set_options(
                **{"adbc.postgresql.batch_size_hint_bytes": str(_POSTGRESQL_BYTES)}
            )
            cursor.execute(statement)
            yield cursor

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (self._client.Error, pa.ArrowException, OSError) as error:
            state, words = getattr(error, "sqlstate", None) or "08", self._address.blanked(error)
            is_refused = not state.startswith(_PASSING_STATES) or "authentication failed" in words
            self.close()
            words = words.partition(" Query was: ")[0].rpartition("[libpq] ")[2]
            raise (InputError if is_refused else UnreachableError)(
                f"Cannot read {self.name}: {words}"
            ) from None


def _readable(field: pa.Field) -> str:
    """A column, cast on the server if its type needs that."""
    name, own_type = identifier(field.name), (field.metadata or {}).get(b"ADBC:postgresql:typname", b"")
    if own_type.decode() in _AS_NUMBERS:
        return f"{name}::numeric::float8 AS {name}"
    is_plain = (
        arrow.is_numeric(field.type) or arrow.is_temporal(field.type) or pa.types.is_boolean(field.type)
    )
    return name if is_plain else f"{name}::text AS {name}"


class Sqlite(Database):
    """Through Python's own client, since any cell may have any type, and Arrow's stops at the first that differs."""

    kind = "sqlite"

    def __init__(self, url: str, options: ReadOptions) -> None:
        super().__init__(options)
        path = url.partition(":///")[2]
        self.name, self._path = f"sqlite:///{path}", Path(path).expanduser()
        if not self._path.is_file():
            raise InputError(
                f"There is no database at {path!r}. Write sqlite:///near/by.db or sqlite:////from/the/root.db."
            )

    def close(self) -> None:
        """Each request has a connection of its own, and so follows a file that is replaced."""

    def literal(self, text: str, is_number: bool) -> str:
        """SQLite does not compare a text with a number."""
        quoted = super().literal(text, is_number)
        return f"CAST({quoted} AS NUMERIC)" if is_number else quoted

    def _pages(self, statement: str) -> Iterator[pa.Table]:
        uri = f"{self._path.absolute().as_uri()}?mode=ro"
        with closing(sqlite3.connect(uri, uri=True, check_same_thread=False)) as connection:
            connection.text_factory = lambda text: text.decode(errors="replace")
            cursor = connection.execute(statement)
            names = [column[0] for column in cursor.description]
            while rows := cursor.fetchmany(max(256, _SQLITE_CELLS // len(names))):
                yield pa.Table.from_arrays(list(map(_column, zip(*rows, strict=True))), names)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            is_busy = getattr(error, "sqlite_errorname", "").startswith(("SQLITE_BUSY", "SQLITE_CANTOPEN"))
            raise (UnreachableError if is_busy else InputError)(
                f"Cannot read {self.name}: {error}."
            ) from None


def _column(cells: Sequence[Any]) -> pa.Array:
    kinds = set(map(type, cells)) - {type(None)}
    if kinds == {int}:
        is_valid = np.array([cell is not None for cell in cells])
        return arrow.from_numpy(np.array([cell or 0 for cell in cells]), is_valid=is_valid)
    if kinds and kinds <= {int, float}:
        return arrow.from_numpy(np.array(cells, float), pa.float64())
    return arrow.from_texts([None if cell is None else str(cell) for cell in cells])
