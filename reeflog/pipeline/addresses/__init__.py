"""Changing the set of addresses from outside the journal process."""
