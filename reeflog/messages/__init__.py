"""Everything that one process says to another, in a file for each stage.

A task is a small piece of work, which states the calls that it expects to make. A result is what a
process has learned and wants written. It stands alone and may be applied late or twice, so it does
not matter whether it comes from a worker or from a one-shot command.
"""
