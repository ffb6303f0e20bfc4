"""Telling one classifier from another."""

import base64
import json
import os
import pickle
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import huggingface_hub
import numpy as np
import safetensors.torch
import torch
import xxhash
from torch import Tensor, nn

from ..files.hub import is_hub_id
from ..network import anatomy, private

_SAMPLE, _SKETCHED = 256, 8  # values of each weight
_HALVES = (torch.float16, torch.bfloat16)
_FLOATS = (*_HALVES, torch.float32, torch.float64)
_SKETCH = "sketch:"
_ENTRY = np.dtype([("name", "<u4"), ("values", "<f2", _SKETCHED)])


def fingerprint(model: Any) -> list[str]:
    """Hashes of a sample of every weight, rounded to float16 and to bfloat16, and then a sketch.

    The hashes notice the slightest training. The sketch keeps a few values of each weight that is not
    quantised, to know the same weights in another form, whose hashes may differ.
    """
    samples, sketched, form, in_memory = [], {}, set(), []
    for name, weight, offloaded in _weights(model):
        samples.append(_sample(weight))
        if offloaded:
            form.add("offloaded")
        else:
            in_memory.append(samples[-1])
        form.add(str(weight.dtype).removeprefix("torch.") if _is_plain(weight) else "quantised")
        if _is_plain(weight) and weight.numel():
            sketched[name] = samples[-1]
    for name, module in anatomy.core_of(model).named_modules():
        if isinstance(module, anatomy.packed_linear()):  # it holds no parameters
            form.add("quantised")
            if (bias := module.bias()) is not None:
                sketched[f"{name}.bias"] = _sample(bias.detach())
    if anatomy.is_peft(model):
        form.add("adapter")
    # Fingerprints without a sketch left offloaded weights out.
    return [*_hashes(samples), _sketch(form, sketched), *(_hashes(in_memory) if "offloaded" in form else ())]


def same_weights(first: list[str], second: list[str]) -> bool:
    """Whether two fingerprints are of the same weights, at any precision, offloaded or quantised."""
    try:
        (form, values), (other_form, others) = _read_sketch(first), _read_sketch(second)
    except ValueError:
        return not set(first).isdisjoint(second)
    hashed_alike = not set(first[:2]).isdisjoint(second[:2])
    if hashed_alike and "quantised" not in form:  # the hashes may miss quantised layers
        return True
    if (form == other_form and not hashed_alike) or "adapter" in form ^ other_form:
        return False
    if values.keys() != others.keys() and not (form | other_form) & {"quantised", "offloaded"}:
        return False
    shared = values.keys() & others.keys()
    # bfloat16 keeps 8 bits, and float16 nothing below 6e-8.
    return bool(shared) and all(np.allclose(values[key], others[key], rtol=2**-7, atol=2e-7) for key in shared)


def is_stored_at(model: Any, name: str) -> bool:
    """Whether loading the folder or Hub id `name` would give this model's weights, as far as local files tell.

    transformers keeps the name that a model was loaded by through any training.
    """
    if os.path.isdir(name):
        folder = Path(name)
    elif not is_hub_id(name):
        return False
    elif isinstance(config := huggingface_hub.try_to_load_from_cache(name, "config.json"), str):
        folder = Path(config).parent
    else:
        return True
    try:
        stored = dict(_stored_samples(folder))
    except (OSError, RuntimeError, safetensors.SafetensorError, pickle.UnpicklingError):
        return False
    prefix = f"{anatomy.core_of(model).base_model_prefix}."
    names = {key.removeprefix(prefix) for key in stored}
    # Loading may rename, split or fuse the backbone's weights, so only those that kept a name must be found.
    ours = [
        _sample(weight)
        for key, weight, _ in _weights(model)
        if _is_plain(weight) and (key.removeprefix(prefix) in names or not key.startswith(prefix))
    ]
    return any({*_digests(ours, dtype)} <= {*_digests(stored.values(), dtype)} for dtype in _HALVES)


def exact_identity(model: Any, tokenizer: Any) -> dict[str, Any]:
    """Everything in a model and its tokenizer that decides the states, for the cache's key."""
    if any(weight.is_meta for weight in model.parameters()):
        raise ValueError("Weights that are offloaded cannot be hashed to key a cache. Run without cache_dir.")
    core = anatomy.core_of(model)
    adapters = {name: config.to_dict() for name, config in getattr(model, "peft_config", {}).items()}
    packed = [m.weight().dequantize() for m in model.modules() if isinstance(m, anatomy.packed_linear())]
    rules = tokenizer.get_vocab()
    if tokenizer.is_fast:
        rules = json.loads(tokenizer.backend_tokenizer.to_str()) | {"truncation": None, "padding": None}
    return {
        "weights": xxhash.xxh3_128_hexdigest(b"".join(_digests([*(w for _, w, _ in _weights(model)), *packed]))),
        "dtype": str(core.dtype),
        "config": {key: value for key, value in core.config.to_dict().items() if key != "_name_or_path"},
        "adapters": json.loads(json.dumps(adapters, default=lambda v: sorted(v) if isinstance(v, set) else str(v))),
        "switches": [
            vars(module)[name] for module in model.modules() for name in private.PEFT_SWITCHES if name in vars(module)
        ],
        "tokenizer": [rules, tokenizer.truncation_side, tokenizer.model_input_names],
    }


def _weights(model: Any) -> Iterator[tuple[str, Tensor, bool]]:
    """Each weight's name, its values, and whether it is offloaded."""
    core = anatomy.core_of(model)
    for name, parameter in core.named_parameters():
        if ".original_module." in name:  # PEFT keeps the head that it replaced, which is random on every load
            continue
        weight = private.offloaded_weight(core, name) if parameter.is_meta else parameter
        if weight is not None and not weight.is_meta:
            yield name.replace("_orig_mod.", ""), weight, parameter.is_meta
    if anatomy.virtual_tokens(model):
        with torch.no_grad(), anatomy.borrowed(model) as twin:
            prompt = twin.get_prompt_embedding_to_save(model.active_adapter)
        yield "prompt", prompt, False


def _stored_samples(folder: Path) -> Iterator[tuple[str, Tensor]]:
    """The files are memory-mapped, so little but the samples is read."""
    for file in list(folder.glob("model*.safetensors")) or folder.glob("pytorch_model*.bin"):
        if file.suffix == ".safetensors":
            tensors = safetensors.torch.load_file(file)
        else:
            tensors = torch.load(file, "cpu", weights_only=True, mmap=zipfile.is_zipfile(file))
        yield from ((key, _sample(tensor)) for key, tensor in tensors.items())


def _is_plain(weight: Tensor) -> bool:
    """Quantisers keep their weights as integers, or in a tensor class of their own."""
    return type(weight) in (Tensor, nn.Parameter) and weight.dtype in _FLOATS


def _held(weight: Tensor) -> list[Tensor]:
    """The plain tensors inside one of a quantiser's own class, as torchao's; else the weight itself."""
    names = private.inner_tensors(weight)
    return [inner for name in names for inner in _held(getattr(weight, name))] if names else [weight]


def _sample(weight: Tensor) -> Tensor:
    weight = _held(weight)[0]
    return weight.detach().flatten()[:: max(1, weight.numel() // _SAMPLE) | 1].to("cpu", torch.float32, copy=True)


def _digests(tensors: Iterable[Tensor], dtype: torch.dtype | None = None) -> list[bytes]:
    flat = (part.detach().to("cpu", dtype).contiguous().flatten() for tensor in tensors for part in _held(tensor))
    return [xxhash.xxh3_64_digest(tensor.view(torch.uint8).numpy().data) for tensor in flat]


def _hashes(samples: list[Tensor]) -> list[str]:
    return [xxhash.xxh3_128_hexdigest(b"".join(sorted(_digests(samples, dtype)))) for dtype in _HALVES]


def _sketch(form: set[str], samples: dict[str, Tensor]) -> str:
    entries = np.zeros(len(samples), _ENTRY)
    for row, (name, sample) in enumerate(sorted(samples.items())):
        spread = sample[torch.linspace(0, len(sample) - 1, _SKETCHED).long()]
        entries[row] = xxhash.xxh32_intdigest(name.encode()), spread.half().numpy()
    return f"{_SKETCH}{'+'.join(sorted(form))}:{base64.b64encode(entries.tobytes()).decode()}"


def _read_sketch(parts: list[str]) -> tuple[set[str], dict[int, Any]]:
    """The form, and the values by name. A fingerprint without a sketch is a `ValueError`."""
    [sketch] = [part for part in parts if part.startswith(_SKETCH)]
    _, form, encoded = sketch.split(":")
    entries = np.frombuffer(base64.b64decode(encoded), _ENTRY)
    return set(form.split("+")), dict(zip(entries["name"].tolist(), entries["values"].astype(float), strict=True))
