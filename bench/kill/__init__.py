"""The kill test: SIGKILL real processes under load, and judge what consumers got by the chain."""
