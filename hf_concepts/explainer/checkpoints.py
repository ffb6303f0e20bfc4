"""An explainer's files: the concept model, and what it takes to load its classifier again."""

import os
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..classifier import loading
from ..classifier.anatomy import is_peft
from ..classifier.classifier import Classifier
from ..data.atomic import staged_folder
from ..modeling.auto import AutoConceptModel
from ..modeling.model import ConceptModel

if TYPE_CHECKING:
    from .explainer import Explainer

ADAPTER_FOLDER = "adapter"
_SHARED = ("token", "cache_dir", "local_files_only")


def save(explainer: "Explainer", folder: str | os.PathLike[str]) -> None:
    """Write a checkpoint that names the classifier. An adapter that is saved nowhere else goes in it."""
    with staged_folder(folder, last="config.json") as stage:
        write_files(explainer, stage)


def write_files(explainer: "Explainer", folder: Path) -> None:
    # The fingerprint stays that of the fit, so that a classifier trained since is still noticed.
    fitted = explainer.model.config.source or {}
    source = explainer.classifier.source | {key: fitted[key] for key in ("fingerprint",) if key in fitted}
    if source["id"] is None and is_peft(explainer.classifier.model) and source["base_model"]:
        (folder / ADAPTER_FOLDER).mkdir()
        explainer.classifier.write_files(folder / ADAPTER_FOLDER)
        source["bundled"] = True
    elif source["id"] is None:
        warnings.warn(
            "The classifier is not saved anywhere, so this checkpoint cannot name it. Call "
            "classifier.save_pretrained(folder) first, or pass classifier= when loading.",
            stacklevel=3,
        )
    explainer.model.config.source = source
    explainer.model.write_files(folder)


def load(
    name: str | os.PathLike[str],
    classifier: Any = None,
    *,
    device: Any = None,
    dtype: Any = None,
    device_map: Any = None,
    **hub: Any,
) -> tuple[ConceptModel, Any]:
    """Load a checkpoint and the classifier that it names, or the given `classifier` in its place.

    `hub` may hold `revision`, `subfolder`, `token`, `cache_dir` and `local_files_only`.
    """
    model = AutoConceptModel.from_pretrained(name, **hub)
    if classifier is not None and not isinstance(classifier, str | os.PathLike):
        return model, classifier
    source = model.config.source or {}
    if classifier is not None:
        where = {"name": classifier}
    elif source.get("bundled"):
        subfolder = "/".join(filter(None, [hub.get("subfolder"), ADAPTER_FOLDER]))
        where = {"name": name, "revision": hub.get("revision"), "subfolder": subfolder}
    elif source.get("id"):
        where = {
            "name": source["id"],
            "revision": source.get("revision"),
            "subfolder": source.get("subfolder", ""),
        }
    else:
        raise ValueError(f"The checkpoint {name} names no classifier. Pass it as classifier=.")
    options = {key: hub[key] for key in _SHARED if key in hub}
    options |= {key: source[key] for key in ("layer", *loading.SETTINGS) if key in source}
    try:
        loaded = Classifier.from_pretrained(**where, **options, device=device, dtype=dtype, device_map=device_map)
    except OSError as error:
        raise OSError(
            f"The classifier {where['name']} could not be loaded: {error}\nIf it has moved, pass its new "
            "place as classifier= (--classifier)."
        ) from error
    if classifier is None and source.get("bundled"):
        loaded.origin["id"] = None  # so that another copy of the checkpoint holds the adapter too
    return model, loaded
