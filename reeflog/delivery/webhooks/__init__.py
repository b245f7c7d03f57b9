"""Signed, ordered delivery to HTTP receivers."""
