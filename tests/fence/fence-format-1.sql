-- A fence as format 1 wrote it. Every later version must open it, so it is never regenerated.
PRAGMA application_id = 1919315555;
PRAGMA user_version = 1;
PRAGMA journal_mode = wal;
BEGIN TRANSACTION;
CREATE TABLE records (
    scope        TEXT    NOT NULL,
    id           TEXT    NOT NULL,
    owner        TEXT    NOT NULL,
    intent       TEXT    NOT NULL,  -- JSON with sorted keys, as is the receipt
    phase        TEXT    NOT NULL,
    raw          BLOB,
    hash         TEXT,
    receipt      TEXT,
    acknowledged INTEGER NOT NULL,
    checksum     TEXT    NOT NULL,  -- of the other columns; SQLite keeps none of its own
    PRIMARY KEY (scope, id)
) STRICT;
INSERT INTO "records" VALUES('devnet:treasury','paid','ebf97eaeecf84d4e764dfd6277c941ed','{"pay":"paid"}','confirmed',X'7369676E6564','4a3cdfae6f291c8f544daea5b72905cf9e74c1ed427d831ad0d7ca00c73c794d','{"slot":7}',1,'1a9310441d778129455d6542e820b8883a7141a12fa4e0688909f9d9288e7048');
INSERT INTO "records" VALUES('devnet:treasury','dropped','edb74f5fca20d6cf6760ff901b32567e','"\u00e9"','cancelled',NULL,NULL,NULL,0,'5d76b810ba98112c86ef28ddb99c80dd0f36e52c2d78b713a179dc2978f340c1');
INSERT INTO "records" VALUES('devnet:treasury','sent','390b3022698d128c26f4217893381e38','[1,2]','dispatched',X'00FF','06eb7d6a69ee19e5fbdf749018d3d2abfa04bcbd1365db312eb86dc7169389b8',NULL,0,'67234a1182f541f57d4ba666dbbfa88e2b511833fbe364a59bc1a673b862f5fa');
CREATE TABLE scopes (
    scope   TEXT PRIMARY KEY,
    records INTEGER NOT NULL,  -- kept here, so that no step counts the history
    active  TEXT               -- the id that has the scope
) STRICT, WITHOUT ROWID;
INSERT INTO "scopes" VALUES('devnet:treasury',3,'sent');
CREATE UNIQUE INDEX one_active_in_a_scope ON records (scope)
    WHERE NOT acknowledged AND phase != 'cancelled';
COMMIT;
