"""The feed, delivered to PostgreSQL. `layout.py` and `records.py` decide, and do no I/O."""
