"""Texts, classes and concepts on the first two principal components of the states."""

from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch import Tensor

from ..data.activations import Activations
from ..data.task import Task, is_labelled
from ..modeling.membership import Array
from ..modeling.model import ACTIVE, ConceptModel
from ..modeling.records import Concept
from .palette import NEUTRAL

POSITIONS = ("decoder", "texts")
_FITTED = 5000  # states behind the components
_DRAWN = 1500


@dataclass(frozen=True)
class Projection:
    """Each place is a pair of coordinates. Only the concepts that are active on some text have one."""

    texts: Array  # a sample of them, [n, 2]
    text_classes: list[str | None]  # as predicted; of several labels, the likeliest
    prototypes: dict[str, Array]  # each class's mean
    by_true_labels: bool  # whether those classes are the true ones, or the predicted
    concepts: list[Concept]
    places: Array
    sizes: Array  # mean activation, as a share of the largest
    explained: Array  # each component's share of the variance


@torch.no_grad()
def project(model: ConceptModel, data: Activations, codes: Tensor, position: str) -> Projection | None:
    """Project unit states with standardised coordinates. None if they do not span a plane.

    A concept lies where its unit `"decoder"` direction falls, or at the mean of its `"texts"`, each
    weighted by its activation.
    """
    if position not in POSITIONS:
        raise ValueError(f"Unknown position {position!r}. Choose one of: {', '.join(POSITIONS)}.")
    rows = torch.randperm(len(data), generator=torch.Generator().manual_seed(0))[:_FITTED]
    fitted = F.normalize(data.hidden[rows], dim=1).numpy()
    if len(fitted) < 3 or (np.ptp(fitted, axis=0) > 1e-6).sum() < 2:
        return None
    plane = make_pipeline(StandardScaler(), PCA(2, svd_solver="randomized", random_state=0)).fit(fitted)

    def place(states: Tensor) -> Tensor:
        parts = [plane.transform(F.normalize(chunk, dim=1).numpy()) for chunk in states.split(4096)]
        return torch.from_numpy(np.concatenate(parts)).float()

    points, active = place(data.hidden), (codes.abs() > ACTIVE).any(0)
    if position == "decoder":
        places = place(_directions(model, data.hidden[rows].norm(dim=1).mean()))
    else:
        places = _means(points, torch.where((codes > ACTIVE).any(0), codes.clamp(min=0), codes.abs()))
    by_true_labels = data.labels is not None and bool(is_labelled(data.labels).any())
    member = _true_membership(data) if by_true_labels else data.task.membership(data.logits)
    centres = zip(data.classes, _means(points, member.float()).numpy(), member.any(0), strict=True)
    drawn, sizes = rows[:_DRAWN], codes.abs().mean(0)
    likeliest = data.task.class_logits(data.logits[drawn]).argmax(1).tolist()
    decided = data.task.membership(data.logits[drawn]).any(1).tolist()
    return Projection(
        texts=points[drawn].numpy(),
        text_classes=[data.classes[index] if given else None for index, given in zip(likeliest, decided, strict=True)],
        prototypes={name: centre for name, centre, present in centres if present},
        by_true_labels=by_true_labels,
        concepts=[concept for concept in model.concepts if active[concept.index]],
        places=places[active].numpy(),
        sizes=(sizes[active] / sizes.max()).numpy(),
        explained=plane[-1].explained_variance_ratio_,
    )


def pie(concept: Concept, colours: dict[str, str]) -> list[tuple[str, float, float]]:
    """A concept's class scores as slices: a colour, and where it starts and ends, in turns."""
    shares: dict[str, float] = {}
    for name, share in concept.class_scores.items():
        colour = colours.get(name, NEUTRAL)
        shares[colour] = shares.get(colour, 0) + share
    ordered = sorted(((s, colour) for colour, s in shares.items() if s > 0), reverse=True) or [(1.0, NEUTRAL)]
    ends = np.cumsum([share for share, _ in ordered]).tolist()
    return [(colour, end - share, end) for (share, colour), end in zip(ordered, ends, strict=True)]


def _means(points: Tensor, weights: Tensor) -> Tensor:
    return weights.T @ points / weights.sum(0).clamp(min=1e-30)[:, None]


def _directions(model: ConceptModel, norm: Tensor) -> Tensor:
    """What one unit of each concept adds to a state, `[concepts, d]`."""
    count = model.config.n_concepts
    units = model.as_input(F.pad(torch.eye(count), (0, 0, 0, 1)), count)
    states = model.decode(units, norm.expand(count + 1).to(units)).float().cpu()
    return states[:-1] - states[-1]


def _true_membership(data: Activations) -> Tensor:
    assert data.labels is not None
    return data.labels > 0 if data.task is Task.MULTI_LABEL else data.labels[:, None] == torch.arange(len(data.classes))
