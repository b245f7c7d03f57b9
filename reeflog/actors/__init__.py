"""The processes' shared machinery: inboxes, dispatch, the rate budget and the worker loop."""
