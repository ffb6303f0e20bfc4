"""What is left out of a checkpoint that anyone may read."""

import os
import warnings
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import transformers
from huggingface_hub import HfApi, errors

from ...data.activations import Source
from ...files.hub import is_hub_id
from ...spans.spelling import is_spelt_by, withhold
from ...text.shapes import masked, shaped
from ..config import FORMAT_VERSION

ADAPTER, VOCABULARY = "adapter", "vocabulary"
_COUNTS_TEXTS = 3  # the first format in which a name must come from several texts


def included(include: str | Collection[str]) -> set[str]:
    """The private parts that a push is asked to publish."""
    names = {include} if isinstance(include, str) else set(include)
    for name in names - {ADAPTER, VOCABULARY}:
        raise ValueError(f"include holds {name!r}. Choose from {ADAPTER!r} and {VOCABULARY!r}.")
    return names


def mask_names(model: Any) -> None:
    """Take addresses, numbers, codes and quoted spans out of what stored concepts took from their texts."""
    concepts = []
    for concept in model.concepts:
        name = concept.name if concept.named_by == "user" or model.is_defined else masked(concept.name)
        if concept.by_example and concept.named_by == "keywords" and model.config.format_version < _COUNTS_TEXTS:
            name = f"concept {concept.index}"
        kept = [place for place, word in enumerate(concept.keywords) if not shaped(word)]
        keywords = [concept.keywords[place] for place in kept]
        weights = [weight for place, weight in enumerate(concept.keyword_weights) if place in kept]
        concepts.append(replace(concept, name=name, keywords=keywords, keyword_weights=weights))
    if model.config.concepts is not None:
        model.set_concepts(concepts)
    for row in (model.config.scores or {}).get("per_concept", []):
        row["name"] = concepts[row["index"]].name


def withhold_vocabulary(model: Any, source: Source | None) -> None:
    """Take the tokenizer's vocabulary out of `model`, unless anyone can already download it."""
    if model.span_finder is None:
        return
    tokenizer = _public_tokenizer(source or {})
    if tokenizer is not None and is_spelt_by(model.span_finder.vocabulary, tokenizer):
        return
    withhold(model.span_finder.vocabulary)
    model.config.format_version = FORMAT_VERSION
    warnings.warn(
        "The classifier's tokenizer is not public, so its vocabulary is left out. hc.Explainer.from_pretrained takes "
        "it from the classifier. To publish it, pass include='vocabulary' (--include vocabulary).",
        stacklevel=5,
    )


def _public_tokenizer(source: Source) -> Any:
    """That of the classifier or of its base model, if it can be had from the Hub without logging in."""
    for key in ("id", "base_model"):
        name = source.get(key)
        if not isinstance(name, str) or not is_hub_id(name) or os.path.isdir(name):
            continue
        where = {"revision": source.get("revision"), "subfolder": source.get("subfolder", "")} if key == "id" else {}
        try:
            if not HfApi(token=False).model_info(name).gated:  # the local cache would answer for a private repo too
                return transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False, **where)
        except (OSError, ValueError, errors.HTTPError):
            continue
    return None
