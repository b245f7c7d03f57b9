-- Finalized blocks of the journal's chain. A node's word counts only while it shows them unchanged.
CREATE TABLE checkpoints (
    slot      INTEGER PRIMARY KEY,
    blockhash TEXT NOT NULL,
    height    INTEGER  -- NULL if the node gave none
) STRICT;

-- Both look-ups deny the event, so its slot's block is to be read.
ALTER TABLE suspects ADD COLUMN denied INTEGER NOT NULL DEFAULT 0;
