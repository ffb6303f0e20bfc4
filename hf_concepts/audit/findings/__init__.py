"""What a classifier should not rely on, found unasked. A file looks for each kind, and `search.py` runs them."""
