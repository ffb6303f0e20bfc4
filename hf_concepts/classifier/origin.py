"""Where a `Classifier` comes from, and what tells it from another."""

import os
from functools import partial
from typing import Any, cast

from ..data.activations import Source
from ..files.atomic import whole
from ..files.cache import CHAT_SETTINGS
from ..network import anatomy
from ..network.frames import ZeroShot
from ..network.wrapping import Wrapped
from . import embeddings, loading
from .identity import exact_identity, fingerprint, is_stored_at, same_weights
from .libraries import check_tokenizer, saved_cross_encoder, tokenizer_digest


def opened(
    kind: Any,
    name: str,
    hub: dict[str, Any],
    options: dict[str, Any],
    settings: dict[str, Any],
    base_model: Any,
    allow_pickle: bool,
) -> Any:
    """See `Classifier.from_pretrained`. `hub` says where the files are, and `options` go to the model."""
    revision, subfolder, files = loading.pinned(name, hub["revision"], hub), hub["subfolder"], name
    hub = hub | {"revision": revision}
    if (inside := whole(name, subfolder)) != subfolder:  # given a subfolder, transformers also looks above it
        files, hub["subfolder"] = os.path.join(name, inside), ""
    saved = loading.saved_settings(files, hub)
    settings = loading.stored_settings(saved) | settings
    if (model := embeddings.load(files, hub, options, allow_pickle)) is not None:
        classifier = kind(model, **settings)
    else:
        parts = loading.load(files, hub, options, len(settings.get("classes", ())) or None, base_model)
        read = partial(loading.read_json, files, hub=hub)
        own = {} if anatomy.is_language_model(parts[0]) else saved_cross_encoder(read)
        classifier = kind(*parts, **own | settings)
    if model is None or loading.read_json(files, embeddings.HEAD_CONFIG, hub):  # a checkpoint never names a pickle
        stored_at(classifier, name, revision, subfolder)
    check_tokenizer(saved, classifier.runner.tokenizer)
    return classifier


def stored_at(classifier: Any, name: str, revision: str | None = None, subfolder: str = "") -> None:
    classifier.origin.update(id=name, revision=revision, subfolder=subfolder, fingerprint=fingerprint(classifier.model))


def settings_of(classifier: Any) -> dict[str, Any]:
    settings = {"classes": classifier.classes, "task": str(classifier.task), "max_length": classifier.runner.max_length}
    if classifier.threshold is not None:
        settings["threshold"] = classifier.threshold
    if classifier.runner.truncation != classifier.runner.frame.truncation:
        settings["truncation"] = classifier.runner.truncation
    if (prompt := classifier.runner.prompt) is not None:
        settings |= {name: getattr(prompt, name) for name in ("template", "label_tokens", "special_tokens")}
    elif not classifier.runner.special_tokens:
        settings["special_tokens"] = False
    if isinstance(classifier.runner.frame, ZeroShot):
        settings["template"] = classifier.runner.frame.template
    return settings | ({"cross_encoder": classifier.cross_encoder} if classifier.cross_encoder else {})


def source_of(classifier: Any) -> Source:
    model, origin = classifier.model, classifier.origin
    now = fingerprint(model)
    if origin["id"] is not None and "fingerprint" not in origin:
        origin.update({"fingerprint": now} if is_stored_at(model, origin["id"]) else {"id": None})
    if origin["id"] is None or not same_weights(origin["fingerprint"], now):
        origin = {"id": None, "revision": None}
    base = anatomy.core_of(model).name_or_path if anatomy.is_peft(model) else None
    if (kind := classifier.runner.frame.kind) is None and isinstance(model, Wrapped):
        base = model.stored_base()
    weights = {"base_model": loading.place(base) if base else None, "fingerprint": now}
    weights |= ({"kind": kind} if kind else {}) | _precision(classifier)
    reading = {"tokenizer": tokenizer_digest(classifier.runner.tokenizer), "layer": classifier.layer}
    return cast(Source, origin | weights | reading | classifier.settings)


def identity_of(classifier: Any) -> dict[str, Any]:
    answers, runner, core = classifier.answers, classifier.runner, anatomy.core_of(classifier.model)
    if answers is not None and answers.cache is None:
        raise ValueError(
            "Nothing tells whether a function has changed, so its states are not cached. Name a cache for its "
            "answers, with hc.Classifier.from_function(..., cache=folder), or leave cache_dir out."
        )
    design = {"design": [core.design(), runner.frame.prefix]} if isinstance(core, Wrapped) else {}
    if runner.chats.exists:  # what it writes may hold today's date
        design[CHAT_SETTINGS] = [runner.tokenizer.chat_template, runner.chats.written]
    design |= {} if answers is None else {"answers": [answers.token]}
    settings = classifier.settings
    if runner.rounding is None:  # with which the threshold says what texts are read again exactly
        settings.pop("threshold", None)
    return dict(exact_identity(classifier.model, runner.tokenizer) | settings | design | _precision(classifier))


def _precision(classifier: Any) -> dict[str, Any]:
    rounding = classifier.runner.rounding
    return {} if rounding is None else {"precision": rounding.precision}
