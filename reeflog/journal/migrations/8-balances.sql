-- The balance chain. Amounts are decimal text, since they may pass 2^63. The mint '' is SOL.
CREATE TABLE holdings (
    id       INTEGER PRIMARY KEY,
    address  TEXT NOT NULL,
    account  TEXT NOT NULL,
    mint     TEXT NOT NULL,
    decimals INTEGER,
    UNIQUE (address, account, mint)
) STRICT;

-- What a settled event states of a holding. Position 0 is a node's reading, as that slot began.
CREATE TABLE balances (
    holding  INTEGER NOT NULL,
    slot     INTEGER NOT NULL,
    position INTEGER NOT NULL,
    seq      INTEGER NOT NULL,  -- for a reading, the newest at that time
    before   TEXT,              -- NULL if the envelope cannot tell
    after    TEXT,
    PRIMARY KEY (holding, slot, position)
) STRICT, WITHOUT ROWID;
CREATE INDEX balances_by_seq ON balances (seq);
CREATE INDEX balances_read ON balances (slot) WHERE position = 0;

CREATE TABLE breaks (
    address    TEXT    NOT NULL,
    account    TEXT    NOT NULL,
    mint       TEXT    NOT NULL,
    first_slot INTEGER NOT NULL,
    last_slot  INTEGER NOT NULL,
    expected   TEXT    NOT NULL,
    found      TEXT    NOT NULL,
    state      TEXT    NOT NULL,
    judged_at  INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (address, account, mint, first_slot, last_slot)
) STRICT, WITHOUT ROWID;
CREATE INDEX breaks_by_state ON breaks (state, judged_at);

-- Watched addresses that have run as programs. Their lamports say nothing of their transactions.
CREATE TABLE programs (address TEXT PRIMARY KEY) STRICT, WITHOUT ROWID;

CREATE TABLE balance_progress (
    position      INTEGER NOT NULL,  -- the last one followed
    proofs_voided INTEGER NOT NULL,  -- that counter, when the readings were last good
    blocks_from   INTEGER            -- the block audit has itself read what it proves from here on
) STRICT;
INSERT INTO balance_progress VALUES (0, 0, NULL);

CREATE TRIGGER balances_on_audit AFTER INSERT ON facts WHEN new.name = 'audit' BEGIN
    UPDATE balance_progress SET blocks_from = iif(new.value = 'blocks',
        coalesce((SELECT value + 1 FROM facts WHERE name = 'finalized_slot'), 0), NULL);
END;

-- Settled events that are to be followed again, or whose envelopes state no balances.
CREATE TABLE unfollowed (seq INTEGER PRIMARY KEY, is_mute INTEGER NOT NULL) STRICT;
CREATE INDEX unfollowed_owed ON unfollowed (seq) WHERE NOT is_mute;

CREATE TRIGGER balances_on_change AFTER UPDATE OF account_state, addresses, reorg_id ON events
WHEN new.position > 0 AND (new.account_state = 'held' OR new.reorg_id)
    AND new.position <= (SELECT position FROM balance_progress)
BEGIN
    INSERT INTO unfollowed VALUES (new.seq, 0) ON CONFLICT DO UPDATE SET is_mute = 0;
END;
