-- The set of addresses: wallets, labels, histories, and a version for each change.
ALTER TABLE addresses ADD COLUMN version INTEGER NOT NULL DEFAULT 0;
ALTER TABLE addresses ADD COLUMN wallet INTEGER NOT NULL DEFAULT 0;
ALTER TABLE addresses ADD COLUMN wallet_slot INTEGER; -- Where a plain address became a wallet.
ALTER TABLE addresses ADD COLUMN mints TEXT; -- A JSON array; NULL for every mint.
ALTER TABLE addresses ADD COLUMN label TEXT;
ALTER TABLE addresses ADD COLUMN since_slot INTEGER;
CREATE INDEX addresses_by_version ON addresses (wallet, version);

CREATE TABLE removals (
    version INTEGER NOT NULL,
    address TEXT    NOT NULL,
    PRIMARY KEY (version, address)
) STRICT, WITHOUT ROWID;

-- A block from this slot on must be matched against this version of the set, or a later one.
CREATE TABLE versions (first_slot INTEGER PRIMARY KEY, version INTEGER NOT NULL) STRICT;

-- The index lists a transaction under its keys, so a wallet's token accounts are listed too.
CREATE TABLE token_accounts (
    account     TEXT    NOT NULL,
    wallet      TEXT    NOT NULL,
    origin_slot INTEGER NOT NULL,
    PRIMARY KEY (account, wallet)
) STRICT, WITHOUT ROWID;
CREATE INDEX token_accounts_by_wallet ON token_accounts (wallet);

-- How many token accounts an address was last seen to own that nobody watches.
CREATE TABLE unwatched (
    address  TEXT PRIMARY KEY,
    wallet   INTEGER NOT NULL,
    accounts INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

-- What the index audit proves: an address, a token account, or that a wallet's accounts are known.
CREATE VIEW subjects (subject, origin_slot, is_listed) AS
    SELECT address, origin_slot, 1 FROM addresses
    UNION ALL SELECT account, origin_slot, 1 FROM token_accounts
    UNION ALL SELECT address || '/accounts', coalesce(wallet_slot, origin_slot), 0 FROM addresses
        WHERE wallet = 1;

-- One row for each subject while the index audit is in force, so that no commit walks them.
CREATE TABLE audited (
    subject        TEXT PRIMARY KEY,
    proven_through INTEGER NOT NULL,
    streamed_slot  INTEGER NOT NULL DEFAULT 0  -- below it, no socket is expected to have heard
) STRICT, WITHOUT ROWID;
CREATE INDEX audited_by_proof ON audited (proven_through);

INSERT INTO audited (subject, proven_through)
    SELECT address, coalesce(
        (SELECT last_slot FROM proofs
         WHERE proofs.address = floors.address AND floor BETWEEN first_slot AND last_slot),
        floor - 1)
    FROM (SELECT address,
              max(origin_slot,
                  coalesce((SELECT value + 1 FROM facts WHERE name = 'pruned_slot'), 0)) AS floor
          FROM addresses WHERE origin_slot IS NOT NULL) AS floors;

-- Slots below a subject's origin that were asked for. They do not hold the watermark.
CREATE TABLE histories (
    subject    TEXT PRIMARY KEY,
    first_slot INTEGER NOT NULL,
    last_slot  INTEGER,  -- NULL until the first start
    owed_slot  INTEGER,  -- the highest that is owed, if that is not the last
    is_listed  INTEGER NOT NULL,
    is_paid    INTEGER NOT NULL DEFAULT 0
) STRICT, WITHOUT ROWID;
CREATE INDEX histories_owed ON histories (is_listed, subject) WHERE is_paid = 0;
CREATE INDEX histories_by_slot ON histories (coalesce(owed_slot, last_slot)) WHERE is_paid = 0;

-- The addresses that each event names. `via` is '' if the address is among its keys, a token
-- account that is, or 'owner' if the address only owns one of its token balances.
CREATE TABLE mentions (
    address TEXT    NOT NULL,
    slot    INTEGER NOT NULL,
    seq     INTEGER NOT NULL,
    via     TEXT    NOT NULL,
    PRIMARY KEY (address, slot, seq, via)
) STRICT, WITHOUT ROWID;

INSERT INTO mentions
    SELECT value, slot, seq, '' FROM events, json_each(events.addresses) ORDER BY 1, 2, 3;

CREATE TABLE address_counts (
    addresses      INTEGER NOT NULL,  -- wallets included
    wallets        INTEGER NOT NULL,
    token_accounts INTEGER NOT NULL,
    histories_owed INTEGER NOT NULL
) STRICT;
INSERT INTO address_counts SELECT count(*), 0, 0, 0 FROM addresses;

CREATE TRIGGER counts_on_watching AFTER INSERT ON addresses BEGIN
    UPDATE address_counts SET addresses = addresses + 1, wallets = wallets + new.wallet;
END;

CREATE TRIGGER counts_on_becoming_a_wallet AFTER UPDATE OF wallet ON addresses BEGIN
    UPDATE address_counts SET wallets = wallets + new.wallet - old.wallet;
END;

CREATE TRIGGER counts_on_unwatching AFTER DELETE ON addresses BEGIN
    UPDATE address_counts SET addresses = addresses - 1, wallets = wallets - old.wallet;
END;

CREATE TRIGGER counts_on_new_account AFTER INSERT ON token_accounts BEGIN
    UPDATE address_counts SET token_accounts = token_accounts + 1;
END;

CREATE TRIGGER counts_on_dropped_account AFTER DELETE ON token_accounts BEGIN
    UPDATE address_counts SET token_accounts = token_accounts - 1;
END;

CREATE TRIGGER counts_on_new_history AFTER INSERT ON histories BEGIN
    UPDATE address_counts SET histories_owed = histories_owed + 1;
END;

CREATE TRIGGER counts_on_paid_history AFTER UPDATE OF is_paid ON histories BEGIN
    UPDATE address_counts SET histories_owed = histories_owed + old.is_paid - new.is_paid;
END;

CREATE TRIGGER counts_on_dropped_history AFTER DELETE ON histories WHEN NOT old.is_paid BEGIN
    UPDATE address_counts SET histories_owed = histories_owed - 1;
END;
