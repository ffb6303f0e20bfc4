"""A projection laid out in pixels, so that no circle or name hides another."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..modeling.membership import Array
from ..modeling.records import Concept
from .palette import NEUTRAL
from .projection import Projection, pie
from .rendering import columns, fitted

_MARGIN = 28
_MARKER = 9  # a prototype's radius
_LETTER, _LINE = 7, 15  # the size of a name's letters

Name = tuple[str, float, float, str]  # the text, a point, and whether that is its "start", "middle" or "end"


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
    dots: dict[str, list[tuple[int, int]]]  # by colour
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
    dots: dict[str, list[tuple[int, int]]] = {}
    for name, (x, y) in zip(projection.text_classes, pixels(projection.texts).round().tolist(), strict=True):
        dots.setdefault(colours.get(name or "", NEUTRAL), []).append((int(x), int(y)))
    rounded, started = (list(map(tuple, points.round(1).tolist())) for points in (centres, origins))
    return MapLayout(
        width=width,
        height=height,
        dots=dots,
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
