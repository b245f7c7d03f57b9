"""Probing: how far each endpoint has finalized, and whether it is of the journal's cluster."""
