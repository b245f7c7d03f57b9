"""The sink's schema in PostgreSQL. All of its SQL is here."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from typing import Any, NamedTuple

import msgspec
import psycopg
from psycopg import errors
from psycopg.conninfo import conninfo_to_dict, make_conninfo
from psycopg.sql import SQL, Composable, Identifier

from reeflog.base.errors import Refused
from reeflog.delivery.postgres.layout import TRANSACTIONS, Change, Column, Table, digest
from reeflog.delivery.postgres.records import Records

SCHEMES = ("postgresql", "postgres")
LOCK_CLASS = 0x72656566  # "reef". The advisory lock's other half is the schema.
LOCK_WAIT = "3s"  # The session of a sink that was killed takes a moment to end.
# Without these, each end would wait for hours on a peer that has vanished. The URL overrides them.
CONNECTION_DEFAULTS = {
    "application_name": "reeflog sink",
    "connect_timeout": "10",
    "keepalives_idle": "30",
    "tcp_user_timeout": "60000",
}
_SESSION = "SET tcp_keepalives_idle = 30; SET tcp_keepalives_interval = 10"

_BOOKKEEPING = """
CREATE TABLE {schema}.progress (
    journal_id            text   NOT NULL,
    channel               text   NOT NULL,
    cursor                bigint NOT NULL,
    reorg_cursor          bigint NOT NULL,
    cursor_signature      text,
    complete_from_slot    bigint,
    complete_through_slot bigint,
    updated_at            timestamptz NOT NULL DEFAULT now(),
    only_row              boolean PRIMARY KEY DEFAULT true CHECK (only_row)
);
CREATE TABLE {schema}.tables (
    name            text PRIMARY KEY,
    changed_at_slot bigint,
    definition      json NOT NULL
)"""


class Unavailable(Exception):
    """The database cannot be written now, but may be later."""


class Taken(Unavailable):
    """Another session holds the schema."""


class Progress(NamedTuple):
    """What commits with the rows. It is the feed's position, so a mark that moves is a batch."""

    cursor: int
    reorg_cursor: int
    cursor_signature: str | None = None
    complete_from_slot: int | None = None
    complete_through_slot: int | None = None


class State(NamedTuple):
    journal_id: str
    channel: str
    progress: Progress


def conninfo_of(url: str) -> str:
    """A refusal quotes nothing, since any part of a malformed URL may be the password."""
    scheme, _, rest = url.strip().partition("://")
    authority, _, path = rest.partition("/")
    with suppress(psycopg.ProgrammingError, UnicodeError):
        # libpq would take a part of such a password for the host or the port, and then show it.
        if scheme.lower() in SCHEMES and authority.count("@") <= 1 and "@" not in path:
            given = conninfo_to_dict(f"postgresql://{rest}")
            return make_conninfo("", **CONNECTION_DEFAULTS | given)
    raise Refused(
        "sink: --to is not a valid URL; give postgresql://USER:PASSWORD@HOST:PORT/DATABASE, and "
        "percent-encode any @, /, % or space within those parts"
    )


@contextmanager
def connect(conninfo: str, schema: str) -> Iterator["Store"]:
    try:
        with closing(
            psycopg.connect(conninfo, autocommit=True, client_encoding="UTF8")
        ) as connection:
            yield Store(connection, schema)
    except (psycopg.OperationalError, errors.ReadOnlySqlTransaction) as error:
        raise Unavailable(_said(error)) from None
    except psycopg.Error as error:
        raise Refused(f"sink: PostgreSQL refused a change to {schema}: {_said(error)}") from None


class Store:
    """It holds the schema's advisory lock for as long as its connection lasts."""

    def __init__(self, connection: psycopg.Connection, schema: str) -> None:
        self._connection, self.schema = connection, schema
        self.transaction = connection.transaction
        if (encoding := connection.info.parameter_status("server_encoding")) != "UTF8":
            raise Refused(f"sink: the database's encoding is {encoding}; give one that is UTF8")
        self._run(_SESSION)
        try:
            with connection.transaction():
                self._run(f"SET LOCAL lock_timeout = '{LOCK_WAIT}'")
                key = int(digest(schema), 16) >> 1
                self._run("SELECT pg_advisory_lock(%s::int, %s::int)", LOCK_CLASS, key)
        except errors.LockNotAvailable:
            raise Taken(f"another sink is writing to the schema {schema}") from None

    def state(self) -> State | None:
        """None if no sink has been here."""
        if not self._value("SELECT to_regclass(quote_ident(%s) || '.progress')", self.schema):
            return None
        columns = ", ".join((*State._fields[:-1], *Progress._fields))
        row = self._run(f"SELECT {columns} FROM {{schema}}.progress").fetchone()
        return State(row[0], row[1], Progress(*row[2:])) if row else None

    def tables(self) -> list[Table]:
        rows = self._run("SELECT definition::text FROM {schema}.tables ORDER BY name")
        return [msgspec.json.decode(definition, type=Table) for (definition,) in rows]

    def forget_dropped(self) -> list[str]:
        """The names of the tables that someone else has dropped."""
        sql = """DELETE FROM {schema}.tables
                 WHERE to_regclass(quote_ident(%s) || '.' || quote_ident(name)) IS NULL
                 RETURNING name"""
        return sorted(name for (name,) in self._run(sql, self.schema))

    def create(self) -> None:
        # Even with IF NOT EXISTS it would need a right that the owner of one schema may lack.
        if not self._value("SELECT 1 FROM pg_namespace WHERE nspname = %s", self.schema):
            self._run("CREATE SCHEMA {schema}")
        self._run(_BOOKKEEPING)

    def begin_at(self, state: State) -> None:
        self._run("DELETE FROM {schema}.progress")
        sql = "INSERT INTO {schema}.progress VALUES (%s, %s, %s, %s, %s, %s, %s)"
        self._run(sql, *state[:-1], *state.progress)

    def next_slot(self) -> int | None:
        """The slot above every one that has a row. None if there are no rows."""
        slot: int | None = self._value("SELECT max(slot) + 1 FROM {table}", table=TRANSACTIONS.name)
        return slot

    def has_rows(self, table: Table) -> bool:
        return bool(self._value("SELECT 1 FROM {table} LIMIT 1", table=table.name))

    def clear(self, tables: Sequence[Table], channel: str, after: int) -> None:
        """Delete every row past this id of the channel."""
        past = "position > %s" if channel == "settled" else "seq > %s"
        kept = f"SELECT 1 FROM {{table}} WHERE NOT {past} LIMIT 1"
        if not self._value(kept, after, table=TRANSACTIONS.name):
            names = SQL(", ").join(Identifier(self.schema, table.name) for table in tables)
            self._run("TRUNCATE {names}", names=names)
            self._run("UPDATE {schema}.tables SET changed_at_slot = NULL")
            return
        doomed = f"SELECT seq FROM {{schema}}.transactions WHERE {past}"
        for table in sorted(tables, key=lambda table: table.name == TRANSACTIONS.name):
            self._run(f"DELETE FROM {{table}} WHERE seq IN ({doomed})", after, table=table.name)
        sql = "UPDATE {schema}.tables SET changed_at_slot = %s WHERE changed_at_slot > %s"
        self._run(sql, slot := self.next_slot(), slot)

    def apply(self, change: Change, from_slot: int | None) -> None:
        """Rows below `from_slot` were written without what this adds."""
        old, new, conflict = change
        table = new or old
        assert table
        try:
            if old and conflict:
                self._run("DROP TABLE {table}", table=old.name)
                self._run("DELETE FROM {schema}.tables WHERE name = %s", old.name)
                old = None
            if old and new:
                self._alter(old, new)
            elif new:
                self._create(new)
        except (errors.TooManyColumns, psycopg.ProgrammingError, psycopg.InternalError) as error:
            if isinstance(error, errors.ReadOnlySqlTransaction):
                raise
            fix = "; give another --schema" if isinstance(error, errors.DuplicateTable) else ""
            name = f"{self.schema}.{table.name}"
            raise Refused(f"sink: cannot make {name}: {_said(error)}{fix}") from None
        if new:
            self._run(
                """INSERT INTO {schema}.tables AS t VALUES (%s, %s, %s) ON CONFLICT (name) DO UPDATE
                   SET definition = excluded.definition,
                       changed_at_slot = greatest(t.changed_at_slot, excluded.changed_at_slot)""",
                new.name,
                from_slot if old is None or len(new.columns) > len(old.columns) else None,
                msgspec.json.encode(new).decode(),
            )

    def move(self, after: Progress, progress: Progress) -> None:
        moved = self._run(
            """UPDATE {schema}.progress SET cursor = %s, reorg_cursor = %s, cursor_signature = %s,
                   complete_from_slot = %s, complete_through_slot = %s, updated_at = now()
               WHERE cursor = %s AND reorg_cursor = %s""",
            *progress,
            after.cursor,
            after.reorg_cursor,
        )
        if not moved.rowcount:
            raise Unavailable(f"something else has changed {self.schema}.progress")

    def delete(self, tables: Sequence[Table], seqs: list[int]) -> int:
        """Take these events out of every table. Returns how many of them were there."""
        sql = "DELETE FROM {table} WHERE seq = ANY(%s)"
        deleted = self._run(sql, seqs, table=TRANSACTIONS.name).rowcount if seqs else 0
        for table in tables if deleted else ():
            self._run(sql, seqs, table=table.name)
        return deleted

    def insert(self, tables: Sequence[Table], records: Records) -> None:
        for table in tables:
            if table.name in records:
                self._copy(table, records[table.name])

    def addresses(self, first_slot: int, last_slot: int) -> Generator[tuple[int, int], None, None]:
        """The seq of each transaction in these slots, and how many addresses it names."""
        sql = "SELECT seq, cardinality(addresses) FROM {table} WHERE slot BETWEEN %s AND %s"
        with self._connection.cursor("addresses") as cursor:
            cursor.itersize = 10_000
            yield from cursor.execute(self._sql(sql, TRANSACTIONS.name), (first_slot, last_slot))

    def _copy(self, table: Table, records: list[tuple[Any, ...]]) -> None:
        names = SQL(", ").join(Identifier(column.name) for column in table.columns)
        statement = self._sql("COPY {table} ({names}) FROM STDIN", table.name, names=names)
        with self._connection.cursor().copy(statement) as copy:
            for record in records:
                copy.write_row(record)

    def _create(self, table: Table) -> None:
        self._run(
            "CREATE TABLE {table} ({columns}, CONSTRAINT {constraint} PRIMARY KEY ({key}))",
            table=table.name,
            columns=SQL(", ").join(_about(column, "{} ") for column in table.columns),
            constraint=Identifier(f"key_{digest(table.name)}"),  # No IDL can name a table so.
            key=SQL(", ").join(map(Identifier, table.key)),
        )
        if table.name == TRANSACTIONS.name:
            self._run("CREATE INDEX transactions_by_slot ON {table} (slot)", table=table.name)

    def _alter(self, old: Table, new: Table) -> None:
        types = {column.name: column.type for column in old.columns}
        steps = [
            _about(column, "ALTER {} TYPE " if column.name in types else "ADD {} ")
            for column in new.columns
            if types.get(column.name) != column.type
        ]
        if steps:
            self._run("ALTER TABLE {table} {steps}", table=new.name, steps=SQL(", ").join(steps))

    def _sql(self, sql: str, table: str, **parts: Composable) -> Any:
        schema, qualified = Identifier(self.schema), Identifier(self.schema, table)
        return SQL(sql).format(schema=schema, table=qualified, **parts)

    def _run(self, sql: str, *values: Any, table: str = "", **parts: Composable) -> psycopg.Cursor:
        return self._connection.execute(self._sql(sql, table, **parts), values or None)

    def _value(self, sql: str, *values: Any, table: str = "") -> Any:
        row = self._run(sql, *values, table=table).fetchone()
        return row[0] if row else None


def _about(column: Column, before_type: str) -> Composable:
    return SQL(before_type + column.type).format(Identifier(column.name))


def _said(error: psycopg.Error) -> str:
    return " ".join(str(error).split())
