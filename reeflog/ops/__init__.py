"""Looking after a running journal: health, metrics, the event log and the demo."""
