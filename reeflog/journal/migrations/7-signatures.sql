-- Events by signature. It is filled in the background, so an upgrade does not wait for it.
CREATE TABLE signatures (
    band INTEGER NOT NULL,  -- a run of consecutive seqs
    key  TEXT    NOT NULL,  -- the signature's last few characters
    seq  INTEGER NOT NULL,
    PRIMARY KEY (band, key, seq)
) STRICT, WITHOUT ROWID;

CREATE TABLE signature_bands (
    band     INTEGER PRIMARY KEY,
    last_seq INTEGER NOT NULL  -- that is indexed
) STRICT;
