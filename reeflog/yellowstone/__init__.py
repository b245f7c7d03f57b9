"""Yellowstone gRPC as a source of whole transactions."""
