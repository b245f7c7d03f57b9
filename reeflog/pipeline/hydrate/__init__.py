"""Hydration: fetching the logs, envelopes and accounts that events are owed."""
