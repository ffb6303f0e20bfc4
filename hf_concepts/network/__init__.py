"""What is inside a torch model: blocks, hooks, batches, tails and the self-check."""

# Importing transformers registers the methods, which import this package's modules. It has to happen
# before any of them is half-way through its own import.
import transformers  # noqa: F401
