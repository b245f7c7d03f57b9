-- What a removed address was, so that its events keep the entries that they had.
ALTER TABLE removals ADD COLUMN wallet INTEGER NOT NULL DEFAULT 1;
CREATE INDEX removals_by_address ON removals (address, version);
