"""Pruning: keeping the journal within its retention limits."""
