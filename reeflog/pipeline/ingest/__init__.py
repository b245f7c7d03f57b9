"""The ingestor: sockets in, acknowledged batches out."""
