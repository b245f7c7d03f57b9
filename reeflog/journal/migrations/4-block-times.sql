-- In Unix seconds, as the chain gives it. NULL until a listing or a block has told it.
ALTER TABLE events ADD COLUMN block_time INTEGER;
ALTER TABLE waiting ADD COLUMN block_time INTEGER;
