"""The signatures stage's one result."""

from reeflog.messages.base import Tagged


class IndexSignatures(Tagged, frozen=True):
    """Add so many more events to the index by signature, if there are so many."""

    changes_debts = False
    events: int
