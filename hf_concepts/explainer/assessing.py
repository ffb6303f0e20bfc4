"""What is measured of concepts on texts that they were not fitted on, and kept with them."""

import math
from typing import Any

import numpy as np
import torch

from ..classifier.classifier import Classifier
from ..data.activations import Activations
from ..data.task import Task
from ..modeling.model import ConceptModel
from ..modeling.reading import Reading, affordable, together
from ..naming.describing import renamed_for_classes
from ..naming.names import masked_spans, name_scores
from ..scoring.deletions import deletions
from ..scoring.scores import score
from ..scoring.similarity import encoder_name
from ..text.pairs import joined

_EFFECTS_SHARE, _MOST_EDITS = 0.3, 60  # of a read of all the texts that the effects may cost, and for one concept


def assess(
    model: ConceptModel,
    classifier: Classifier,
    train: Activations | None,
    held_out: Activations,
    encoder: Any,
    cache_dir: Any = None,
    named: dict[str, str | None] | None = None,
) -> None:
    """Give `model` its scores, its concepts' effects and its names' scores. `named` goes into the scores."""
    if len(rows := affordable(held_out, torch.arange(len(held_out)), classifier)) < len(held_out):
        held_out, encoder = held_out.select(rows), encoder[: len(rows)] if isinstance(encoder, np.ndarray) else encoder
    reading, longest = Reading(model, held_out, classifier, cache_dir), 5 * classifier.runner.max_length
    texts = [text for side in (train, held_out) if side is not None for text in side.texts or ()]
    budget = math.inf if train is None else _EFFECTS_SHARE * sum(min(len(joined(text)), longest) for text in texts)
    every, _ = reading, reading.clauses
    if train is not None and Reading(model, train).is_read:
        every = Reading(model, together(train, held_out), classifier)
    measured = deletions(every, budget, _MOST_EDITS)
    found = model.concepts
    if model.of_spans is not None:
        found = renamed_for_classes(found, measured.classed(found))
    measured = measured.with_added(every, found)
    model.set_concepts(found := measured.applied(found))
    if model.of_spans is not None and not model.is_defined and held_out.task in (Task.BINARY, Task.SINGLE_LABEL):
        measured = measured.with_fallback(found, held_out.task.membership(every.data.logits).double().mean(0).numpy())
    model.config.effects = measured.to_dict()
    if classifier._encoder_name and encoder_name(classifier._encoder_name) == (named or {}).get("encoder"):
        encoder = False  # it would judge its own states, and `discover` has said so
    model.config.scores = score(model, held_out, classifier, encoder).to_dict() | (named or {})
    score_names(reading)


def score_names(reading: Reading) -> None:
    model, data = reading.model, reading.data
    if model.is_defined:  # their names are not made of their words
        return
    concepts = model.concepts
    shares = torch.tensor([[concept.class_scores.get(name, 0.0) for name in data.classes] for concept in concepts])
    scores = name_scores(concepts, masked_spans(reading.spans, reading.texts), reading.spans.sides(data.task, shares))
    model.set_concepts(concepts.having(**scores))
