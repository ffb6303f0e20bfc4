"""A classifier's files, written to a folder or pushed to the Hub."""

import copy
import json
import os
import shutil
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from ..files import hub, readme
from ..files.atomic import staged_folder
from ..files.destinations import ADAPTER_CONFIG, CONFIG, Kind, check_folder, read_file
from ..files.readme import README
from ..network import anatomy
from . import loading
from .embeddings import HEAD_CONFIG, HEAD_WEIGHTS, SETFIT_HEAD, EncoderWithHead
from .identity import is_stored_at
from .libraries import tokenizer_digest

_TRANSFORMER = {"idx": 0, "name": "0", "path": "", "type": "sentence_transformers.base.modules.transformer.Transformer"}
WEIGHTS = "model.safetensors"
# Files of an earlier model that would be loaded in place of a new one's, or beside them.
_STALE = (
    *(CONFIG, WEIGHTS, f"{WEIGHTS}.index.json", "model-?????-of-?????.safetensors"),
    *(ADAPTER_CONFIG, f"adapter_{WEIGHTS}", "adapter_model.bin", HEAD_CONFIG, HEAD_WEIGHTS, SETFIT_HEAD),
    # These would change how it reads a text.
    *("tokenizer.json", "special_tokens_map.json", "added_tokens.json", "processor_config.json"),
    *("chat_template.jinja", "chat_template.json", "additional_chat_templates/*.jinja", "generation_config.json"),
    *("modules.json", "sentence_bert_config.json", loading.CROSS_ENCODER_FILE),
)
# Its weights in other formats and precisions, which other runtimes would go on serving.
_EXPORTS = (
    *("pytorch_model*.bin*", "tf_model*.h5*", "flax_model*.msgpack*", "rust_model.ot", "model.pt", "model.pth"),
    *("model.*.safetensors", "*.gguf", "*.tflite", "*.ort", "*.onnx", "*.onnx[._]data*", "openvino_model*"),
    *("onnx/**/*.onnx*", "onnx/**/*.ort", "openvino/**/*.xml", "openvino/**/*.bin", "coreml/**/*", "*.mlpackage/**/*"),
)


def save(classifier: Any, folder: str | os.PathLike[str]) -> None:
    model = classifier.model
    weights = f"adapter_{WEIGHTS}" if anatomy.is_peft(model) else WEIGHTS
    card = [] if classifier.card is None else [README]
    held = check_folder(folder, Kind.CLASSIFIER, [weights, loading.SETTINGS_FILE, *card])
    place = loading.place(folder)
    _check_place(model, place)
    stale: tuple[str, ...] = ()
    if held:
        stale = _STALE if _is_there_already(model, place) else (*_STALE, *_EXPORTS)
    with staged_folder(folder, stale) as stage:
        write(classifier, stage)
        _write_card(classifier, stage, place, partial(read_file, folder))


def push(classifier: Any, repo_id: str, **options: Any) -> Any:
    """`save`, to the Hub and with no local path. `options` are those of `hub.upload`."""

    def write_public(stage: Path, place: hub.Place) -> None:
        _check_place(classifier.model, place.repo_id)
        write(classifier, stage, public=True)
        _write_card(classifier, stage, place.repo_id, place.read)

    options |= {"kind": Kind.CLASSIFIER, "stale": (*_STALE, *_EXPORTS)}
    return hub.upload(repo_id, write_public, commit_message="Upload classifier", **options)


def _is_there_already(model: Any, folder: str) -> bool:
    """Whether a folder holds these very weights, so that its exports stay true."""
    return not anatomy.is_peft(model) and not isinstance(model, EncoderWithHead) and is_stored_at(model, folder)


def _write_card(classifier: Any, stage: Path, place: str, read: Callable[[str], bytes | None]) -> None:
    """A user's own card is written as it is. A generated one joins the README of `place`, whose files `read` gives."""
    if classifier.card is None:
        return
    if not readme.is_generated(classifier.card):
        (stage / README).write_text(classifier.card, encoding="utf-8")
        return
    original = loading.place(anatomy.core_of(classifier.model).name_or_path)
    metadata, licences = readme.licence_of(original)
    for licence in licences:
        if read(licence.name) is None:
            shutil.copyfile(licence, stage / licence.name)
    if readme.metadata_of(classifier.card).get("base_model") == place:
        metadata["base_model"] = None  # a model cannot be its own base
    (stage / README).write_bytes(readme.updated(read(README), classifier.card, **metadata))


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
    _write_json(folder / loading.SETTINGS_FILE, settings)


def write_part(classifier: Any, folder: Path, public: bool) -> None:
    """See `Classifier._write_files`."""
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
