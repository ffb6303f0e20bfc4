"""Why one text gets its label."""
