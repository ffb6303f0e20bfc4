"""What is measured of concepts on texts that they were not fitted on, and kept with them."""

import math
from typing import Any

import torch

from ..classifier.classifier import Classifier
from ..data.activations import Activations
from ..modeling.model import ConceptModel
from ..modeling.reading import Reading
from ..naming.names import name_scores
from ..scoring.deletions import FEWEST_TEXTS, deletions
from ..scoring.scores import score
from ..text.pairs import joined

_EFFECTS_SHARE = 0.4  # of a read of all the texts, that measuring the effects may cost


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
    model.config.scores = score(model, held_out, classifier, encoder).to_dict() | (named or {})
    reading, longest = Reading(model, held_out, classifier, cache_dir), 5 * classifier.runner.max_length
    texts = [text for side in (train, held_out) if side is not None for text in side.texts or ()]
    budget = math.inf if train is None else _EFFECTS_SHARE * sum(min(len(joined(text)), longest) for text in texts)
    measured = deletions(reading, budget)
    if train is not None and train.clauses is not None and (rare := measured.n < FEWEST_TEXTS).any():
        # A rare concept may be the strongest, and without an effect it would be listed last.
        measured = measured.topped_up(deletions(Reading(model, train, classifier), budget / 4, rare))
    model.config.effects = measured.to_dict()
    model.set_concepts(measured.applied(model.concepts))
    score_names(reading)


def score_names(reading: Reading) -> None:
    model, data = reading.model, reading.data
    if model.is_defined:  # their names are not made of their words
        return
    concepts = model.concepts
    shares = torch.tensor([[concept.class_scores.get(name, 0.0) for name in data.classes] for concept in concepts])
    scores = name_scores(concepts, reading.spans, reading.sides(shares))
    model.set_concepts(concepts.having(**scores))
