"""Everything that one process says to another."""
