"""The relay to NATS JetStream."""
