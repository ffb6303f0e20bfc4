"""What to call the concepts."""
