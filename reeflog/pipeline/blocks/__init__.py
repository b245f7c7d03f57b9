"""The block audit: reading finalized blocks whole, each linked by hash to the last."""
