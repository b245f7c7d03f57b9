"""The stages. Each plans its tasks in the journal process, and works on them in a worker."""
