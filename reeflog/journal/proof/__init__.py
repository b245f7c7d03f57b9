"""What is proven, what is in doubt, and what follows from each verdict."""
