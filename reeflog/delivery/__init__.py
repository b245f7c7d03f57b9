"""One feed, and the ways of delivering it."""
