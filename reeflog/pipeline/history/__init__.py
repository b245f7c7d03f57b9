"""History: the slots before an address's origin, fetched behind the live edge."""
