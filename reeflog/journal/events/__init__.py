"""The events themselves: appending them, result them, and filling in their content."""
