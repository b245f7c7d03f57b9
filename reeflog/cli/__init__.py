"""The reeflog command."""
