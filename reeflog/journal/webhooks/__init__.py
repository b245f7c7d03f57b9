"""Where each webhook target stands."""
