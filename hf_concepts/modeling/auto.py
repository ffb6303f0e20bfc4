"""The registry of methods, and loading a checkpoint of any of them."""

import os
from pathlib import Path
from typing import Any, TypeVar

from transformers import AutoConfig, AutoModel, PreTrainedConfig

from ..files.atomic import between_saves
from .config import check_version
from .merged import MergedModel
from .model import ConceptModel
from .pattern import PatternModel
from .storage.weights import take_location

Method = TypeVar("Method", bound=type[ConceptModel])

METHODS: dict[str, type[ConceptModel]] = {}
_LOADABLE: dict[str, type[ConceptModel]] = {}  # the methods, and the models that `fit` does not make


def register(model_class: Method) -> Method:
    """A class decorator that makes a method known, by its config's `model_type`, to `fit` and the Auto classes."""
    loadable(model_class)
    METHODS[model_class.config_class.model_type] = model_class
    return model_class


def loadable(model_class: Method) -> Method:
    """Make a model known to the Auto classes alone."""
    config_class = model_class.config_class
    AutoConfig.register(config_class.model_type, config_class)
    AutoModel.register(config_class, model_class)
    _LOADABLE[config_class.model_type] = model_class
    return model_class


loadable(PatternModel)
loadable(MergedModel)


def method_named(name: str) -> type[ConceptModel]:
    if name not in METHODS:
        raise ValueError(f"Unknown method {name!r}. Choose one of: {', '.join(sorted(METHODS))}.")
    return METHODS[name]


class AutoConceptModel:
    """Loads the concept model that a checkpoint holds, whatever its method."""

    def __init__(self) -> None:
        raise TypeError("Use AutoConceptModel.from_pretrained(folder_or_repo_id).")

    @staticmethod
    def from_pretrained(name: str | os.PathLike[str], **kwargs: Any) -> ConceptModel:
        """Load from a folder or the Hub, with the arguments of transformers' `from_pretrained`."""
        folder = Path(name, kwargs.get("subfolder") or "")
        return between_saves(folder, lambda: _load(name, **kwargs))


def _load(name: str | os.PathLike[str], **kwargs: Any) -> ConceptModel:
    where = take_location(name, kwargs)
    config, _ = PreTrainedConfig.get_config_dict(name, **where)
    if not config or not isinstance(config, dict):
        raise OSError(
            f"{name} holds no usable config.json. Give the folder that save_pretrained wrote, or its subfolder=."
        )
    check_version(config)
    if config.get("model_type") not in list(_LOADABLE):
        raise ValueError(
            f"{name} holds a {config.get('model_type')!r} model, and the known concept methods are "
            f"{', '.join(sorted(METHODS))}. For a classifier, use hc.Classifier.from_pretrained; for a "
            "method of your own, import it first; for a newer one, upgrade hf_concepts."
        )
    model: ConceptModel = _LOADABLE[config["model_type"]].from_pretrained(name, **where, **kwargs)
    return model
