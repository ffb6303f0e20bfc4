"""Modules that are no transformers model, presented as one."""

import inspect
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

import torch
import transformers
from torch import Tensor, nn

from .private import uncompiled

_BATCH_NAMES = ("batch", "inputs", "features", "encoding", "encoded")


class Wrapped(nn.Module):
    """Someone's own module round a transformers backbone, whose `forward` takes tokens and returns logits."""

    name_or_path = ""  # nothing can load it again but its owner's code
    base_model_prefix = ""
    default_layer: str | None = None

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module, self.training = module, False
        if _inner(module) is None:
            raise TypeError(
                f"Expected a transformers model, or a module that holds one, got {type(module).__name__}. Pass any "
                "other classifier as hc.Classifier.from_function(predict, classes)."
            )

    @property
    def inner(self) -> Any:
        return _inner(self.module)

    @property
    def config(self) -> Any:
        return self.inner.config

    @property
    def base_model(self) -> Any:
        return self.inner.base_model

    @property
    def dtype(self) -> Any:
        return self.inner.dtype

    def get_input_embeddings(self) -> Any:
        return self.inner.get_input_embeddings()

    def forward(self, **inputs: Any) -> Any:
        inputs.pop("use_cache", None)
        return call(self.module, inputs)

    def stored_base(self) -> str | None:
        """Where all but a small part of it can be loaded from, if a checkpoint can hold that part."""
        return None

    def design(self) -> list[Any]:
        """What decides the outputs besides the parameters, for the cache's key."""
        kinds = dict.fromkeys(type(module) for module in self.modules())
        own = (kind.forward for kind in kinds if not kind.__module__.startswith(("torch.", "transformers.")))
        code = [inspect.unwrap(forward).__code__ for forward in own]
        plain = bool | int | float | str
        settings = {name: value for name, value in vars(self.module).items() if isinstance(value, plain)}
        return [
            repr(self),
            settings | {"training": None},
            [(c.co_code.hex(), c.co_names, [v for v in c.co_consts if isinstance(v, plain)]) for c in code],
            [buffer.cpu().double().sum().item() for buffer in self.buffers()],
        ]

    def save_pretrained(self, folder: Any) -> None:
        raise ValueError(
            f"Only your own code can rebuild {type(self.module).__name__}, so save it as you do now. An explainer "
            "of it saves as usual, and loads by hc.Explainer.from_pretrained(folder, classifier=...)."
        )


def _inner(module: nn.Module) -> Any:
    return next((part for part in module.modules() if isinstance(part, transformers.PreTrainedModel)), None)


def as_network(model: Any) -> Any:
    """`model` without `DataParallel`, and wrapped unless it is a transformers model or a `PeftModel`."""
    if not isinstance(model, nn.Module):
        raise TypeError(f"Expected a transformers model or a PeftModel, got {type(model).__name__}.")
    plain = uncompiled(model)
    if isinstance(plain, nn.DataParallel | nn.parallel.DistributedDataParallel):
        return as_network(plain.module)
    known = isinstance(plain, transformers.PreTrainedModel | Wrapped) or hasattr(plain, "get_base_model")
    return model if known else Wrapped(plain)


def call(module: nn.Module, inputs: dict[str, Any]) -> Any:
    """`module` on the inputs that it takes, under its own names for them."""
    parameters = _parameters(type(module).forward)
    if parameters is None:
        return module(**inputs)
    (first, _), *others = parameters
    if first in _BATCH_NAMES:
        return module(inputs)
    given = {}
    for name, required in others:
        source = "attention_mask" if name in ("mask", "masks", "attn_mask", "att_mask", "input_mask") else name
        source = "token_type_ids" if name in ("segment_ids", "type_ids") else source
        if source in inputs:
            given[name] = inputs[source]
        elif required and source == "token_type_ids":
            given[name] = torch.zeros_like(inputs["input_ids"])
        elif required:
            raise TypeError(
                f"{type(module).__name__}.forward needs {name!r}, which a tokenizer does not give. Give it a default, "
                "or wrap the module in one that takes input_ids and attention_mask."
            )
    return module(inputs["input_ids"], **given)


@lru_cache(maxsize=256)
def _parameters(forward: Callable[..., Any]) -> list[tuple[str, bool]] | None:
    """Each parameter's name and whether it is required; None if `forward` takes the usual keywords and any others."""
    listed = list(inspect.signature(forward).parameters.values())[1:]
    named = [(p.name, p.default is p.empty) for p in listed if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)]
    is_open = any(p.kind is p.VAR_KEYWORD for p in listed)
    needed = [name for name, required in named if required]
    usual = not named or ("input_ids" in dict(named) and set(needed) <= {"input_ids", "attention_mask"})
    return None if is_open and usual else named


def logits_of(output: Any) -> Any:
    """The logits in a model's output, with a column for a single score; None if it names others and no logits."""
    if isinstance(output, Mapping):
        output = output.get("logits")
    elif isinstance(output, tuple | list):  # a loss may come first, or None in its place
        output = next((part for part in output if isinstance(part, Tensor) and part.ndim), None)
    elif not isinstance(output, Tensor):
        output = getattr(output, "logits", None)
    return output.reshape(-1, 1) if isinstance(output, Tensor) and output.ndim < 2 else output
