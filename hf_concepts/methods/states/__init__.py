"""Methods that find concepts in the sentence state."""
