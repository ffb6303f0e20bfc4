"""A checkpoint's two files, config.json and model.safetensors, and the checks that they belong together."""

import os
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
import xxhash
from safetensors import SafetensorError
from torch import Tensor
from transformers.utils.hub import cached_file, resolve_revision

from ...data.activations import Source
from ...files.atomic import whole
from ...files.hub import check_location

CONFIG, WEIGHTS = "config.json", "model.safetensors"
_WHERE = ("revision", "subfolder", "token", "cache_dir", "local_files_only", "force_download", "proxies")


def write(model: Any, folder: Path, source: Source | None) -> Any:
    """Write both files with `source` as the classifier, and return the config as written.

    What could not be loaded again is refused now, before it replaces anything.
    """
    tensors = {key: tensor.contiguous() for key, tensor in model.state_dict().items()}
    if faults := _not_finite(tensors):
        raise ValueError(f"The model holds values that are not finite ({', '.join(faults)}). Fit it again.")
    weights = safetensors.torch.save(tensors, metadata={"format": "pt"})
    written = {
        "source": source,
        "checksum": xxhash.xxh3_128_hexdigest(weights),
        "dtype": str(model.dtype).removeprefix("torch."),
        "architectures": [type(model).__name__],
    }
    config = type(model.config).from_dict(model.config.to_dict() | written)
    (folder / WEIGHTS).write_bytes(weights)
    config.save_pretrained(folder)
    return config


def take_location(name: str | os.PathLike[str], options: dict[str, Any]) -> dict[str, Any]:
    """Remove from `options` those that say where the files are, and return them pinned to one commit."""
    check_location(name)
    where = {key: value for key in _WHERE if (value := options.pop(key, None)) is not None}
    if subfolder := whole(name, where.get("subfolder", "")):
        where["subfolder"] = subfolder
    access = {key: where[key] for key in ("token", "cache_dir", "local_files_only") if key in where}
    return where | {"revision": resolve_revision(name, where.get("revision"), **access)}


def read_weights(model_class: Any, config: Any, name: str, where: dict[str, Any]) -> dict[str, Tensor]:
    """The tensors of a checkpoint, once they are known to be whole and to fit `config`."""

    def refusal(reason: object) -> OSError:
        return OSError(
            f"{WEIGHTS} in {name} is damaged or does not belong to its {CONFIG} ({reason}). Save or download it again."
        )

    weights = Path(cached_file(name, WEIGHTS, **where)).read_bytes()
    try:
        tensors = safetensors.torch.load(weights)
    except SafetensorError as error:
        raise refusal(error) from error
    with torch.device("meta"):  # so that a config which claims huge shapes allocates nothing
        expected = {key: tensor.shape for key, tensor in model_class(config).state_dict().items()}
    found = {key: tensor.shape for key, tensor in tensors.items()}
    if faults := sorted(key for key in expected | found if expected.get(key) != found.get(key)):
        raise refusal(f"missing, unknown or of another shape: {', '.join(faults)}")
    if faults := _not_finite(tensors):
        raise refusal(f"not finite: {', '.join(faults)}")
    if config.checksum not in (None, xxhash.xxh3_128_hexdigest(weights)):
        raise refusal("the checksum differs, so the files may come from two saves")
    return tensors


def _not_finite(tensors: dict[str, Tensor]) -> list[str]:
    return [key for key, tensor in tensors.items() if not tensor.isfinite().all()]
