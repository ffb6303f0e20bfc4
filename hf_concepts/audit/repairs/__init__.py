"""Taking an influence out of a classifier."""
