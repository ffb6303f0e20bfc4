"""How good the concepts are."""
