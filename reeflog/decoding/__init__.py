"""Anchor events and instructions, decoded on reading."""
