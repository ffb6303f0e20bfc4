"""How much the classifier relies on each concept."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from ..modeling.records import Concept
from ..scoring.evaluation import Evaluation
from .palette import COLOURS, colours_for


@dataclass(frozen=True)
class Reliance:
    """A concept's effect on the scored texts. What was not measured is None."""

    concept: Concept
    active: float  # without scores, on the texts of the fit
    changed: float | None = None  # the share of all decisions that its removal changes
    flips: float | None = None  # the same among the texts where it is active
    conceptsim: float | None = None


def ranked(concepts: Sequence[Concept], evaluation: Evaluation | None) -> list[Reliance]:
    """The live concepts, by the decisions that their removal changes and then by how often they are active."""
    rows = [Reliance(concept, concept.activation_rate) for concept in concepts if concept.alive]
    if evaluation is not None:
        names = ["activation_rate", "global_live_flip_rate", "live_flip_rate", "conceptsim"]
        scores = evaluation.per_concept[names].to_numpy(float).tolist()
        rows = [
            Reliance(concept, active, *(None if math.isnan(value) else value for value in effects))
            for concept, (active, *effects) in zip(concepts, scores, strict=True)
            if concept.alive or active
        ]
    return sorted(rows, key=lambda row: (-(row.changed or 0), -row.active))


def class_colours(concepts: Sequence[Concept], classes: Sequence[str] = ()) -> dict[str, str]:
    """A colour for each class, the same before and after a checkpoint has sorted their names.

    Where there are too few colours, the classes with the most concepts get them.
    """
    counts = Counter(concept.label for concept in concepts if concept.label is not None)
    names = sorted({*classes, *counts, *(name for concept in concepts for name in concept.class_scores)})
    return colours_for(names if len(names) <= len(COLOURS) else sorted(names, key=lambda name: -counts[name]))
