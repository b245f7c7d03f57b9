"""Settled rows as a file: `tables` has the columns, `period` reads, and the rest write."""
