"""Figures of a concept model."""

from collections.abc import Sequence

from ..analysis.evaluation import Evaluation
from ..modeling.records import Concept
from .palette import NEUTRAL
from .reliance import class_colours, ranked
from .rendering import render

_BARS = 20


def reliance_svg(concepts: Sequence[Concept], evaluation: Evaluation | None) -> str:
    """A standalone SVG of the concepts that the classifier relies on most; without scores, the most active."""
    rows = ranked(concepts, evaluation)
    return render(
        "reliance.svg",
        rows=rows[:_BARS],
        n_alive=len(rows),
        widest=max((row.active for row in rows[:_BARS]), default=0) or 1,
        evaluation=evaluation,
        colours=class_colours(concepts),
        neutral=NEUTRAL,
    )
