"""What any part may use: errors, settings, text, time and HTTP. It imports no other part."""
