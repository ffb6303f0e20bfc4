"""The parts of a Hugging Face model, found by structure and not by name."""

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn


class UnsupportedModelError(ValueError):
    """The model's sentence state cannot be read and edited reliably."""


def is_peft(model: nn.Module) -> bool:
    return hasattr(model, "get_base_model")


def core_of(model: Any) -> Any:
    """The transformers model inside a `PeftModel`, or the model itself."""
    return model.get_base_model() if is_peft(model) else model


def backbone_of(model: Any) -> Any:
    """The model without its head."""
    core = core_of(model)
    return getattr(core, "base_model", core)


def is_language_model(model: Any) -> bool:
    return bool(getattr(core_of(model), "can_generate", bool)())


def entry_of(model: Any) -> Any:
    """The module that is handed the ids and the mask, inside any wrapper or soft prompt."""
    # Some language models call past their backbone, straight to the decoder in it.
    return core_of(model).get_decoder() if is_language_model(model) else backbone_of(model)


def text_config(model: Any) -> Any:
    config = core_of(model).config
    return getattr(config, "text_config", None) or config


def virtual_tokens(model: Any) -> int:
    """How many positions a soft prompt puts before the text."""
    soft_prompt = is_peft(model) and model.active_peft_config.is_prompt_learning
    return int(model.active_peft_config.num_virtual_tokens) if soft_prompt else 0


def input_device(model: Any) -> torch.device:
    device: torch.device = next(core_of(model).parameters()).device
    return torch.device("cpu") if device.type == "meta" else device  # offloaded weights


def find_blocks(model: Any) -> list[nn.Module]:
    """The outermost module list with the most parameters; in an encoder-decoder, the decoder's."""
    stack = backbone_of(model)
    if stack.config.is_encoder_decoder:
        stack = stack.get_decoder()
    lists = [module for module in stack.modules() if isinstance(module, nn.ModuleList)]
    return list(max(lists, key=lambda blocks: sum(p.numel() for p in blocks.parameters()), default=[]))


def hidden_of(output: Any) -> Tensor:
    """The states in a module's output: a tensor, a tuple or a `ModelOutput`."""
    if isinstance(output, Mapping):
        return next(iter(output.values()))
    return output if isinstance(output, Tensor) else output[0]


def with_hidden(output: Any, hidden: Tensor) -> Any:
    """`output` with its states replaced."""
    if isinstance(output, Mapping):
        changed: Any = copy.copy(output)
        changed[next(iter(output))] = hidden
        return changed
    return hidden if isinstance(output, Tensor) else (hidden, *output[1:])


@contextmanager
def evaluating(model: nn.Module) -> Iterator[None]:
    """Turn dropout off, and afterwards give every module the mode it had."""
    training = [module for module in model.modules() if module.training]
    try:
        for module in training:
            module.training = False
        yield
    finally:
        for module in training:
            module.training = True


@contextmanager
def borrowed(model: nn.Module) -> Iterator[None]:
    """Make the model ready for unpadded batches, and afterwards leave it as it was.

    A decoder classifier without a pad id refuses batches. An id that no token has lifts the refusal
    and leaves the head reading the last token, as it does for one text.
    """
    config = text_config(model)
    lend_pad = getattr(config, "pad_token_id", 0) is None and not is_language_model(model)
    try:
        if lend_pad:
            config.pad_token_id = -1
        with evaluating(model):
            yield
    finally:
        if lend_pad:
            config.pad_token_id = None


@contextmanager
def replaced_forward(module: nn.Module, forward: Callable[..., Any]) -> Iterator[None]:
    own = vars(module).get("forward")  # Accelerate sets one on dispatched modules
    vars(module)["forward"] = forward
    try:
        yield
    finally:
        if own is None:
            del vars(module)["forward"]
        else:
            vars(module)["forward"] = own


@contextmanager
def skipping(calls: Sequence[nn.Module], n_extras: int | None) -> Iterator[None]:
    """For one forward pass, make these block calls hand on their input.

    A block that is shared between layers is skipped as often as it is listed. `n_extras` is the number
    of values that a block returns after its states, or None if it returns a bare tensor.
    """

    def stand_in(block: nn.Module) -> Callable[..., Any]:
        real, left = block.forward, calls.count(block)

        def forward(*args: Any, **kwargs: Any) -> Any:
            nonlocal left
            left -= 1
            if left < 0:
                return real(*args, **kwargs)
            hidden = args[0] if args else next(v for v in kwargs.values() if isinstance(v, Tensor))
            return hidden if n_extras is None else (hidden, *[None] * n_extras)

        return forward

    with ExitStack() as stack:
        for block in set(calls):
            stack.enter_context(replaced_forward(block, stand_in(block)))
        yield
