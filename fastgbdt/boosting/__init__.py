"""Training: the round loop and what it calls."""
