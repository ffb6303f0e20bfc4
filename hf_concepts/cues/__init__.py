"""What a cue is, and the one way to measure one."""
