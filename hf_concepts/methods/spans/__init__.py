"""Methods that find concepts in the spans of a text."""
