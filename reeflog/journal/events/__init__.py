"""The events themselves: appending them, finding them, and filling in their content."""
