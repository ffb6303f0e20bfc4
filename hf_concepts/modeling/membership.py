"""Which texts have a concept, and which class a concept belongs to."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..classifier.identity import same_weights
from ..data.activations import Activations
from .model import ConceptModel
from .reading import Reading
from .records import Concept

Array = NDArray[Any]


def as_array(values: Any) -> Array:
    return np.asarray(values.detach().cpu().double() if isinstance(values, torch.Tensor) else values, np.float64)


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


def membership(model: ConceptModel, data: Activations) -> tuple[Array, Array]:
    """The activations `[n, concepts]`, and whether each text has each concept: lies above its threshold.

    The thresholds are those of the fit, so that they mean the same on any set of texts. Where concepts are
    read from clauses and `data` holds those, a text has the concepts of its clauses.
    """
    check_states(model, data)
    if model.reads_clauses and data.clauses is not None:
        reading = Reading.of(model, data, data.clauses)
        return reading.codes.numpy(), reading.member.numpy()
    codes = model.encode_all(data.hidden).numpy()
    if model.config.concepts is None:
        return codes, members(codes)[0]
    return codes, codes > np.array([np.inf if c.threshold is None else c.threshold for c in model.concepts])


def class_scores(codes: Tensor, membership: Tensor) -> Tensor:
    """`[concepts, classes]`: a concept's mean magnitude in each class, over the sum of those means."""
    means = codes.abs().double().T @ membership.double() / membership.sum(0).clamp(min=1)
    return means / means.sum(1, keepdim=True).clamp(min=1e-300)


def segments(concepts: Sequence[Concept], classes: Sequence[str]) -> dict[str, list[int]]:
    """The live concepts of each class: those that are more active on it than on any other."""
    return {name: [concept.index for concept in concepts if concept.label == name] for name in classes}


def check_states(model: ConceptModel, data: Activations) -> None:
    """Refuse states of another shape than the model's, and warn of those from another classifier or layer."""
    if not isinstance(data, Activations):
        raise TypeError(f"Expected Activations, got {type(data).__name__}. Use classifier.activations(texts).")
    if data.hidden.shape[1] != model.config.hidden_size:
        raise ValueError(
            f"These concepts take states of width {model.config.hidden_size}, not {data.hidden.shape[1]}. "
            "Use the classifier that they were fitted on."
        )
    ours, theirs = model.config.source, data.source
    if (
        ours
        and theirs
        and not (same_weights(ours["fingerprint"], theirs["fingerprint"]) and ours["layer"] == theirs["layer"])
    ):
        warnings.warn(
            "These states come from other weights or another layer than the concepts were fitted on "
            f"({ours.get('id')}, layer {ours['layer']!r}), so the concepts may mean nothing here.",
            stacklevel=3,
        )
