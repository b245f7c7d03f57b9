-- Format 1. Slot ranges are inclusive and times are Unix milliseconds.

CREATE TABLE facts (name TEXT PRIMARY KEY, value ANY) STRICT, WITHOUT ROWID;

-- Running totals, and the last seq, position and reorg_id given out. They only ever grow.
CREATE TABLE counters (name TEXT PRIMARY KEY, value INTEGER NOT NULL) STRICT, WITHOUT ROWID;

CREATE TABLE addresses (
    address     TEXT PRIMARY KEY,
    origin_slot INTEGER  -- NULL until the first start
) STRICT, WITHOUT ROWID;

CREATE TABLE events (
    seq            INTEGER PRIMARY KEY,
    signature      TEXT    NOT NULL,
    slot           INTEGER NOT NULL,
    err            TEXT,
    source         TEXT    NOT NULL,
    addresses      TEXT    NOT NULL,            -- a sorted JSON array
    first_seen     INTEGER NOT NULL,
    seal           TEXT    NOT NULL,
    reorg_id       INTEGER NOT NULL DEFAULT 0,  -- 0 while the event stands
    replaces       INTEGER,
    position       INTEGER,                     -- on the settled channel; 0 if before the origin
    late           INTEGER NOT NULL DEFAULT 0,
    tx_index       INTEGER,                     -- place in the block
    listed_rank    INTEGER,                     -- place in the slot among one address's rows
    payload_state  TEXT    NOT NULL,
    account_state  TEXT    NOT NULL,
    reason         TEXT,                        -- why the last fetch gave nothing
    attempts       INTEGER NOT NULL DEFAULT 0,
    retry_at       INTEGER NOT NULL DEFAULT 0,
    logs_truncated INTEGER NOT NULL,
    logs           BLOB                         -- zstd of JSON, as is every BLOB here
) STRICT;

-- Led by the slot, so that inserts stay at the end of the tree however large it grows.
CREATE UNIQUE INDEX events_by_slot ON events (slot, signature, reorg_id);
CREATE UNIQUE INDEX events_settled ON events (position) WHERE position > 0;

-- Debts. Each index holds only what is still owed.
CREATE INDEX events_unsealed ON events (slot) WHERE seal = 'confirmed' OR seal = 'missing';
CREATE INDEX events_unsettled ON events (slot)
    WHERE position IS NULL AND (seal = 'finalized' OR seal = 'error');
CREATE INDEX events_payload_owed ON events (seq, retry_at) WHERE payload_state = 'owed';
CREATE INDEX events_envelope_owed ON events (seq, retry_at) WHERE account_state = 'owed';
CREATE INDEX events_unavailable ON events (seq) WHERE account_state = 'unavailable';

CREATE TABLE envelopes (
    seq          INTEGER PRIMARY KEY,
    envelope     BLOB NOT NULL,
    owners       BLOB,
    account_data BLOB
) STRICT;
CREATE INDEX envelopes_owners_owed ON envelopes (seq) WHERE owners IS NULL;
CREATE INDEX envelopes_account_data_owed ON envelopes (seq) WHERE account_data IS NULL;

-- Signatures that the audit found. Each takes its seq together with its payload.
CREATE TABLE waiting (
    slot        INTEGER NOT NULL,
    signature   TEXT    NOT NULL,
    err         TEXT,
    source      TEXT    NOT NULL,
    addresses   TEXT    NOT NULL,
    tx_index    INTEGER,
    listed_rank INTEGER NOT NULL,
    rival       INTEGER,  -- a standing event of this signature, which must be judged first
    attempts    INTEGER NOT NULL DEFAULT 0,
    retry_at    INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (slot, signature)
) STRICT, WITHOUT ROWID;
CREATE INDEX waiting_contested ON waiting (rival) WHERE rival IS NOT NULL;

-- Events that the chain may not hold. If a listing left one out, that listing is in doubt too.
CREATE TABLE suspects (
    seq        INTEGER PRIMARY KEY,
    first_slot INTEGER NOT NULL,  -- of that listing, or else the event's own slot
    last_slot  INTEGER NOT NULL,
    address    TEXT,
    endpoint   TEXT,
    detail     TEXT,
    attempts   INTEGER NOT NULL DEFAULT 0,
    retry_at   INTEGER NOT NULL DEFAULT 0
) STRICT;
CREATE INDEX suspects_by_slot ON suspects (last_slot, first_slot);

CREATE TABLE retractions (
    reorg_id    INTEGER PRIMARY KEY,
    seq         INTEGER NOT NULL UNIQUE,
    signature   TEXT    NOT NULL,
    slot        INTEGER NOT NULL,
    reason      TEXT    NOT NULL,
    replaced_by INTEGER,
    detected_at INTEGER NOT NULL,
    endpoint    TEXT    NOT NULL,
    detail      TEXT    NOT NULL
) STRICT;

-- Slots proven against the address index. Ranges of one address never touch.
CREATE TABLE proofs (
    address    TEXT    NOT NULL,
    first_slot INTEGER NOT NULL,
    last_slot  INTEGER NOT NULL CHECK (last_slot >= first_slot),
    PRIMARY KEY (address, first_slot)
) STRICT, WITHOUT ROWID;

-- Ranges that were listed once and are owed their second listing.
CREATE TABLE relistings (
    address    TEXT    NOT NULL,
    first_slot INTEGER NOT NULL,
    last_slot  INTEGER NOT NULL CHECK (last_slot >= first_slot),
    endpoint   TEXT    NOT NULL,  -- that gave the first; empty if no longer known
    listed_at  INTEGER NOT NULL,
    PRIMARY KEY (address, first_slot)
) STRICT, WITHOUT ROWID;

-- Listings that left out a finalized event, kept until their range has had two new ones.
CREATE TABLE unsound (
    address    TEXT    NOT NULL,
    first_slot INTEGER NOT NULL,
    last_slot  INTEGER NOT NULL,
    endpoint   TEXT    NOT NULL,
    times      INTEGER NOT NULL
) STRICT;

-- Slots whose events can be put in order only by reading the block.
CREATE TABLE unordered (slot INTEGER PRIMARY KEY) STRICT;

CREATE TABLE gaps (
    id         INTEGER PRIMARY KEY,
    cause      TEXT    NOT NULL,
    first_slot INTEGER NOT NULL,
    last_slot  INTEGER,  -- NULL while no socket is delivering
    opened_at  INTEGER NOT NULL,
    closed_at  INTEGER,
    detail     TEXT
) STRICT;
CREATE INDEX gaps_open ON gaps (id) WHERE closed_at IS NULL;
CREATE INDEX gaps_by_end ON gaps (last_slot);

-- Positions of readers that pruning must wait for.
CREATE TABLE bookmarks (
    name    TEXT    NOT NULL,
    channel TEXT    NOT NULL,
    value   INTEGER NOT NULL,
    PRIMARY KEY (name, channel)
) STRICT, WITHOUT ROWID;

-- How many events are in each combination of states, so that `status` scans nothing.
-- An insert has no trigger: the writer counts a whole batch in one statement.
CREATE TABLE census (
    source        TEXT    NOT NULL,
    seal          TEXT    NOT NULL,
    failed        INTEGER NOT NULL,
    payload_state TEXT    NOT NULL,
    account_state TEXT    NOT NULL,
    events        INTEGER NOT NULL,
    PRIMARY KEY (source, seal, failed, payload_state, account_state)
) STRICT, WITHOUT ROWID;

CREATE TRIGGER census_on_update AFTER UPDATE OF seal, payload_state, account_state ON events BEGIN
    INSERT INTO census VALUES
        (old.source, old.seal, old.err IS NOT NULL, old.payload_state, old.account_state, -1),
        (new.source, new.seal, new.err IS NOT NULL, new.payload_state, new.account_state, 1)
    ON CONFLICT DO UPDATE SET events = events + excluded.events;
END;

CREATE TRIGGER census_on_delete AFTER DELETE ON events BEGIN
    UPDATE census SET events = events - 1
    WHERE (source, seal, failed, payload_state, account_state)
        = (old.source, old.seal, old.err IS NOT NULL, old.payload_state, old.account_state);
    DELETE FROM envelopes WHERE seq = old.seq;
END;

CREATE TABLE sizes (
    waiting      INTEGER NOT NULL,
    owners       INTEGER NOT NULL,
    account_data INTEGER NOT NULL
) STRICT;
INSERT INTO sizes VALUES (0, 0, 0);

CREATE TRIGGER sizes_on_waiting AFTER INSERT ON waiting BEGIN
    UPDATE sizes SET waiting = waiting + 1;
END;

CREATE TRIGGER sizes_on_admission AFTER DELETE ON waiting BEGIN
    UPDATE sizes SET waiting = waiting - 1;
END;

CREATE TRIGGER sizes_on_enrichment AFTER UPDATE ON envelopes BEGIN
    UPDATE sizes SET
        owners = owners + (old.owners IS NULL) - (new.owners IS NULL),
        account_data = account_data + (old.account_data IS NULL) - (new.account_data IS NULL);
END;

CREATE TRIGGER sizes_on_pruning AFTER DELETE ON envelopes BEGIN
    UPDATE sizes SET
        owners = owners - (old.owners IS NOT NULL),
        account_data = account_data - (old.account_data IS NOT NULL);
END;

CREATE TABLE webhook_targets (
    id       TEXT PRIMARY KEY,
    url      TEXT NOT NULL,  -- redacted
    url_hash TEXT NOT NULL
) STRICT, WITHOUT ROWID;

-- Two for each target. An `id` below is a seq, a position or a reorg_id, as the channel has it.
CREATE TABLE webhook_cursors (
    target             TEXT    NOT NULL,
    kind               TEXT    NOT NULL,  -- 'event' or 'reorg'
    channel            TEXT    NOT NULL,
    id                 INTEGER NOT NULL,  -- the last one handled
    narrowed_to        INTEGER,           -- items a request, since a batch was refused
    delivered          INTEGER NOT NULL DEFAULT 0,
    failed_attempts    INTEGER NOT NULL DEFAULT 0,
    transport_failures INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (target, kind)
) STRICT, WITHOUT ROWID;

-- The frozen items just past a cursor: one batch, or a few single ones. A failure is noted on
-- the first of them, so a standing error cannot outlive the item that it is about.
CREATE TABLE webhook_outbox (
    target          TEXT    NOT NULL,
    kind            TEXT    NOT NULL,
    id              INTEGER NOT NULL,
    seq             INTEGER NOT NULL,
    attempts        INTEGER NOT NULL DEFAULT 0,
    refusals        INTEGER NOT NULL DEFAULT 0,
    error           TEXT,
    first_failed_at INTEGER,
    body            BLOB    NOT NULL,  -- as it is sent, not compressed
    PRIMARY KEY (target, kind, id)
) STRICT;

-- One for each request that got a 2xx, under the id of its last item.
CREATE TABLE webhook_receipts (
    target       TEXT    NOT NULL,
    kind         TEXT    NOT NULL,
    id           INTEGER NOT NULL,
    sha256       TEXT    NOT NULL,
    delivered_at INTEGER NOT NULL,
    PRIMARY KEY (target, kind, id)
) STRICT, WITHOUT ROWID;

CREATE TABLE webhook_letters (
    target          TEXT    NOT NULL,
    id              INTEGER NOT NULL,
    seq             INTEGER NOT NULL,
    state           TEXT    NOT NULL,  -- 'pending', 'replayed' or 'retracted'
    reason          TEXT    NOT NULL,
    status          INTEGER,
    attempts        INTEGER NOT NULL,
    first_failed_at INTEGER NOT NULL,
    last_failed_at  INTEGER NOT NULL,
    replayed_at     INTEGER,
    body            BLOB    NOT NULL,
    PRIMARY KEY (seq, target)
) STRICT;
CREATE INDEX webhook_letters_by_state ON webhook_letters (target, state, id);

CREATE TRIGGER webhooks_on_retraction AFTER INSERT ON retractions BEGIN
    DELETE FROM webhook_outbox WHERE kind = 'event' AND seq = new.seq;
    UPDATE webhook_letters SET state = 'retracted' WHERE seq = new.seq AND state = 'pending';
END;
