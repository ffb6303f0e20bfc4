"""Texts, classes and concepts on the first two principal components of the states, and their places in pixels."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from sklearn.decomposition import PCA
from sklearn.neighbors import NearestNeighbors
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch import Tensor

from ..data.activations import Activations
from ..data.arrays import Array
from ..data.task import is_labelled
from ..modeling.model import ACTIVE, ConceptModel
from ..modeling.records import Concept
from .style import NEUTRAL, columns, fitted

POSITIONS = ("decoder", "texts")
_FITTED = 5000  # states behind the components
_DRAWN = 1500
_NEIGHBOURS = 4
_MARGIN = 28
_MARKER = 9  # a prototype's radius
_LETTER, _LINE = 7, 15  # the size of a name's letters

Name = tuple[str, float, float, str]  # the text, a point, and whether that is its "start", "middle" or "end"


@dataclass(frozen=True)
class Projection:
    """Each place is a pair of coordinates. Only the concepts that are active on some text have one."""

    texts: Array  # the places of those that are drawn, [n, 2]
    text_classes: list[str | None]  # as predicted; of several labels, the likeliest
    prototypes: dict[str, Array]  # each class's mean
    by_true_labels: bool  # whether those classes are the true ones, or the predicted
    concepts: list[Concept]
    places: Array
    sizes: Array  # mean activation, as a share of the largest
    explained: Array  # each component's share of the variance


@torch.no_grad()
def project(
    model: ConceptModel, data: Activations, codes: Tensor, position: str, whole: bool = False
) -> Projection | None:
    """Project unit states with standardised coordinates. None if they do not span a plane.

    A concept lies where its unit `"decoder"` direction falls, or at the mean of its `"texts"`, each
    weighted by its activation. A sample of the texts is drawn, or with `whole` all of them, in order.
    """
    if position not in POSITIONS:
        raise ValueError(f"Unknown position {position!r}. Choose one of: {', '.join(POSITIONS)}.")
    rows = torch.randperm(len(data), generator=torch.Generator().manual_seed(0))[:_FITTED]
    unit = F.normalize(data.hidden[rows], dim=1).numpy()
    if len(unit) < 3 or (np.ptp(unit, axis=0) > 1e-6).sum() < 2:
        return None
    plane = make_pipeline(StandardScaler(), PCA(2, svd_solver="randomized", random_state=0)).fit(unit)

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
    drawn, sizes = torch.arange(len(data)) if whole else rows[:_DRAWN], codes.abs().mean(0)
    likeliest = data.task.decision_logits(data.logits[drawn]).argmax(1).tolist()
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


def neighbours(states: Tensor) -> list[list[int]]:
    """For each state, the others that point most nearly its way from their mean."""
    search = NearestNeighbors(n_neighbors=min(_NEIGHBOURS, len(states) - 1), algorithm="brute")
    return list(search.fit(F.normalize(states - states.mean(0), dim=1)).kneighbors(return_distance=False).tolist())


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
    return data.labels > 0 if data.task.is_multi_label else data.labels[:, None] == torch.arange(len(data.classes))


@dataclass(frozen=True)
class Disc:
    concept: Concept
    centre: tuple[float, float]
    origin: tuple[float, float]  # where it lay before it made room for others
    radius: float
    slices: list[tuple[str, float, float]]


@dataclass(frozen=True)
class MapLayout:
    width: int
    height: int
    places: list[list[int]]  # of the texts
    shades: list[str]  # their colours
    prototypes: dict[str, tuple[float, float]]
    discs: list[Disc]
    names: list[Name]


def lay_out(
    projection: Projection, order: list[int], colours: dict[str, str], width: int, height: int, named: bool
) -> MapLayout:
    """Lay out the concepts with the indices `order`. The earlier ones have first claim to room for a name."""
    where = {concept.index: place for place, concept in enumerate(projection.concepts)}
    shown = [where[index] for index in order if index in where]
    classes = [name for name in projection.prototypes if colours.get(name, NEUTRAL) != NEUTRAL]
    anchors = np.array([*projection.places[shown], *(projection.prototypes[name] for name in classes)]).reshape(-1, 2)
    extent = np.concatenate([np.quantile(projection.texts, [0.002, 0.998], axis=0), anchors])
    size, margin = np.array([width, height]), np.array([_MARGIN + 70 * named, _MARGIN])

    def pixels(points: Array) -> Array:
        share = (points - extent.min(0)) / np.maximum(np.ptp(extent, axis=0), 1e-6)
        return margin + np.stack([share[:, 0], 1 - share[:, 1]], axis=1) * (size - 2 * margin)

    largest = min(22.0, 0.2 * (width * height / max(len(shown), 1)) ** 0.5)
    radii = np.array([*np.maximum(largest * np.sqrt(projection.sizes[shown]), largest / 2), *[_MARKER] * len(classes)])
    origins = pixels(anchors)
    centres = spread(origins, radii, len(shown), size)
    concepts = [projection.concepts[place] for place in shown]
    rounded, started = (list(map(tuple, points.round(1).tolist())) for points in (centres, origins))
    return MapLayout(
        width=width,
        height=height,
        places=pixels(projection.texts).clip(4, size - 4).round().astype(int).tolist(),
        shades=[colours.get(name or "", NEUTRAL) for name in projection.text_classes],
        prototypes=dict(zip(classes, rounded[len(shown) :], strict=True)),
        discs=[
            Disc(concept, rounded[at], started[at], round(float(radii[at]), 1), pie(concept, colours))
            for at, concept in enumerate(concepts)
        ],
        names=list(_names(concepts, centres, radii, size)) if named else [],
    )


def spread(origins: Array, radii: Array, n_movable: int, size: Array) -> Array:
    """Push the first `n_movable` circles away from those that they overlap."""
    centres = origins.astype(float)
    centres[:n_movable] += np.random.default_rng(0).normal(0, 0.01, (n_movable, 2))  # parts those that coincide
    edge = radii[:n_movable, None] + 2
    for _ in range(300):
        apart = centres[:n_movable, None] - centres
        distance = np.maximum(np.hypot(apart[..., 0], apart[..., 1]), 1e-9)
        overlap = np.maximum(edge + radii + 1 - distance, 0)
        np.fill_diagonal(overlap, 0)
        if overlap.max(initial=0) < 1:
            break
        push = np.einsum("ij,ijk->ik", overlap / distance / 2, apart).clip(-edge, edge)
        centres[:n_movable] = (centres[:n_movable] + push).clip(edge, size - edge)
    return centres


def _names(concepts: list[Concept], centres: Array, radii: Array, size: Array) -> Iterator[Name]:
    """Each name beside its circle, on the first side with room; a name with none is left out."""
    sides = np.array([(1, 0), (-1, 0), (0, -1), (0, 1), (1, -0.8), (1, 0.8), (-1, -0.8), (-1, 0.8)])
    boxes, halves = centres, np.stack([radii, radii], axis=1)
    for concept, centre, radius in zip(concepts, centres, radii, strict=False):
        words = concept.name.split(", ")
        for name in (fitted(", ".join(words[:count]), 34) for count in (len(words), 2, 1)):
            half = np.array([columns(name) * _LETTER, _LINE]) / 2
            options = centre + sides * (half + radius + 3)
            clear = (np.abs(options[:, None] - boxes) >= half + halves).any(2).all(1)
            clear &= ((options >= half) & (options <= size - half)).all(1)
            if clear.any():
                (x, y), side = options[clear.argmax()].tolist(), int(sides[clear.argmax(), 0])
                boxes, halves = np.vstack([boxes, (x, y)]), np.vstack([halves, half])
                yield name, round(x - side * float(half[0]), 1), round(y, 1), ("end", "middle", "start")[side + 1]
                break
