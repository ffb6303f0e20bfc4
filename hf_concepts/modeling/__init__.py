"""What every concept method shares: the config, the model, its training loop and its files."""

import transformers  # noqa: F401  # first, for the reason given in the network package
