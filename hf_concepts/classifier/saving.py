"""A classifier's files, written to a folder or pushed to the Hub."""

import copy
import json
import os
import warnings
from pathlib import Path
from typing import Any

from ..files import hub
from ..files.atomic import staged_folder
from ..files.destinations import ADAPTER_CONFIG, CONFIG, Kind, check_folder
from ..network import anatomy
from . import loading
from .embeddings import HEAD_CONFIG, HEAD_WEIGHTS, SETFIT_HEAD, EncoderWithHead
from .libraries import tokenizer_digest

_TRANSFORMER = {"idx": 0, "name": "0", "path": "", "type": "sentence_transformers.base.modules.transformer.Transformer"}
README, WEIGHTS = "README.md", "model.safetensors"
# Files of an earlier model that would be loaded in place of a new one's, or beside them.
_STALE = (ADAPTER_CONFIG, WEIGHTS, f"{WEIGHTS}.index.json", "model-?????-of-?????.safetensors")
_STALE_HEADS = (HEAD_CONFIG, HEAD_WEIGHTS)
# And those that would change how it reads a text.
_STALE_READERS = (
    *("tokenizer.json", "special_tokens_map.json", "added_tokens.json", "processor_config.json"),
    *("chat_template.jinja", "chat_template.json", "additional_chat_templates/*.jinja", "generation_config.json"),
    *("modules.json", "sentence_bert_config.json", loading.CROSS_ENCODER_FILE),
)
# Other runtimes' weights, which we neither write nor delete.
_EXPORTS = ("onnx", "openvino", "*.onnx", "*.gguf", "pytorch_model*.bin", "tf_model*.h5", "flax_model*.msgpack")


def save(classifier: Any, folder: str | os.PathLike[str]) -> None:
    weights = f"adapter_{WEIGHTS}" if anatomy.is_peft(classifier.model) else WEIGHTS
    card = [] if classifier.card is None else [README]
    held = check_folder(folder, Kind.CLASSIFIER, [weights, loading.SETTINGS_FILE, *card])
    _check_place(classifier.model, loading.place(folder))
    with staged_folder(folder, _stale(classifier.model) if held else ()) as stage:
        write(classifier, stage)
    if held and (old := sorted(path.name for pattern in _EXPORTS for path in Path(folder).glob(pattern))):
        warnings.warn(
            f"{folder} still holds {', '.join(old[:5])} of the model that was there before. Whatever loads those gets "
            "that model: delete them, or export them again.",
            stacklevel=3,
        )


def push(classifier: Any, repo_id: str, **options: Any) -> Any:
    """`save`, to the Hub and with no local path. `options` are those of `hub.upload`."""

    def write_public(stage: Path, full_id: str) -> None:
        _check_place(classifier.model, full_id)
        write(classifier, stage, public=True)

    options |= {"kind": Kind.CLASSIFIER, "stale": _stale(classifier.model)}
    return hub.upload(repo_id, write_public, commit_message="Upload classifier", **options)


def write(classifier: Any, folder: Path, public: bool = False) -> None:
    """Fill an empty folder. With `public`, no file names a folder of this machine."""
    model = classifier.model
    if anatomy.is_packed(model) and not (anatomy.is_peft(model) or getattr(model, "is_quantized", False)):
        raise ValueError("transformers cannot save weights that were quantised after loading. Save them before that.")
    model.save_pretrained(folder)
    tokenizer = copy.copy(classifier.tokenizer)  # which saves only the settings that it was made with
    tokenizer.init_kwargs = tokenizer.init_kwargs | {"truncation_side": tokenizer.truncation_side}
    tokenizer.save_pretrained(folder)
    settings = _settings(classifier)
    if own := settings.get("cross_encoder"):
        _write_json(folder / loading.CROSS_ENCODER_FILE, own | {"model_type": "CrossEncoder"})
        _write_json(folder / "modules.json", [_TRANSFORMER])
        _write_json(folder / "sentence_bert_config.json", _as_cross_encoder(settings["max_length"]))
    if (config := folder / CONFIG).is_file() and not isinstance(model, EncoderWithHead):
        _write_json(config, json.loads(config.read_bytes()) | _as_config(classifier) | {loading.IN_CONFIG: settings})
    if anatomy.is_peft(model):
        # An adapter does not record it, and a decoder's head reads by it.
        settings["pad_token_id"] = getattr(anatomy.text_config(model), "pad_token_id", None)
        (folder / README).unlink(missing_ok=True)  # PEFT's empty form, which holds the base's path
        for adapter in folder.rglob(ADAPTER_CONFIG):
            _name_base(adapter, public)
    if classifier.card is not None:
        (folder / README).write_text(classifier.card, encoding="utf-8")
    _write_json(folder / loading.SETTINGS_FILE, settings)


def write_part(classifier: Any, folder: Path, public: bool) -> None:
    """See `Classifier.write_files`."""
    if isinstance(model := classifier.model, EncoderWithHead):
        model.save_head(folder, model.stored_base())
        _write_json(folder / loading.SETTINGS_FILE, _settings(classifier))
    else:
        write(classifier, folder, public)


def _settings(classifier: Any) -> dict[str, Any]:
    about = {"format_version": loading.FORMAT_VERSION, "tokenizer": tokenizer_digest(classifier.runner.tokenizer)}
    return dict(about | classifier.settings)


def _as_config(classifier: Any) -> dict[str, Any]:
    """A head's task and classes in the words of transformers, so that a pipeline says the same."""
    if classifier.runner.prompt is not None or classifier.runner.frame.kind:
        return {}
    task, names = classifier.task, classifier.classes
    problem = "regression" if task.is_score else None if task.has_one_output else f"{task}_classification"
    labels = {"id2label": dict(enumerate(names)), "label2id": {name: index for index, name in enumerate(names)}}
    return {"problem_type": problem} | ({} if task.has_one_output else labels)


def _as_cross_encoder(max_length: int) -> dict[str, Any]:
    return {"transformer_task": "sequence-classification", "processing_kwargs": {"text": {"max_length": max_length}}}


def _write_json(path: Path, values: Any) -> None:
    path.write_text(json.dumps(values, indent=2), encoding="utf-8")


def _stale(model: Any) -> tuple[str, ...]:
    if isinstance(model, EncoderWithHead):  # our head is looked for first, so SetFit may keep its own
        return (*_STALE, *_STALE_READERS)
    return (*_STALE_HEADS, *_STALE_READERS, *(() if anatomy.is_peft(model) else (*_STALE, SETFIT_HEAD)))


def _check_place(model: Any, place: str) -> None:
    if anatomy.is_peft(model) and place == loading.place(anatomy.core_of(model).name_or_path):
        raise FileExistsError(
            f"{place} holds this adapter's base model, which would no longer load by itself. Choose another place."
        )


def _name_base(config: Path, public: bool) -> None:
    """Name an adapter's base by its full path, or in public only if it is on the Hub."""
    values = json.loads(config.read_bytes())
    base = loading.place(values.get("base_model_name_or_path") or "") or None
    if public and not hub.is_hub_id(base):
        base = None
        warnings.warn(
            "The adapter's base model is not on the Hub, so the pushed adapter does not name it: whoever loads it "
            "must pass base_model=. To share a classifier that loads by itself, push the base and tune on its id.",
            stacklevel=2,
        )
    values["base_model_name_or_path"] = base
    if public and values.get("tokenizer_name_or_path"):  # how a soft prompt was started, which loading does not need
        values |= {"tokenizer_name_or_path": None, "prompt_tuning_init": "RANDOM"}
    config.write_text(json.dumps(values, indent=2, sort_keys=True), encoding="utf-8")
