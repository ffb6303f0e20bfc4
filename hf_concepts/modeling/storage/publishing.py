"""A whole checkpoint, card included, written to a folder or pushed to the Hub."""

import copy
import logging
import os
import shutil
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ...data.activations import Source
from ...files import hub
from ...files.atomic import staged_folder
from ...files.destinations import Kind, check_folder
from ...text.texts import FILE
from . import weights
from .card import FIGURE, README, Card

logger = logging.getLogger(__name__)

ADAPTER_FOLDER = "adapter"
_STALE = (f"{ADAPTER_FOLDER}/*.json", f"{ADAPTER_FOLDER}/*.safetensors")  # an old head would pass for a new adapter
_UPLOAD = ("commit_message", "commit_description", "private", "token", "revision", "create_pr", "subfolder")

Writer = Callable[[Path], None]


def check_target(folder: str | os.PathLike[str], *more: str) -> bool:
    """Refuse a folder where a checkpoint would overwrite anything but another; say whether it holds one."""
    return check_folder(folder, Kind.CONCEPTS, [weights.WEIGHTS, README, FIGURE, *more])


def save(
    model: Any,
    folder: str | os.PathLike[str],
    source: Source | None,
    adapter: Writer | None = None,
    extra: Writer | None = None,
    **card_options: Any,
) -> None:
    """Save `model` as the concepts of the classifier `source`.

    `adapter` writes one that goes along, and `extra` writes more files of the same save.
    """
    card = Card(**card_options)
    held = check_target(folder, *([ADAPTER_FOLDER] if adapter else []))
    in_place = held and source is not None and source.get("bundled", False) and Path(folder, ADAPTER_FOLDER).is_dir()
    source = _marked(source, bundled=adapter is not None or in_place)
    with staged_folder(folder, _STALE if held and adapter else ()) as stage:
        if in_place and adapter is None:
            shutil.copytree(Path(folder, ADAPTER_FOLDER), stage / ADAPTER_FOLDER)
        written = _write(model, stage, source, adapter)
        card.write(stage, written, os.fspath(folder))
        if extra is not None:
            extra(stage)
    for name in ("source", "checksum", "dtype", "architectures"):
        setattr(model.config, name, getattr(written, name))


def push(model: Any, repo_id: str, source: Source | None, adapter: Writer | None = None, **options: Any) -> str:
    """`save`, to the Hub and with no local path. `options` are those of `hub.upload` and of `Card`."""
    upload = {key: value for key in _UPLOAD if (value := options.pop(key, None)) is not None}
    subfolder = upload["subfolder"] = str(upload.get("subfolder", "")).rstrip("/")
    card = Card(**options)
    public = _public(source, bundled=adapter is not None)
    if str((scores := model.config.scores or {}).get("dataset")).startswith(FILE):
        model = copy.deepcopy(model)
        model.config.scores = scores | {"dataset": None}  # a file's name may be private, and serves nobody else
    if any(concept.keywords for concept in model.concepts):
        logger.warning(
            "The concepts' names and keywords are words from your texts. Whoever can read the repo sees them."
        )

    def write(stage: Path, full_id: str) -> None:
        if public and (public.get("id"), public.get("subfolder") or "") == (full_id, subfolder):
            raise ValueError(f"{full_id} holds the classifier, which this would overwrite. Pass subfolder='concepts'.")
        revision = None if upload.get("create_pr") else upload.get("revision")
        card.write(stage, _write(model, stage, public, adapter), full_id, subfolder=subfolder, revision=revision)

    upload.setdefault("commit_message", "Upload concepts")
    return hub.upload(repo_id, write, kind=Kind.CONCEPTS, stale=_STALE if adapter else (), **upload)


def _write(model: Any, stage: Path, source: Source | None, adapter: Writer | None) -> Any:
    if adapter is not None:
        (stage / ADAPTER_FOLDER).mkdir()
        adapter(stage / ADAPTER_FOLDER)
    return weights.write(model, stage, source)


def _marked(source: Source | None, bundled: bool) -> Source | None:
    if source is None:
        return None
    rest = source.copy()
    rest.pop("bundled", None)
    return rest | {"id": None, "revision": None, "subfolder": "", "bundled": True} if bundled else rest


def _public(source: Source | None, bundled: bool) -> Source | None:
    """`source` without the paths of this machine. The fingerprint stays, so a wrong classifier is noticed."""
    if (public := _marked(source, bundled)) is None:
        return None
    if not hub.is_hub_id(public.get("id")):
        public |= {"id": None, "revision": None, "subfolder": ""}
    if not hub.is_hub_id(public.get("base_model")):
        public["base_model"] = None
    if public["id"] is None and not bundled:
        warnings.warn(
            "The classifier is not on the Hub, so others cannot load it and the pushed checkpoint does not name "
            "it: whoever loads the checkpoint must pass classifier=. To name it, call classifier.push_to_hub(id) "
            "and then explainer.push_to_hub (or push with --classifier ID).",
            stacklevel=4,
        )
    return public
