"""A classifier's files, written to a folder or pushed to the Hub."""

import json
import os
import warnings
from pathlib import Path
from typing import Any

from ..files import hub
from ..files.atomic import staged_folder
from ..files.destinations import ADAPTER_CONFIG, Kind, check_folder
from ..network import anatomy
from . import loading
from .embeddings import HEAD_CONFIG, HEAD_WEIGHTS, SETFIT_HEAD, EncoderWithHead

README, WEIGHTS = "README.md", "model.safetensors"
# Files of an earlier model that would be loaded in place of a new one's, or beside them.
_STALE = (ADAPTER_CONFIG, WEIGHTS, f"{WEIGHTS}.index.json", "model-?????-of-?????.safetensors")
_STALE_HEADS = (HEAD_CONFIG, HEAD_WEIGHTS)


def save(classifier: Any, folder: str | os.PathLike[str]) -> None:
    weights = f"adapter_{WEIGHTS}" if anatomy.is_peft(classifier.model) else WEIGHTS
    card = [] if classifier.card is None else [README]
    held = check_folder(folder, Kind.CLASSIFIER, [weights, loading.SETTINGS_FILE, *card])
    _check_place(classifier.model, loading.place(folder))
    with staged_folder(folder, _stale(classifier.model) if held else ()) as stage:
        write(classifier, stage)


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
    model.save_pretrained(folder)
    classifier.tokenizer.save_pretrained(folder)
    settings = {"format_version": loading.FORMAT_VERSION} | classifier.settings
    if anatomy.is_peft(model):
        # An adapter does not record it, and a decoder's head reads by it.
        settings["pad_token_id"] = getattr(anatomy.text_config(model), "pad_token_id", None)
        (folder / README).unlink(missing_ok=True)  # PEFT's empty form, which holds the base's path
        for config in folder.rglob(ADAPTER_CONFIG):
            _name_base(config, public)
    if classifier.card is not None:
        (folder / README).write_text(classifier.card, encoding="utf-8")
    (folder / loading.SETTINGS_FILE).write_text(json.dumps(settings, indent=2), encoding="utf-8")


def _stale(model: Any) -> tuple[str, ...]:
    if isinstance(model, EncoderWithHead):  # our head is looked for first, so SetFit may keep its own
        return _STALE
    return _STALE_HEADS if anatomy.is_peft(model) else (*_STALE, *_STALE_HEADS, SETFIT_HEAD)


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
