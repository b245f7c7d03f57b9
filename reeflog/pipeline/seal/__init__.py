"""Sealing: asking for the status of events that the audit has not reached."""
