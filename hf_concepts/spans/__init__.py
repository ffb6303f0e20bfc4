"""A text's spans and their states, from the pass that the classifier makes anyway."""
