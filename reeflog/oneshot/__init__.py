"""Commands that run the daemon's jobs once, with or without a daemon."""
