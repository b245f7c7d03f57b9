"""Following the balance chain, and comparing it with a node."""
