"""Looking after a running journal: health, metrics, backups and the relay."""
