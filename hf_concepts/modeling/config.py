"""The settings that every concept model has, and how they are checked."""

import difflib
import math
from dataclasses import MISSING, field, fields
from typing import Any, ClassVar, NoReturn

import numpy as np
from huggingface_hub.dataclasses import type_validator
from transformers import PreTrainedConfig

from ..data.activations import Activations, Source
from ..data.task import Task
from ..files.destinations import Kind, check_folder
from .records import Concept

FORMAT_VERSION = 3
MAX_CONCEPTS = 4096
MAX_WIDTH = 65_536
MAX_WEIGHTS = 2**31  # in one matrix

# Arguments that transformers itself hands to a config.
_FROM_TRANSFORMERS = {"name_or_path", "attn_implementation", "experts_implementation", "output_attentions"}
_DTYPES: tuple[Any, ...] = (None, "float32", "float64", "float16", "bfloat16")
_DERIVED = {"format_version", "hidden_size", "n_outputs", "task", "source", "concepts", "scores", "edit", "checksum"}
_DERIVED |= {"effects", "finder"}


def setting(default: Any, low: float = 0, high: float = math.inf) -> Any:
    """A numeric field of a config, with the range that it must lie in."""
    return field(default=default, metadata={"range": (low, high)})


def check_version(config: dict[str, Any]) -> None:
    version = config.get("format_version", FORMAT_VERSION)
    if isinstance(version, int | float) and version > FORMAT_VERSION:
        raise ValueError(
            f"This checkpoint has format version {version}, and this hf_concepts reads up to "
            f"{FORMAT_VERSION}. Upgrade hf_concepts to load it."
        )


def _check_type(name: str, value: Any, kind: Any) -> None:
    if kind != Source | None:
        return type_validator(name, value, kind)
    type_validator(name, value, dict[str, Any] | None)
    for key in Source.__annotations__.keys() & (value or {}).keys():
        type_validator(key, value[key], Source.__annotations__[key])
    return None


class ConceptConfig(PreTrainedConfig):
    """The base of every method's config. Wrong types, values out of range and unknown names are errors.

    Attributes:
        hidden_size, n_outputs, task: The width of the states, the width of the logits, and their kind.
        preset: A key of `presets`, whose values fill the fields that are left as None.
        source: What `Classifier.source` said of the classifier, or None for states from elsewhere.
        concepts: The `Concept` records.
        scores: The held-out scores, as `Evaluation.to_dict` gives them.
        effects: What deleting each concept's spans does, as `Deletions.to_dict` gives it.
        finder: The `FinderSettings`, if spans are read in their text's own pass. Without them each is read alone.
        edit: A saved edit: factors by concept index, as in `{"3": 0.0}`. JSON's keys are text.
        checksum: Of the model.safetensors that was saved with this config.
    """

    presets: ClassVar[dict[str, dict[str, Any]]] = {"paper": {}}
    discover_preset: ClassVar[str | None] = None  # the default where the classifier is at hand; else the first

    format_version: int = FORMAT_VERSION
    hidden_size: int = setting(768, 1, MAX_WIDTH)
    n_concepts: int = setting(20, 1, MAX_CONCEPTS)
    n_outputs: int = setting(2, 1, MAX_WIDTH)
    task: str | None = None
    preset: str | None = None
    seed: int = setting(42, 0, 2**32 - 1)
    source: Source | None = None
    concepts: list[dict[str, Any]] | None = None
    scores: dict[str, Any] | None = None
    effects: dict[str, Any] | None = None
    finder: dict[str, Any] | None = None
    edit: dict[str, Any] | None = None
    checksum: str | None = None

    def __post_init__(self, **kwargs: Any) -> None:
        self.check_names(kwargs.keys() - _FROM_TRANSFORMERS)
        super().__post_init__(**kwargs)
        self.preset = next(iter(self.presets)) if self.preset is None else self.preset
        if self.preset not in list(self.presets):
            raise ValueError(f"Unknown preset {self.preset!r}. Choose one of: {', '.join(self.presets)}.")
        for name, value in self.presets[self.preset].items():
            if getattr(self, name) is None:
                setattr(self, name, value)
        self._check_fields()
        self.task = Task.of(self.n_outputs, self.task).value
        self.complete()
        self._check_records()
        self._check_edit()

    @property
    def reads_clauses(self) -> bool:
        """Whether the concepts are fitted on, and read from, the pooled states of a text's spans."""
        return False

    @property
    def span_grain(self) -> str | None:
        """Whether the user asked for spans to be each a "word" or a "clause"."""
        return None

    def choose_count(self, data: Activations) -> int:
        """How many concepts to fit on `data` if the user does not say: `n_concepts` at the least."""
        return self.n_concepts

    def complete(self) -> None:
        """Fill in the fields that follow from others, and check those that constrain each other."""

    @classmethod
    def own_fields(cls) -> list[Any]:
        inherited = {f.name for f in fields(PreTrainedConfig)}
        return [f for f in fields(cls) if f.name not in inherited]

    @classmethod
    def options(cls) -> list[str]:
        """The fields that a user may set when fitting."""
        return [f.name for f in cls.own_fields() if f.name not in _DERIVED]

    @classmethod
    def check_names(cls, names: Any) -> None:
        for name in sorted(set(names) - set(cls.options())):
            close = difflib.get_close_matches(name, cls.options(), n=1)
            hint = f"Did you mean {close[0]!r}? " if close else ""
            raise ValueError(f"{cls.model_type} has no option {name!r}. {hint}It has: {', '.join(cls.options())}.")

    @classmethod
    def from_dict(cls, config_dict: dict[str, Any], **kwargs: Any) -> Any:
        check_version(config_dict)
        if (dtype := config_dict.get("dtype")) not in _DTYPES:  # transformers would look any name up in torch
            raise ValueError(f"dtype in config.json is {dtype!r:.60}. Expected one of {', '.join(_DTYPES[1:])}.")
        if (kind := config_dict.get("model_type", cls.model_type)) != cls.model_type:
            raise ValueError(f"This is a {kind!r} checkpoint, not a {cls.model_type!r} one.")
        # Other releases of transformers write keys of their own.
        known = {f.name for f in fields(cls)}
        return super().from_dict({key: value for key, value in config_dict.items() if key in known}, **kwargs)

    def save_pretrained(self, save_directory: Any) -> None:
        """Write config.json, but never over one of another kind."""
        check_folder(save_directory, Kind.CONCEPTS)
        super().save_pretrained(save_directory)

    def push_to_hub(self, *args: Any, **kwargs: Any) -> NoReturn:
        """Refused: that of transformers would publish local paths and keywords, in a public repo."""
        raise TypeError("A config is not pushed by itself. Call push_to_hub on the concept model or the explainer.")

    def _check_fields(self) -> None:
        for spec in self.own_fields():
            value = getattr(self, spec.name)
            if isinstance(value, np.generic):
                value = value.item()
            if type(value) is int and spec.type in (float, float | None):
                value = float(value)
            try:
                _check_type(spec.name, value, spec.type)
            except TypeError as error:
                raise TypeError(f"{spec.name} cannot be {value!r:.60}: expected {spec.type}.") from error
            low, high = spec.metadata.get("range", (None, None))
            if low is not None and value is not None and not (low <= value <= high and math.isfinite(value)):
                raise ValueError(f"{spec.name} is {value}. It must lie between {low:,} and {high:,}.")
            setattr(self, spec.name, value)

    def _check_records(self) -> None:
        if self.concepts is None:
            return
        if [record.get("index") for record in self.concepts] != list(range(self.n_concepts)):
            raise ValueError(f"The concept records do not match the {self.n_concepts} concepts.")
        for record in self.concepts:
            for spec in fields(Concept):
                if spec.name in record or (spec.default is MISSING and spec.default_factory is MISSING):
                    type_validator(spec.name, record.get(spec.name), spec.type)

    def _check_edit(self) -> None:
        indices = set(map(str, range(self.n_concepts))) if self.edit else set()
        for index, factor in (self.edit or {}).items():
            if index not in indices or type(factor) not in (int, float) or not math.isfinite(factor):
                raise ValueError(
                    f"edit maps {index!r:.60} to {factor!r:.60}. Map indices from '0' to "
                    f"'{self.n_concepts - 1}' to finite factors."
                )
