"""Proposing, judging and ranking cues; mistakes, suspect labels and drift."""
