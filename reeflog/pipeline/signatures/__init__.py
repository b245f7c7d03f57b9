"""Indexing events by signature, for `show`."""
