"""An explainer's files: the concept model, and what it takes to load its classifier again."""

import os
import warnings
from functools import partial
from pathlib import Path
from typing import Any

from ..classifier import loading
from ..classifier.classifier import Classifier, as_classifier
from ..classifier.identity import same_weights
from ..classifier.libraries import check_tokenizer
from ..data.activations import Activations, Source
from ..data.counts import whole_number
from ..files.atomic import between_saves
from ..files.hub import is_hub_id
from ..modeling.attachment import check_match
from ..modeling.auto import AutoConceptModel
from ..modeling.model import ConceptModel
from ..modeling.reading import Reading
from ..modeling.storage import publishing
from ..modeling.storage.publishing import ADAPTER_FOLDER
from ..modeling.storage.weights import take_location
from ..report.figures import effects_svg, reliance_svg
from ..scoring.evaluation import Evaluation
from ..text.display import inert
from ..text.pairs import joined

MAX_EXAMPLES = 20
_SHARED = ("token", "cache_dir", "local_files_only")


def save(
    model: ConceptModel,
    classifier: Classifier,
    data: Activations | None,
    folder: str | os.PathLike[str],
    *,
    examples: int = 0,
    **card: Any,
) -> None:
    """Write a checkpoint that names the classifier. An adapter that is saved nowhere else goes in it.

    The card quotes `examples` texts for each concept. `card` may hold `datasets`, `license`, `tags` and `card`.
    """
    source = _source(model, classifier)
    bundle = source["id"] is None and source["base_model"]
    if source["id"] is None and not bundle:
        warnings.warn(
            "The classifier's present weights are not saved anywhere, so this checkpoint cannot name it. Call "
            "classifier.save_pretrained(folder) first, or pass classifier= when loading.",
            stacklevel=3,
        )
    card |= {"figure": _figure(model), "example_texts": _examples(model, classifier, data, examples)}
    publishing.save(model, folder, source, classifier._write_files if bundle else None, **card)


def push(
    model: ConceptModel,
    classifier: Classifier,
    data: Activations | None,
    repo_id: str,
    *,
    examples: int = 0,
    **options: Any,
) -> str:
    """Upload what `save` writes, in one commit, with the options of `ConceptModel.push_to_hub`.

    An adapter that is not on the Hub can go along if its base model is there. No local path is uploaded.
    """
    source = _source(model, classifier)
    bundle = not is_hub_id(source["id"]) and is_hub_id(source["base_model"])
    adapter = partial(classifier._write_files, public=True) if bundle else None
    options["example_texts"] = _examples(model, classifier, data, examples)
    return publishing.push(model, repo_id, source, adapter, _figure, **options)


def push_saved(name: str, repo_id: str, classifier: str | None = None, **options: Any) -> str:
    """Push a saved checkpoint. Its classifier is loaded only if it is replaced or has to go along."""
    model = AutoConceptModel.from_pretrained(name)
    source = model.config.source or {}
    if classifier is not None or (is_hub_id(source.get("base_model")) and not is_hub_id(source.get("id"))):
        model, loaded = load(name, classifier, device="cpu")
        check_match(model.config, loaded.site)
        return push(model, loaded, None, repo_id, **options)
    return publishing.push(model, repo_id, model.config.source, None, _figure, **options)


def _source(model: ConceptModel, classifier: Classifier) -> Source:
    # The fingerprint stays that of the fit, so that a classifier trained since is still noticed.
    fitted: Any = model.config.source or {}
    source = classifier.source
    weights = fitted.get("fingerprint", source["fingerprint"])
    if source["id"] is None and fitted.get("id") and not same_weights(weights, source["fingerprint"]):
        return fitted
    return source | {"fingerprint": weights}


def _figure(model: ConceptModel) -> str | None:
    if model.config.concepts is None:
        return None
    if any(concept.effect is not None for concept in model.concepts):
        return effects_svg(model.concepts)
    scores = model.config.scores
    return reliance_svg(model.concepts, None if scores is None else Evaluation.from_dict(scores))


def _examples(
    model: ConceptModel, classifier: Classifier, data: Activations | None, count: int
) -> dict[int, list[str]]:
    """The strongest texts of each concept."""
    count = whole_number("examples", count, 0, MAX_EXAMPLES)
    if not count:
        return {}
    if data is None or data.texts is None:
        raise ValueError(
            "This explainer holds no texts to quote. Set explainer.train = explainer.classifier.activations(texts)."
        )
    reading = Reading(model, data, classifier)
    return {c.index: [joined(data.texts[row]) for row in reading.strongest(c.index)[:count]] for c in model.concepts}


def load(name: str | os.PathLike[str], classifier: Any = None, **options: Any) -> tuple[ConceptModel, Any]:
    """Load a checkpoint and the classifier that it names, or the given `classifier` in its place.

    The options are those of `Explainer.from_pretrained`.
    """
    folder = Path(name, options.get("subfolder") or "")
    model, loaded = between_saves(folder, partial(_load, name, classifier, **options))
    check_tokenizer(model.config.source or {}, loaded.runner.tokenizer)
    return model, loaded


def _load(
    name: str | os.PathLike[str],
    classifier: Any = None,
    *,
    device: Any = None,
    dtype: Any = None,
    device_map: Any = None,
    trust_remote_code: bool = False,
    allow_pickle: bool = False,
    **hub: Any,
) -> tuple[ConceptModel, Any]:
    hub |= take_location(name, dict(hub))  # one commit for the concepts and their adapter
    model = AutoConceptModel.from_pretrained(name, **hub)
    source: Any = model.config.source or {}
    if classifier is not None and not isinstance(classifier, str | os.PathLike):
        return model, as_classifier(classifier, source.get("layer"), source)
    if classifier is not None:
        where: dict[str, Any] = {"name": classifier}
    elif source.get("bundled"):
        subfolder = "/".join(filter(None, [hub.get("subfolder"), ADAPTER_FOLDER]))
        where = {"name": name, "revision": hub.get("revision"), "subfolder": subfolder}
    elif isinstance(source.get("id"), str):
        where = {
            "name": source["id"],
            "revision": source.get("revision"),
            "subfolder": source.get("subfolder", ""),
        }
    else:
        raise ValueError(f"The checkpoint {name} names no classifier. Pass it as classifier=.")
    options: dict[str, Any] = {"trust_remote_code": trust_remote_code, "allow_pickle": allow_pickle}
    options |= {key: hub[key] for key in _SHARED if key in hub}
    options |= {"layer": source.get("layer"), **loading.stored_settings(source)}
    try:
        loaded = Classifier.from_pretrained(**where, **options, device=device, dtype=dtype, device_map=device_map)
    except OSError as error:
        raise OSError(
            f"The classifier {inert(where['name'])} could not be loaded: {inert(error)}\nIf it has moved, pass its new "
            "place as classifier= (--classifier)."
        ) from error
    if classifier is None and source.get("bundled"):
        loaded.origin["id"] = None  # so that another copy of the checkpoint holds the adapter too
    return model, loaded
