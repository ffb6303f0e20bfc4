"""What many texts show of a classifier, and what to do about it."""
