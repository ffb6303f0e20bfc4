"""Words, spans, pairs and terms, and the one way to edit a text. Nothing here imports torch."""
