"""Telling one classifier from another."""

import json
from collections.abc import Iterator
from typing import Any

import torch
import xxhash
from torch import Tensor

from . import anatomy, private

_SAMPLE = 256


def fingerprint(model: Any) -> list[str]:
    """Hashes of a sample of every weight, rounded to float16 and to bfloat16.

    The same weights share at least one of the two at any precision they are loaded in.
    """
    samples = [w.flatten()[:: max(1, w.numel() // _SAMPLE) | 1].to("cpu", torch.float32) for w in _weights(model)]
    return [_hash([sample.to(dtype) for sample in samples]) for dtype in (torch.float16, torch.bfloat16)]


def same_weights(first: list[str], second: list[str]) -> bool:
    return not set(first).isdisjoint(second)


def exact_identity(model: Any, tokenizer: Any) -> dict[str, Any]:
    """Everything in a model and its tokenizer that decides the states, for the cache's key."""
    if any(weight.is_meta for weight in model.parameters()):
        raise ValueError("Weights that are offloaded cannot be hashed to key a cache. Run without cache_dir.")
    core = anatomy.core_of(model)
    adapters = {name: config.to_dict() for name, config in getattr(model, "peft_config", {}).items()}
    rules = tokenizer.get_vocab()
    if tokenizer.is_fast:
        rules = json.loads(tokenizer.backend_tokenizer.to_str()) | {"truncation": None, "padding": None}
    return {
        "weights": _hash(_weights(model), ordered=True),
        "dtype": str(core.dtype),
        "config": {key: value for key, value in core.config.to_dict().items() if key != "_name_or_path"},
        "adapters": json.loads(json.dumps(adapters, default=lambda v: sorted(v) if isinstance(v, set) else str(v))),
        "switches": [
            vars(module)[name] for module in model.modules() for name in private.PEFT_SWITCHES if name in vars(module)
        ],
        "tokenizer": [rules, tokenizer.truncation_side, tokenizer.model_input_names],
    }


def _weights(model: Any) -> Iterator[Tensor]:
    for name, weight in anatomy.core_of(model).named_parameters():
        # PEFT keeps the head that it replaced, which is random on every load.
        if ".original_module." not in name and not weight.is_meta:
            yield weight.detach()
    if anatomy.virtual_tokens(model):
        with torch.no_grad(), anatomy.evaluating(model):
            prompt = model.get_prompt_embedding_to_save(model.active_adapter)
        yield prompt


def _hash(tensors: Any, ordered: bool = False) -> str:
    digests = [xxhash.xxh3_64_digest(t.cpu().contiguous().flatten().view(torch.uint8).numpy()) for t in tensors]
    return xxhash.xxh3_128_hexdigest(b"".join(digests if ordered else sorted(digests)))
