"""What workers do: plain functions that take a task, ask a node and return a finding."""
