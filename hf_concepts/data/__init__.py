"""Texts, labels, activations and their files."""
