"""Scores, names and explanations, for any method and any classifier."""
