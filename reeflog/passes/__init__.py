"""The daemon's passes: each finds one kind of debt in the journal and makes tasks of it."""
