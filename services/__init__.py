"""One thin module for each process."""
