"""The kill test: SIGKILL real processes under load, and judge what consumers got by the chain."""

import os

# PostgreSQL is forked from beside the gRPC node, whose threads grpcio would restart in the child.
os.environ["GRPC_ENABLE_FORK_SUPPORT"] = "0"
