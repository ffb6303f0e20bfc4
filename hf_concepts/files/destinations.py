"""What a folder or a repo already holds, so that a save replaces only an earlier one of its own kind."""

import json
import os
from collections.abc import Collection
from enum import StrEnum
from pathlib import Path

CONFIG, ADAPTER_CONFIG = "config.json", "adapter_config.json"


class Kind(StrEnum):
    CONCEPTS = "a concept checkpoint"
    CLASSIFIER = "a classifier"


def check_kind(place: object, kind: Kind, names: Collection[str], config: bytes | None) -> bool:
    """Whether `place`, with these file names and this config.json, holds a `kind`. Anything else is refused."""
    held: Kind | None
    if config is None:
        if ADAPTER_CONFIG not in names:
            return False
        held, shown = Kind.CLASSIFIER, "an adapter"
    else:
        held, shown = _described(config)
    if held is not kind:
        raise FileExistsError(f"{place} holds {shown}, which saving {kind} there would destroy. Choose another place.")
    return True


def check_folder(folder: str | os.PathLike[str], kind: Kind, written: Collection[str] = ()) -> bool:
    """`check_kind` for a folder. Unless it holds a `kind`, its files with a name in `written` are someone else's."""
    path = Path(folder)
    names = os.listdir(path) if path.is_dir() else []
    held = check_kind(folder, kind, names, read_file(path, CONFIG))
    if not held and (taken := [name for name in written if (path / name).exists()]):
        raise FileExistsError(
            f"{folder} holds a {taken[0]} that is not part of {kind}, and would be overwritten. "
            "Choose another folder, or move it."
        )
    return held


def read_file(folder: str | os.PathLike[str], name: str) -> bytes | None:
    """A file of a folder, or None."""
    path = Path(folder, name)
    return path.read_bytes() if path.is_file() else None


def _described(config: bytes) -> tuple[Kind | None, str]:
    try:
        values = dict(json.loads(config))
    except (TypeError, ValueError, RecursionError):
        return None, f"a {CONFIG} that is damaged or not a model's"
    if values.keys() >= {"model_type", "n_concepts", "format_version"}:
        return Kind.CONCEPTS, Kind.CONCEPTS
    if "model_type" in values and values.keys() & {"architectures", "transformers_version"}:
        return Kind.CLASSIFIER, f"a {values['model_type']!r:.60} model"
    return None, f"a {CONFIG} that is not a model's"
