"""What the daemon owes: each pass reads debts from the journal and turns them into tasks."""
