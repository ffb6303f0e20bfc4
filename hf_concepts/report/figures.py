"""Figures of a concept model. matplotlib is imported only to draw one, and pyplot never."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ..charts.style import NEUTRAL, class_colours
from ..data.activations import Activations
from ..data.counts import whole_number
from ..modeling.model import ConceptModel
from ..modeling.reading import check_states
from ..modeling.records import Concept, Concepts
from ..scoring.evaluation import Evaluation
from .maps import project
from .page import render

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_CLOUDS = 200
_BARS = 20


def word_clouds(concepts: Sequence[Concept], columns: int = 4) -> "Figure":
    """A panel for each of `concepts` that has keywords, each word sized by its weight."""
    from ..charts.bars import Chart
    from ..charts.fonts import text_style
    from .plots import CLOUD, draw_cloud

    shown = [concept for concept in concepts if concept.keywords]
    if not shown:
        raise ValueError("None of these concepts has keywords. Fit on Activations that hold their texts.")
    if len(shown) > MAX_CLOUDS:
        raise ValueError(f"{len(shown)} word clouds are too many for one figure. Pass at most {MAX_CLOUDS} concepts.")
    columns = min(whole_number("columns", columns), len(shown))
    rows, (width, height) = math.ceil(len(shown) / columns), (CLOUD[0] + 16, CLOUD[1] + 32)
    figure = Chart((columns * width / 72, rows * height / 72))
    colours = class_colours(concepts)
    style = text_style(text for concept in shown for text in (concept.name, concept.label or "", *concept.keywords))
    for place, concept in enumerate(shown):
        row, column = divmod(place, columns)
        corner = ((column + 8 / width) / columns, (rows - 1 - row + 8 / height) / rows)
        axes = figure.add_axes((*corner, CLOUD[0] / width / columns, CLOUD[1] / height / rows))
        draw_cloud(axes, concept, colours.get(concept.label or "", NEUTRAL), style)
    return figure


def concept_map(model: ConceptModel, activations: Activations, position: str = "decoder") -> "Figure":
    """The states' first two principal components, with each concept as a pie of its class scores.

    A pie's radius follows its mean activation. A triangle marks the mean of each true class, or without
    labels of each predicted class.

    Args:
        position: "decoder" projects each concept's unit direction, as the paper does. "texts" puts it at
            the mean of its texts, which also suits a decoder that is not linear.
    """
    from ..charts.bars import Chart
    from .plots import draw_map

    check_states(model, activations)
    projection = project(model, activations, model.encode_all(activations.hidden), position)
    if projection is None:
        raise ValueError(f"These {len(activations)} states do not span a plane. Pass at least three different texts.")
    figure = Chart((10, 6.5), layout="constrained")
    draw_map(figure.add_subplot(), projection, class_colours(model.concepts, activations.classes))
    return figure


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
