"""The bar charts of a model card, as standalone SVG."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from ..charts.style import class_colours
from ..modeling.records import Concept, Concepts
from ..scoring.evaluation import Evaluation
from .page import render

_BARS = 20


@dataclass(frozen=True)
class Reliance:
    """A concept's effect on the scored texts. What was not measured is None."""

    concept: Concept
    active: float  # without scores, on the texts of the fit
    changed: float | None = None  # the share of all decisions that its removal from the state changes
    flips: float | None = None  # the same among the texts where it is active


def _by_reliance(concepts: Sequence[Concept], evaluation: Evaluation | None) -> list[Reliance]:
    """The live concepts by the decisions that their removal changes."""
    rows = [Reliance(concept, concept.activation_rate) for concept in concepts if concept.alive]
    if evaluation is not None:
        scores = evaluation.per_concept[["activation_rate", "global_live_flip_rate", "live_flip_rate"]]
        rows = [
            Reliance(concept, active, *(None if math.isnan(value) else value for value in effects))
            for concept, (active, *effects) in zip(concepts, scores.to_numpy(float).tolist(), strict=True)
            if concept.alive or active
        ]
    return sorted(rows, key=lambda row: (-(row.changed or 0), -row.active))


def reliance_svg(concepts: Sequence[Concept], evaluation: Evaluation | None) -> str:
    """A standalone SVG of the concepts that the classifier relies on most; without scores, the most active."""
    rows = _by_reliance(concepts, evaluation)
    return render(
        "reliance.svg",
        rows=rows[:_BARS],
        n_alive=len(rows),
        widest=max((row.active for row in rows[:_BARS]), default=0) or 1,
        evaluation=evaluation,
        colours=class_colours(concepts),
    )


def effects_svg(concepts: Concepts) -> str:
    """A standalone SVG of the concepts that add most to their class."""
    rows = [concept for concept in concepts.ranked() if concept.effect is not None][:_BARS]
    widest = max((abs(concept.effect or 0) for concept in rows), default=0) or 1
    return render("effects.svg", rows=rows, total=len(concepts), widest=widest, colours=class_colours(concepts))
