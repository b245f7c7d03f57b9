"""Yellowstone gRPC as a source of whole transactions."""

import os

# Unless told otherwise, gRPC's core writes to stderr, with the host's name and the server's words.
os.environ.setdefault("GRPC_VERBOSITY", "NONE")
