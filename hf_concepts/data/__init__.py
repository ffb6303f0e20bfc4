"""Activations, tasks and labels, and the intervals and tests that count them."""
