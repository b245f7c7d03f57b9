"""What runs the stages: the engine, dispatch, the rate budget, sockets and the worker loop."""
