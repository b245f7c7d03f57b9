-- Slots that are to be read from their blocks once more, whatever has proven them.
CREATE TABLE rereads (
    first_slot INTEGER PRIMARY KEY,
    last_slot  INTEGER NOT NULL CHECK (last_slot >= first_slot)
) STRICT;

-- The blocks at the ends of the latest scans, to which their neighbours must link.
CREATE TABLE links (
    id        INTEGER PRIMARY KEY,
    slot      INTEGER NOT NULL UNIQUE,
    blockhash TEXT    NOT NULL,
    voids     INTEGER NOT NULL  -- the counter `proofs_voided`; a link is forgotten when it rises
) STRICT;
