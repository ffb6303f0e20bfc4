"""The parts of a Hugging Face model, found by structure and not by name."""

import copy
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.hooks import RemovableHandle

from .private import inner_tensors, uncompiled
from .twins import twin_of, twinned


class UnsupportedModelError(ValueError):
    """The model's sentence state cannot be read and edited reliably."""


def is_peft(model: nn.Module) -> bool:
    return hasattr(model, "get_base_model")


def core_of(model: Any) -> Any:
    """The transformers model inside a `PeftModel` or `torch.compile`'s wrapper, or the model itself."""
    return uncompiled(model.get_base_model() if is_peft(model) else model)


def backbone_of(model: Any) -> Any:
    """The model without its head."""
    core = core_of(model)
    return uncompiled(getattr(core, "base_model", core))


def is_language_model(model: Any) -> bool:
    return bool(getattr(core_of(model), "can_generate", bool)())


def entry_of(model: Any) -> Any:
    """The module that is handed the ids and the mask, inside any wrapper or soft prompt."""
    # Some language models call past their backbone, straight to the decoder in it.
    return uncompiled(core_of(model).get_decoder()) if is_language_model(model) else backbone_of(model)


def text_config(model: Any) -> Any:
    config = core_of(model).config
    return getattr(config, "text_config", None) or config


def virtual_tokens(model: Any) -> int:
    """How many positions a soft prompt puts before the text."""
    soft_prompt = is_peft(model) and model.active_peft_config.is_prompt_learning
    return int(model.active_peft_config.num_virtual_tokens) if soft_prompt else 0


def packed_linear(dynamic: bool = False) -> Any:
    """The int8 layer of `torch.ao`, for `isinstance`. Torch is removing it, so it is never imported here."""
    return getattr(sys.modules.get("torch.ao.nn.quantized" + ".dynamic" * dynamic), "Linear", ())


def scales_by_batch(model: nn.Module) -> bool:
    """Whether it has dynamic int8 layers, which round by the range of all that they are given at once."""
    packed = packed_linear(dynamic=True)
    return any(isinstance(module, packed) for module in model.modules())


def rounds_inputs(model: nn.Module) -> bool:
    """Whether some layer quantises what it is given, as torchao's may, which leaves no gradient through it."""
    return scales_by_batch(model) or any(getattr(weight, "act_quant_kwargs", None) for weight in model.parameters())


def is_packed(model: nn.Module) -> bool:
    """Whether some weights are in the layers or the tensor classes of a quantiser of torch's."""
    return scales_by_batch(model) or any(map(inner_tensors, model.parameters()))


def input_device(model: Any) -> torch.device:
    device: torch.device = next(core_of(model).parameters()).device
    return torch.device("cpu") if device.type == "meta" else device  # offloaded weights


def find_blocks(model: Any) -> list[nn.Module]:
    """The outermost module list with the most parameters; in an encoder-decoder, the decoder's."""
    stack = backbone_of(model)
    if stack.config.is_encoder_decoder:
        stack = stack.get_decoder()
    lists = [module for module in stack.modules() if isinstance(module, nn.ModuleList)]
    largest: Any = max(lists, key=lambda blocks: sum(p.numel() for p in blocks.parameters()), default=[])
    return [uncompiled(block) for block in largest]


def hidden_of(output: Any) -> Tensor:
    """The states in a module's output: a tensor, a tuple or a `ModelOutput`."""
    if isinstance(output, Mapping):
        return next(iter(output.values()))
    return output if isinstance(output, Tensor) else output[0]


def given_hidden(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Tensor:
    """The states among a block's arguments."""
    return args[0] if args else next(value for value in kwargs.values() if isinstance(value, Tensor))


def with_hidden(output: Any, hidden: Tensor) -> Any:
    """`output` with its states replaced."""
    if isinstance(output, Mapping):
        changed: Any = copy.copy(output)
        changed[next(iter(output))] = hidden
        return changed
    return hidden if isinstance(output, Tensor) else (hidden, *output[1:])


@contextmanager
def borrowed(model: nn.Module) -> Iterator[Any]:
    """The model's twin, in eval mode and ready for batches. Our passes within the block share it.

    A decoder classifier without a pad id refuses batches. An id that no token has lifts the refusal
    and leaves the head reading the last token, as it does for one text.
    """
    with twinned(model) as twins:
        if any(twin.training for twin in twins.values()):
            raise UnsupportedModelError(
                "The model is in training mode, and has a scripted part or a replaced `forward` whose dropout "
                "cannot be turned off for one thread alone. Call model.eval() first."
            )
        if twins and getattr(text_config(model), "pad_token_id", 0) is None and not is_language_model(model):
            _lend_pad_id(core_of(model).config, twins)
        packed = packed_linear(dynamic=True)
        for module, twin in twins.items():
            if isinstance(module, packed):
                vars(twin)["forward"] = partial(_row_by_row, module.forward)
        yield twin_of(model)


def _row_by_row(forward: Callable[[Tensor], Tensor], states: Tensor) -> Tensor:
    """So that a text is rounded as it is alone."""
    return torch.cat([forward(row) for row in states.split(1)])


def _lend_pad_id(config: Any, twins: Mapping[nn.Module, nn.Module]) -> None:
    lent = text = copy.copy(config)
    if getattr(config, "text_config", None):
        lent.text_config = text = copy.copy(config.text_config)
    text.pad_token_id = -1
    for module, twin in twins.items():
        if twin is not module and vars(twin).get("config") is config:
            vars(twin)["config"] = lent


@contextmanager
def replaced_forward(module: nn.Module, forward: Callable[..., Any], name: str = "forward") -> Iterator[None]:
    """A short cut for a module's twin, within `borrowed`. A module that has no twin runs in full."""
    twin = twin_of(module)
    state = {} if twin is module else vars(twin)
    own = state.get(name)  # Accelerate sets one on dispatched modules
    state[name] = forward
    try:
        yield
    finally:
        if own is None:
            del state[name]
        else:
            state[name] = own


def hooked(module: nn.Module, hook: Callable[..., Any], before: bool = False) -> RemovableHandle:
    """A forward hook for our passes in this thread, within `borrowed`. One `before` also gets the keywords."""
    thread, twin = threading.get_ident(), twin_of(module)

    def ours(*args: Any) -> Any:  # a module that has no twin is run by other threads too
        return hook(*args) if threading.get_ident() == thread else None

    # First in line, so that the hooks behind `output_hidden_states` see an edit.
    handle: RemovableHandle = (
        twin.register_forward_pre_hook(ours, with_kwargs=True)
        if before
        else twin.register_forward_hook(ours, prepend=True)
    )
    return handle


@contextmanager
def skipping(calls: Sequence[nn.Module], n_extras: int | None) -> Iterator[None]:
    """For one forward pass within `borrowed`, make these block calls hand on their input.

    A block that is shared between layers is skipped as often as it is listed. `n_extras` is the number
    of values that a block returns after its states, or None if it returns a bare tensor.
    """

    def stand_in(block: nn.Module) -> Callable[..., Any]:
        real, left = twin_of(block).forward, calls.count(block)

        def forward(*args: Any, **kwargs: Any) -> Any:
            nonlocal left
            left -= 1
            if left < 0:
                return real(*args, **kwargs)
            hidden = given_hidden(args, kwargs)
            return hidden if n_extras is None else (hidden, *[None] * n_extras)

        return forward

    with ExitStack() as stack:
        for block in set(calls):
            stack.enter_context(replaced_forward(block, stand_in(block)))
        yield
