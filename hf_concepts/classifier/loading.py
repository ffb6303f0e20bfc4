"""Loading a model, or an adapter with its base, from a folder or the Hub."""

import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import torch
import transformers
from huggingface_hub import try_to_load_from_cache
from transformers.utils.hub import resolve_revision

from ..files.atomic import whole
from ..files.hub import check_location, optional_file
from ..network.processes import default_device

SETTINGS_FILE = "classifier.json"
FORMAT_VERSION = 1
SETTINGS = (
    *("classes", "task", "threshold", "template", "label_tokens", "special_tokens"),
    *("max_length", "truncation", "cross_encoder"),
)
CROSS_ENCODER_FILE, IN_CONFIG = "config_sentence_transformers.json", "hf_concepts"


class StoredClasses(list[str]):
    """Class names from a file. What was fitted under them stays valid even if the model's config has another order."""


def stored_settings(stored: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments of `Classifier` among a classifier's saved settings or a checkpoint's source."""
    settings = {key: stored[key] for key in SETTINGS if key in stored}
    if isinstance(settings.get("classes"), list):
        settings["classes"] = StoredClasses(settings["classes"])
    return settings


def place(name: str | os.PathLike[str]) -> str:
    """A Hub id as it is, and a folder by its full path, so that it is found from anywhere."""
    return str(Path(name).resolve()) if name and os.path.isdir(name) else str(name)


def pinned(name: str, revision: str | None, hub: dict[str, Any]) -> str | None:
    """The commit that a Hub id points to now."""
    check_location(name)
    where = {key: value for key, value in hub.items() if key != "subfolder"} | {"revision": revision}
    return getattr(resolve_revision(name, **where), "resolved", revision)


def read_json(name: str, file: str, hub: dict[str, Any]) -> Any:
    path = optional_file(name, file, **hub)
    return None if path is None else json.loads(Path(path).read_bytes())


def fetch(name: str, files: Iterable[str], hub: dict[str, Any]) -> None:
    """Ask for a repo's files before a library does that would take a refusal for their absence, and use defaults."""
    for file in files:
        optional_file(name, file, **hub)


def saved_settings(name: str, hub: dict[str, Any]) -> dict[str, Any]:
    """What `Classifier.save_pretrained` wrote beside the weights, or its copy if only transformers filled the cache."""
    settings, path = read_json(name, SETTINGS_FILE, hub), Path(hub["subfolder"], SETTINGS_FILE).as_posix()
    if not (settings or os.path.isdir(name) or try_to_load_from_cache(name, path, hub["cache_dir"], hub["revision"])):
        settings = (read_json(name, "config.json", hub) or {}).get(IN_CONFIG)
    if (settings := settings or {}).get("format_version", FORMAT_VERSION) > FORMAT_VERSION:
        raise ValueError(f"{name} was saved by a newer hf_concepts. Upgrade hf_concepts to load it.")
    return {key: value for key, value in settings.items() if value is not None}


def placement(device: Any = None, dtype: Any = None, device_map: Any = None) -> dict[str, Any]:
    """Arguments for `from_pretrained`: the stored precision on a GPU, and float32 elsewhere."""
    if device is not None and device_map is not None:
        raise ValueError("Pass either device or device_map, not both.")
    try:
        chosen = default_device() if device is None else torch.device(device)
        torch.empty(0, device=chosen)
    except (AssertionError, RuntimeError) as error:
        raise ValueError(f"The device {device!r} is not available ({error}). Leave it unset.") from error
    if dtype is None:
        dtype = "auto" if chosen.type == "cuda" else torch.float32
    elif isinstance(dtype, str) and dtype not in ("auto", "float32", "float16", "bfloat16"):
        raise ValueError(f"Unknown dtype {dtype!r}. Choose float32, float16, bfloat16 or auto.")
    return {"dtype": dtype, "device_map": chosen if device_map is None else device_map}


def is_causal_checkpoint(config: Any) -> bool:
    return any(name.endswith(("ForCausalLM", "LMHeadModel")) for name in config.architectures or [])


def load(
    name: str, hub: dict[str, Any], options: dict[str, Any], n_classes: int | None, base: Any = None
) -> tuple[Any, Any]:
    """A model and its tokenizer. `hub` says where the files are, and `options` go to the model."""
    remote = {"trust_remote_code": options.pop("trust_remote_code", False)}
    adapter = read_json(name, "adapter_config.json", hub)
    if adapter is None and base is not None:
        raise ValueError(f"{name} is a whole model, not an adapter. Leave base_model out.")
    if adapter is None:
        config = transformers.AutoConfig.from_pretrained(name, **hub, **remote)
        model, missing = load_model(name, is_causal_checkpoint(config), hub | remote | options)
    else:
        if base is not None:
            adapter |= {"base_model_name_or_path": place(base), "revision": None}
        if not adapter.get("base_model_name_or_path"):
            raise ValueError(
                f"The adapter {name} does not name its base model. Load it with "
                "hc.Classifier.from_pretrained(name, base_model=folder_or_id)."
            )
        model, missing = _load_adapter(name, adapter, hub, remote | options, n_classes)
    if missing:
        raise ValueError(
            f"{name} has no trained weights for {', '.join(sorted(missing)[:4])}, so its predictions would be "
            "random. Use a fine-tuned classifier, or train one with hc.tune."
        )
    if adapter is not None and read_json(name, "tokenizer_config.json", hub) is None:
        name, hub = adapter["base_model_name_or_path"], _base_hub(adapter, hub)
    fetch(name, ["tokenizer_config.json"], hub)
    return model.eval(), transformers.AutoTokenizer.from_pretrained(name, **hub, **remote)


def load_model(name: str, causal: bool, options: dict[str, Any]) -> tuple[Any, set[str]]:
    """A language model or a classifier, and the weights that its checkpoint lacked."""
    auto = transformers.AutoModelForCausalLM if causal else transformers.AutoModelForSequenceClassification
    with torch.random.fork_rng(devices=[]):  # a missing head is drawn at random
        model, report = auto.from_pretrained(name, output_loading_info=True, **options)
    return model, set(report["missing_keys"])


def _base_hub(adapter: dict[str, Any], hub: dict[str, Any]) -> dict[str, Any]:
    return hub | {"revision": adapter.get("revision"), "subfolder": whole(adapter["base_model_name_or_path"])}


def _load_adapter(
    name: str, adapter: dict[str, Any], hub: dict[str, Any], options: dict[str, Any], n_classes: int | None
) -> tuple[Any, set[str]]:
    import peft

    # PEFT asks the Hub what a repo holds even when told to stay offline, so it is handed a folder.
    files = (optional_file(name, f"adapter_model.{suffix}", **hub) for suffix in ("safetensors", "bin"))
    if (file := next(filter(None, files), None)) is None:
        raise OSError(
            f"{name} has no adapter_model.safetensors, or it is not in the cache and the Hub is out of reach."
        )
    folder = str(Path(file).parent)
    saved = {key.removeprefix("base_model.model.").removeprefix("base_model."): tensor.shape
             for key, tensor in peft.load_peft_weights(folder, device="cpu").items()}  # fmt: skip
    base, causal = adapter["base_model_name_or_path"], adapter.get("task_type") == "CAUSAL_LM"
    if not causal:
        own = read_json(name, SETTINGS_FILE, hub) or read_json(name, "config.json", hub) or {}
        options |= {key: own[key] for key in ("id2label", "problem_type", "pad_token_id") if key in own}
        heads = [s[0] for key, s in saved.items() if key.startswith(("classifi", "score")) and "lora_" not in key]
        if "id2label" not in options and (width := min(heads, default=n_classes)):
            options |= {"num_labels": width, "ignore_mismatched_sizes": bool(heads)}
    model, missing = load_model(base, causal, _base_hub(adapter, hub) | options)
    table = next(path for path, module in model.named_modules() if module is model.get_input_embeddings())
    sizes = [shape[0] for key, shape in saved.items() if key.startswith(f"{table}.") and key.endswith(".weight")]
    with torch.random.fork_rng(devices=[]):
        if sizes and max(sizes) != model.get_input_embeddings().num_embeddings:  # tokens were added before tuning
            model.resize_token_embeddings(max(sizes), mean_resizing=False)
        return peft.PeftModel.from_pretrained(model, folder), missing - set(saved)
