"""The registry of methods, and loading a checkpoint of any of them."""

import os
from typing import Any, TypeVar

from transformers import AutoConfig, AutoModel, PreTrainedConfig

from .model import ConceptModel

Method = TypeVar("Method", bound=type[ConceptModel])

METHODS: dict[str, type[ConceptModel]] = {}
_WHERE = ("revision", "subfolder", "token", "cache_dir", "local_files_only", "force_download")


def register(model_class: Method) -> Method:
    """A class decorator that makes a method known, by its config's `model_type`, to `fit` and the Auto classes."""
    config_class = model_class.config_class
    AutoConfig.register(config_class.model_type, config_class)
    AutoModel.register(config_class, model_class)
    METHODS[config_class.model_type] = model_class
    return model_class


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
        config, _ = PreTrainedConfig.get_config_dict(name, **{key: kwargs[key] for key in _WHERE if key in kwargs})
        if not config:
            raise OSError(f"{name} holds no config.json. Give the folder that save_pretrained wrote.")
        if config.get("model_type") not in list(METHODS):
            raise ValueError(
                f"{name} holds a {config.get('model_type')!r} model, and the known concept methods are "
                f"{', '.join(sorted(METHODS))}. For a classifier, use hc.Classifier.from_pretrained; for a "
                "method of your own, import it first; for a newer one, upgrade hf_concepts."
            )
        model: ConceptModel = METHODS[config["model_type"]].from_pretrained(name, **kwargs)
        return model
