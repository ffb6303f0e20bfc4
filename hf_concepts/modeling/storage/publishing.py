"""A whole checkpoint, card included, written to a folder or pushed to the Hub."""

import copy
import logging
import os
import shutil
import warnings
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

from ...data.activations import Source
from ...files import hub
from ...files.atomic import staged_folder
from ...files.destinations import Kind, check_folder, read_file
from ...files.readme import README
from ...text.texts import FILE
from . import privacy, weights
from .card import FIGURE, Card

logger = logging.getLogger(__name__)

ADAPTER_FOLDER = "adapter"
_STALE = (f"{ADAPTER_FOLDER}/*.json", f"{ADAPTER_FOLDER}/*.safetensors")  # an old head would pass for a new adapter
_STALE_IN_SPACE = (*_STALE, "hf_concepts/**/*", "classifier/**/*")
_UNNAMED = (
    "The classifier is not on the Hub, so others cannot load it and the pushed checkpoint does not name it: whoever "
    "loads the checkpoint must pass classifier=. To name it, call classifier.push_to_hub(id) and then "
    "explainer.push_to_hub (or push with --classifier ID)."
)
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
        card.write(stage, written, os.fspath(folder), read_file(folder, README))
        if extra is not None:
            extra(stage)
    for name in ("source", "checksum", "dtype", "architectures"):
        setattr(model.config, name, getattr(written, name))


def push(
    model: Any,
    repo_id: str,
    source: Source | None,
    adapter: Writer | None = None,
    draw: Callable[[Any], str | None] | None = None,
    *,
    include: str | Collection[str] = (),
    space: Writer | None = None,
    **options: Any,
) -> str:
    """`save`, to the Hub and with no local path. `options` are those of `hub.upload` and of `Card`.

    `draw` gives the figure of the model as it is pushed. A public push holds only the private parts in `include`.
    With `space` the repo is a Space, and that writes its files in place of the card.
    """
    upload = {key: value for key in _UPLOAD if (value := options.pop(key, None)) is not None}
    subfolder = upload["subfolder"] = str(upload.get("subfolder", "")).rstrip("/")
    include, is_public = privacy.included(include), upload.get("private") is False
    if is_public and adapter is not None and privacy.ADAPTER not in include:
        adapter = None
        logger.warning("The adapter is not on the Hub, and stays here. To publish it, pass include='adapter'.")
    source = _without_paths(source, bundled=adapter is not None)
    if source is not None and source["id"] is None and adapter is None and space is None:
        warnings.warn(_UNNAMED, stacklevel=3)
    model = copy.deepcopy(model)
    if str((model.config.scores or {}).get("dataset")).startswith(FILE):
        model.config.scores["dataset"] = None  # a file's name may be private, and serves nobody else
    if is_public:
        privacy.mask_names(model)
    if is_public and privacy.VOCABULARY not in include:
        privacy.withhold_vocabulary(model, source)
    card = Card(figure=None if draw is None else draw(model), **options)
    if any(concept.keywords for concept in model.concepts):
        logger.warning(
            "The concepts' names and keywords are words from your texts. Whoever can read the repo sees them."
        )

    def write(stage: Path, place: hub.Place) -> None:
        name = place.repo_id
        if space is not None:
            if "app.py" in place.names and weights.WEIGHTS not in place.names:
                raise FileExistsError(f"{name} holds another app, which this would overwrite. Choose another Space.")
            _write(model, stage, source, adapter)
            space(stage)
            return
        if source and (source.get("id"), source.get("subfolder") or "") == (name, subfolder):
            raise ValueError(f"{name} holds the classifier, which this would overwrite. Pass subfolder='concepts'.")
        revision = None if upload.get("create_pr") else upload.get("revision")
        written = _write(model, stage, source, adapter)
        card.write(stage, written, name, place.read(README), subfolder=subfolder, revision=revision)

    upload.setdefault("commit_message", "Upload concepts")
    upload["stale"] = _STALE if adapter else ()
    if space is not None:
        upload |= {"space_sdk": "gradio", "stale": _STALE_IN_SPACE}
    return hub.upload(repo_id, write, kind=Kind.CONCEPTS, **upload)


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


def _without_paths(source: Source | None, bundled: bool) -> Source | None:
    """`source` without the paths of this machine. The fingerprint stays, so a wrong classifier is noticed."""
    if (public := _marked(source, bundled)) is None:
        return None
    if not hub.is_hub_id(public.get("id")):
        public |= {"id": None, "revision": None, "subfolder": ""}
    if not hub.is_hub_id(public.get("base_model")):
        public["base_model"] = None
    return public
