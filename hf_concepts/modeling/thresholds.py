"""Where an activation counts as strong, and which class a concept belongs to."""

from collections.abc import Sequence

import numpy as np
from torch import Tensor

from ..data.arrays import Array, as_array
from .records import Concept


def natural_break(values: Array) -> float | None:
    """Jenks' break into two classes: the largest value of the lower one. None for constant values."""
    ordered = np.sort(as_array(values))
    if ordered[0] == ordered[-1]:
        return None
    sizes = np.arange(1, len(ordered))
    between = np.cumsum(ordered - ordered.mean())[:-1] ** 2 / (sizes * sizes[::-1])
    between = np.where(ordered[:-1] < ordered[1:], between, -1)
    # Equally good breaks are told apart as jenkspy does it, by the rounding of its own sums.
    tied = np.flatnonzero(between >= between.max() * (1 - 1e-12))
    return float(ordered[min(tied, key=lambda last: _scatter(ordered[: last + 1]) + _scatter(ordered[last + 1 :]))])


def _scatter(ordered: Array) -> float:
    return float(np.cumsum(ordered[::-1] ** 2)[-1] - np.cumsum(ordered[::-1])[-1] ** 2 / len(ordered))


def members(activations: Array) -> tuple[Array, list[float | None]]:
    """Which texts lie above each concept's break, `[n, concepts]`, and the breaks."""
    breaks = [natural_break(column) for column in activations.T]
    return activations > np.array([np.inf if value is None else value for value in breaks]), breaks


def class_scores(codes: Tensor, membership: Tensor) -> Tensor:
    """`[concepts, classes]`: a concept's mean magnitude in each class, over the sum of those means."""
    means = codes.abs().double().T @ membership.double() / membership.sum(0).clamp(min=1)
    return means / means.sum(1, keepdim=True).clamp(min=1e-300)


def segments(concepts: Sequence[Concept], classes: Sequence[str]) -> dict[str, list[int]]:
    """The live concepts of each class: those that have it as their `label`."""
    return {name: [concept.index for concept in concepts if concept.label == name] for name in classes}
