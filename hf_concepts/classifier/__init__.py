"""`Classifier` and its kinds, and reading and rewriting texts with one."""

import transformers  # noqa: F401  # first, for the reason given in the network package
