"""Tuning a classifier, and refitting a copy of one."""
