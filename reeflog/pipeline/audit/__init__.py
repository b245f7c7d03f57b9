"""The audit: proving slots complete against the finalized chain."""
