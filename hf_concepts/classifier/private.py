"""Every private name of another library that we call. Each has a test in tests/test_layout.py."""

from collections.abc import Callable
from typing import Any

from torch import Tensor
from torch.utils._pytree import tree_map_only
from transformers.utils.hub import cached_file

# What PEFT's layers keep of being scaled, switched, disabled or merged, none of which changes a weight.
PEFT_SWITCHES = ("scaling", "_active_adapter", "_disable_adapters", "merged_adapters")


def map_tensors(change: Callable[[Tensor], Tensor], values: Any) -> Any:
    """`values`, a nest of tuples, dicts and `ModelOutput`s, with each tensor changed."""
    return tree_map_only(Tensor, change, values)


def optional_file(name: str, file: str, **hub: Any) -> str | None:
    """A file of a folder or a repo, or None. The public form raises the same error for a missing file and repo."""
    missing = {"_raise_exceptions_for_missing_entries": False, "_raise_exceptions_for_connection_errors": False}
    path: str | None = cached_file(name, file, **hub, **missing)
    return path


def open_writer(metric: Any) -> None:
    """Make an `evaluate` metric ready for Arrow tables, which its own `add_batch` would take apart."""
    metric._init_writer()
