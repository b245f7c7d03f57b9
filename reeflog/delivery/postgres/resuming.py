"""Taking up a schema: are its tables this journal's, where do they stand, and what must change?"""

from collections.abc import Callable, Sequence

from reeflog.base.errors import Refused
from reeflog.delivery.bookmarks import BookmarkCursor
from reeflog.delivery.feed import beginning
from reeflog.delivery.postgres import layout
from reeflog.delivery.postgres.layout import Change, Table
from reeflog.delivery.postgres.store import Progress, State, Store
from reeflog.journal import progress as journal
from reeflog.journal.database import storage_errors
from reeflog.journal.reader import Channel, Reader

_START_ANEW = "give another --schema, or drop this one"


def resume(
    store: Store,
    reader: Reader,
    bookmark: BookmarkCursor,
    wanted: Sequence[Table],
    rebuild: bool,
    say: Callable[[str], None],
) -> tuple[list[Table], Progress]:
    """The wanted tables under their real names, and their cursor. A refusal changes no table."""
    channel = bookmark.channel
    with store.transaction():
        state = store.state()
        if state is None:
            bookmark.read()
            store.create()
            tables = _migrate(store, wanted, rebuild, say)
            progress = _start(reader, bookmark)  # Last, so that a refusal holds up no pruning.
        else:
            _require_ours(store, state, reader, channel)
            _require_tables(store, rebuild)
            progress = state.progress
            with storage_errors(reader.db.path), reader.db:
                require_kept(store.schema, reader, channel, progress, may_be_lost=rebuild)
            if rebuild:
                progress = _clear(store, reader, bookmark, progress)
            tables = _migrate(store, wanted, rebuild, say)
        store.begin_at(State(reader.journal_id, channel, progress))
    return tables, progress


def require_kept(
    schema: str, reader: Reader, channel: Channel, at: Progress, may_be_lost: bool = False
) -> None:
    """The journal must go on from the very rows at which the tables end."""
    db = reader.db
    cursors: dict[Channel, int] = {channel: at.cursor, "reorgs": at.reorg_cursor}
    for each, cursor in cursors.items():
        edge = reader.first(each)
        if cursor < edge:
            raise Refused(
                f"sink: the schema {schema} is at {cursor}, but the {each} channel of {db.path} is "
                f"pruned through {edge}, so the rows between are lost to it; {_START_ANEW}"
            )
        if cursor > edge and not may_be_lost:
            found = journal.signature_at(db, each, cursor)
            if found is None or (each == channel and found != at.cursor_signature):
                raise Refused(
                    f"sink: the schema {schema} is at {cursor} of the {each} channel, a row that "
                    f"{db.path} no longer has, as after a restore; run once with --rebuild"
                )


def _require_ours(store: Store, state: State, reader: Reader, channel: Channel) -> None:
    if state.journal_id != reader.journal_id:
        raise Refused(
            f"sink: the schema {store.schema} is of journal {state.journal_id}, and "
            f"{reader.db.path} is {reader.journal_id}; {_START_ANEW}"
        )
    if state.channel != channel:
        flag = "give" if state.channel == "settled" else "leave out"
        raise Refused(
            f"sink: the schema {store.schema} is of the {state.channel} channel; {flag} "
            "--settled, or give another --schema"
        )


def _require_tables(store: Store, rebuild: bool) -> None:
    """A rebuild makes a dropped table anew, but for the one that says which rows the rest have."""
    dropped, transactions = store.forget_dropped(), layout.TRANSACTIONS.name
    if transactions in dropped:
        raise Refused(f"sink: {store.schema}.{transactions} was dropped; {_START_ANEW}")
    if dropped and not rebuild:
        raise Refused(f"sink: {store.schema}.{dropped[0]} was dropped; run once with --rebuild")


def _start(reader: Reader, bookmark: BookmarkCursor) -> Progress:
    """The beginning is read again once the bookmark keeps pruning from moving it."""
    bookmark.write(beginning(reader, bookmark.channel))
    with storage_errors(reader.db.path), reader.db:
        start = beginning(reader, bookmark.channel)
        return Progress(*start, complete_from_slot=journal.first_slot(reader.db))


def _clear(store: Store, reader: Reader, bookmark: BookmarkCursor, old: Progress) -> Progress:
    """Rows of pruned events stay, since nothing could give them again."""
    start = _start(reader, bookmark)
    store.clear(store.tables(), bookmark.channel, start.cursor)
    if start.cursor == 0 or old.complete_from_slot is None:
        return start
    origin = reader.db.fact("origin_slot")  # Of the history below it, some may have been cleared.
    return start._replace(complete_from_slot=max(old.complete_from_slot, origin))


def _migrate(
    store: Store, wanted: Sequence[Table], rebuild: bool, say: Callable[[str], None]
) -> list[Table]:
    stored = store.tables()
    changes = layout.changes(stored, wanted)
    for old, _, conflict in changes:
        if old and conflict and (not rebuild or store.has_rows(old)):
            fix = "run once with --rebuild"
            if rebuild:
                fix = "another --schema, since this table has rows that the journal has pruned"
            raise Refused(
                f"sink: cannot change {store.schema}.{old.name}: {conflict}; give the IDLs that "
                f"it was made from, or {fix}"
            )
    slot = store.next_slot() if stored else None
    for change in changes:
        if change.old != change.new:
            store.apply(change, slot)
            if slot is not None and (added := _added(change)):
                say(f"added {added}, from slot {slot} on; --rebuild decodes the earlier rows too")
    return [change.new for change in changes if change.new]


def _added(change: Change) -> str | None:
    old, new, _ = change
    if new is None:
        return None
    if old is None:
        return f"the table {new.name}"
    names = {column.name for column in old.columns}
    added = [column.name for column in new.columns if column.name not in names]
    return f"{', '.join(added)} to {new.name}" if added else None
