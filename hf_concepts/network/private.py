"""Every private name of another library that we call. Each has a test in tests/test_layout.py."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch._dynamo.convert_frame import compile_lock
from torch.utils._pytree import tree_map_only

# What PEFT's layers keep of being scaled, switched, disabled or merged, none of which changes a weight.
PEFT_SWITCHES = ("scaling", "_active_adapter", "_disable_adapters", "merged_adapters")

# Where a module keeps its children, hooks and tensors, what `compile` made of it, and Accelerate's inner `forward`.
CHILDREN, COMPILED_CALL, DISPATCHED_FORWARD = "_modules", "_compiled_call_impl", "_old_forward"
HOOKS = ("_forward_pre_hooks_with_kwargs", "_forward_pre_hooks", "_forward_hooks")
TENSORS = ("_parameters", "_buffers")
REPLICATE = "_replicate_for_data_parallel"

# What a pipeline runs on a text, any of which a user's class may replace.
PIPELINE_STEPS = ("__call__", "run_single", "preprocess", "forward", "_forward", "postprocess")

# Held while any thread compiles. The compiler fails if a module changes under it.
COMPILING = compile_lock


def uncompiled(value: Any) -> Any:
    """The module or function that `torch.compile` wrapped, or `value` itself."""
    own = getattr(value, "__dict__", {})
    if "_orig_mod" in own.get(CHILDREN, ()):
        return uncompiled(value._orig_mod)
    # `functools.wraps` copies the mark to anyone's wrapper round the compiler's, but then names another as wrapped.
    inner = own.get("_torchdynamo_orig_callable")
    return inner if inner is not None and own.get("__wrapped__") is inner else value


def map_tensors(change: Callable[[Tensor], Tensor], values: Any) -> Any:
    """`values`, a nest of tuples, dicts and `ModelOutput`s, with each tensor changed."""
    return tree_map_only(Tensor, change, values)


def inner_tensors(weight: Tensor) -> list[str]:
    """The attributes in which a tensor class that wraps others keeps them; none for a plain tensor."""
    return list(weight.__tensor_flatten__()[0]) if hasattr(weight, "__tensor_flatten__") else []


def open_writer(metric: Any) -> None:
    """Make an `evaluate` metric ready for Arrow tables, which its own `add_batch` would take apart."""
    metric._init_writer()


def tokenizer_options(pipeline: Any) -> dict[str, Any]:
    """The options that a pipeline was built with, for its `preprocess`."""
    return dict(getattr(pipeline, "_preprocess_params", {}))


def score_options(pipeline: Any) -> dict[str, Any]:
    """Those for its `postprocess`."""
    return dict(getattr(pipeline, "_postprocess_params", {}))


def forget_adapters(model: Any) -> None:
    """Have a model whose adapters were merged save its weights, and not an adapter."""
    for name in ("peft_config", "_hf_peft_config_loaded", "_weight_conversions"):
        vars(model).pop(name, None)


def accelerate_states() -> list[dict[str, Any]]:
    """What every `Accelerator` of this process shares, and `TrainingArguments` clears."""
    from accelerate.state import AcceleratorState, GradientState, PartialState

    return [state._shared_state for state in (PartialState, AcceleratorState, GradientState)]


def offloaded_weight(module: Any, name: str) -> Tensor | None:
    """A parameter that Accelerate keeps elsewhere. The public way moves it into the module, under other threads."""
    hook = getattr(module, "_hf_hook", None)
    for part in getattr(hook, "hooks", [hook]):
        if part is not None and getattr(part, "offload", False):
            weight: Tensor = part.weights_map[name]
            return weight
    child, dot, rest = name.partition(".")
    return offloaded_weight(getattr(module, child), rest) if dot else None


def int8_product(weight: Tensor, scales: Tensor) -> Callable[[Tensor], Tensor]:
    """From uint8 inputs about 128 to their float32 product with int8 `weight`, whose rows have `scales`.

    The public way, `quantize_dynamic`, scales a whole batch at once, and is slower on AVX2.
    """
    try:
        packed = torch.ops.onednn.qlinear_prepack(weight, None)
    except (AttributeError, RuntimeError) as error:
        raise ValueError("This build of torch has no int8 kernels of oneDNN. Leave precision unset.") from error
    rest: tuple[Any, ...] = (
        packed,
        scales,
        torch.zeros(len(scales), dtype=torch.long),
        None,
        1.0,
        0,
        torch.float32,
        "none",
        [],
        "",
    )
    return lambda inputs: torch.ops.onednn.qlinear_pointwise(inputs, 1.0, 128, *rest)
