"""From activations to a fitted, described concept model."""

import os
import warnings
from dataclasses import asdict
from typing import Any

import torch

from ..classifier.classifier import Classifier
from ..data.activations import Activations
from ..modeling.auto import method_named
from ..modeling.config import MAX_CONCEPTS
from ..modeling.model import ConceptModel
from ..modeling.reading import Reading
from ..modeling.scaling import TailLike
from ..naming.describing import describe_spans, describe_state
from ..network.autocast import without_autocast
from ..network.processes import Device, default_device
from .grain import clause_sample

DEFAULT_CONCEPTS = 20
TEXTS_PER_CONCEPT = 5
FEW_TEXTS = 800  # what is left to fit on when `discover` is given 1,000


def fit(
    activations: Activations,
    method: str = "classifsae",
    tail: TailLike | None = None,
    seed: int = 42,
    *,
    device: Device | None = None,
    cache_dir: str | os.PathLike[str] | None = None,
    **options: Any,
) -> ConceptModel:
    """Fit concepts to the classifier's own decisions, and name them. True labels play no part.

    Args:
        tail: The `Classifier`, or a differentiable function from states to logits, for the methods that
            train through the rest of the model. `preset="reasons"` needs the `Classifier`, to read the texts'
            spans. The others need only states and logits.
        cache_dir: A folder to keep the spans' states in.
        device: Where to train; by default where the `Classifier` is, or else on a GPU if there is one.
            The model is returned on the CPU.
        options: Fields of the method's config, such as `n_concepts` and `preset`. `n_concepts` is by
            default 20, or two for each predicted class if that is more; the reasons preset takes more where
            the texts bear them out.
    """
    if not isinstance(activations, Activations):
        raise TypeError(f"Expected Activations, got {type(activations).__name__}. Use classifier.activations(texts).")
    if open_count := options.get("n_concepts") is None:
        options["n_concepts"] = default_count(activations)
    shape = activations.hidden.shape[1], activations.logits.shape[1], activations.task
    config = configure(method, *shape, seed, options)
    model_class = method_named(method)
    if model_class.needs_tail and tail is None:
        raise TypeError(f"{method} trains through the classifier. Pass tail=classifier.")
    if model_class.needs_tail and isinstance(tail, Classifier) and not tail._is_differentiable:
        raise ValueError(f"{method} trains through the classifier, and this one has no gradient. Use 'classifsae'.")
    _check_data(activations, config.n_concepts, _n_predicted(activations))
    with without_autocast():
        if config.reads_clauses:
            activations = clause_sample(activations, tail, cache_dir, config.span_grain)
        if open_count and options.get("n_latents") is None:
            config = configure(method, *shape, seed, options | {"n_concepts": config.choose_count(activations)})
    config.source = activations.source
    if config.reads_clauses and activations.clauses is not None and activations.clauses.finder is not None:
        config.finder = asdict(activations.clauses.finder.settings)
    device = tail.device if device is None and isinstance(tail, Classifier) else device
    if model_class.needs_tail and isinstance(tail, Classifier):
        tail = tail.tail()
    with torch.inference_mode(False), without_autocast():
        model = model_class(config).to(default_device() if device is None else device)
        model.learn(activations, tail if model_class.needs_tail else None, torch.Generator().manual_seed(config.seed))
        model.eval().requires_grad_(False)
        found = describe_spans(Reading(model, activations)) if model.of_spans else describe_state(model, activations)
        stability = None if model.stability is None else [round(value, 4) for value in model.stability]
        model.set_concepts(found.having(stability=stability) if stability else found)
        return model.cpu()


def default_count(data: Activations) -> int:
    return max(DEFAULT_CONCEPTS, min(2 * _n_predicted(data), len(data) // TEXTS_PER_CONCEPT, MAX_CONCEPTS))


def _n_predicted(data: Activations) -> int:
    return int(data.task.membership(data.logits).any(0).sum())


def configure(method: str, width: int, n_outputs: int, task: str, seed: int, options: dict[str, Any]) -> Any:
    """The method's config, or an error that names the wrong option."""
    config_class = method_named(method).config_class
    config_class.check_names(options)
    given = {name: value for name, value in options.items() if value is not None}
    return config_class(hidden_size=width, n_outputs=n_outputs, task=task, seed=seed, **given)


def check_size(n_texts: int, n_concepts: int) -> None:
    if n_texts < TEXTS_PER_CONCEPT * n_concepts:
        raise ValueError(
            f"{n_texts} texts to fit on are too few for {n_concepts} concepts: it takes at least {TEXTS_PER_CONCEPT} "
            "for each. Pass more texts (200 at the least, a few thousand if you can), or lower n_concepts."
        )


def _check_data(data: Activations, n_concepts: int, n_predicted: int) -> None:
    check_size(len(data), n_concepts)
    if all((chunk == data.hidden[0]).all() for chunk in data.hidden.split(4096)):
        raise ValueError("Every text has the same state, so there is nothing to find. Check the texts and the layer.")
    notes = []
    if len(data) < FEW_TEXTS:
        notes.append(
            f"Only {len(data)} texts to fit on: with so few, concepts and keywords change from sample to sample. "
            "Pass a few thousand texts if you can; they need no labels."
        )
    if not data.task.groups(data.logits).any():
        names = [
            name for name, given in zip(data.classes, data.task.membership(data.logits[:1])[0], strict=True) if given
        ]
        notes.append(
            f"The classifier predicts one class, {', '.join(names) or 'no label'}, for every text, so the concepts "
            "cannot show what decides between classes. Add texts of the other classes, or check that it is trained."
        )
    if n_concepts < n_predicted:
        notes.append(f"{n_concepts} concepts cannot cover {n_predicted} predicted classes. Raise n_concepts.")
    for note in notes:
        warnings.warn(note, stacklevel=3)
