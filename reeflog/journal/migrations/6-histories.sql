-- Histories by date or with an end, and times for slots in which nothing happened.

-- In Unix seconds: the start of a history whose slot is yet to be found.
ALTER TABLE addresses ADD COLUMN since_time INTEGER;
CREATE INDEX addresses_undated ON addresses (since_time) WHERE since_time IS NOT NULL;

-- Dates that are older than any endpoint's first block.
CREATE TABLE lost_dates (since_time INTEGER PRIMARY KEY, lack TEXT NOT NULL) STRICT;

ALTER TABLE histories ADD COLUMN lack TEXT; -- Why the last try left it owed.
ALTER TABLE histories ADD COLUMN retry_at INTEGER NOT NULL DEFAULT 0;
-- A wallet's own events are read through this slot. Its token accounts were looked up at it.
ALTER TABLE histories ADD COLUMN read_slot INTEGER;
CREATE INDEX histories_due ON histories (retry_at, subject) WHERE is_paid = 0 AND is_listed = 1;

-- Slots between the start of a plain address's history and its origin that nobody asked for.
CREATE TABLE unasked (
    address    TEXT    NOT NULL,
    first_slot INTEGER NOT NULL,
    last_slot  INTEGER NOT NULL,
    PRIMARY KEY (address, first_slot)
) STRICT, WITHOUT ROWID;

-- Some finalized blocks, in Unix seconds. Those at the edge of a period are never thinned out.
CREATE TABLE block_times (
    slot       INTEGER PRIMARY KEY,
    block_time INTEGER NOT NULL,
    is_edge    INTEGER NOT NULL
) STRICT;

-- Slots at which the journal or a history starts, until the time there has been asked for.
CREATE TABLE untimed (slot INTEGER PRIMARY KEY) STRICT;
INSERT INTO untimed SELECT value FROM facts WHERE name = 'origin_slot' AND value IS NOT NULL;

CREATE TRIGGER counts_on_dating AFTER UPDATE OF since_time ON addresses BEGIN
    UPDATE address_counts
    SET histories_owed = histories_owed + (old.since_time IS NULL) - (new.since_time IS NULL);
END;

CREATE TRIGGER histories_on_unwatching AFTER DELETE ON addresses BEGIN
    UPDATE address_counts SET histories_owed = histories_owed - 1 WHERE old.since_time IS NOT NULL;
    DELETE FROM unasked WHERE address = old.address;
END;

-- A wallet's history has no holes, and nor have those of its token accounts.
CREATE TRIGGER histories_on_becoming_a_wallet AFTER UPDATE OF wallet ON addresses BEGIN
    UPDATE histories SET is_paid = 0, owed_slot = NULL WHERE subject = new.address;
    DELETE FROM unasked WHERE address = new.address;
END;

CREATE TRIGGER histories_on_new_account AFTER INSERT ON token_accounts BEGIN
    UPDATE histories SET is_paid = 0, owed_slot = NULL WHERE subject = new.account;
    DELETE FROM unasked WHERE address = new.account;
END;
