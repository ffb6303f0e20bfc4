"""The paper's figures of a concept model: word clouds, and a map of the states."""

import math
from collections import deque
from collections.abc import Iterable, Sequence
from itertools import cycle
from typing import Any, TypeVar

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.lines import Line2D
from matplotlib.patches import Circle, Wedge
from matplotlib.patheffects import withStroke
from matplotlib.textpath import text_to_path

from ..data.activations import Activations
from ..data.counts import whole_number
from ..modeling.model import ConceptModel
from ..modeling.reading import check_states
from ..modeling.records import Concept
from .bars import Chart
from .fonts import text_style
from .maps import Projection, pie, project, spread
from .style import NEUTRAL, class_colours, fitted, printable

MAX_CLOUDS, _CLOUD_WORDS = 200, 20
CLOUD = (230.0, 140.0)  # in points
_INK = "#1b1f24"
_HALO = withStroke(linewidth=3, foreground="white")
_GAP = 7.0
_LEADING = 1.25
_NUMBERED = 100  # concepts, the largest
_LISTED = 30  # concepts whose names fit beside the map

Item = TypeVar("Item")
Word = tuple[str, float, float]  # with its size and its length, in points


def word_clouds(concepts: Sequence[Concept], columns: int = 4) -> Figure:
    """A panel for each of `concepts` that has keywords, each word sized by its weight."""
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


def concept_map(model: ConceptModel, activations: Activations, position: str = "decoder") -> Figure:
    """The states' first two principal components, with each concept as a pie of its class scores.

    A pie's radius follows its mean activation. A triangle marks the mean of each true class, or without
    labels of each predicted class.

    Args:
        position: "decoder" projects each concept's unit direction, as the paper does. "texts" puts it at
            the mean of its texts, which also suits a decoder that is not linear.
    """
    check_states(model, activations)
    projection = project(model, activations, model.encode_all(activations.hidden), position)
    if projection is None:
        raise ValueError(f"These {len(activations)} states do not span a plane. Pass at least three different texts.")
    figure = Chart((10, 6.5), layout="constrained")
    draw_map(figure.add_subplot(), projection, class_colours(model.concepts, activations.classes))
    return figure


def weighted_words(concept: Concept) -> list[tuple[str, float]]:
    """A concept's keywords, heaviest first, each with a weight from 0 to 1."""
    weights = concept.keyword_weights or [1.0] * len(concept.keywords)
    pairs = zip(concept.keywords[:_CLOUD_WORDS], weights, strict=False)
    return [(printable(fitted(word, 24)), min(max(weight, 0), 1)) for word, weight in pairs]


def middle_out(items: Iterable[Item]) -> list[Item]:
    """The first item in the middle, and the others to its sides in turn."""
    row: deque[Item] = deque()
    for place, item in enumerate(items):
        row.append(item) if place % 2 else row.appendleft(item)
    return list(row)


def draw_cloud(axes: Axes, concept: Concept, colour: str, style: dict[str, Any]) -> None:
    """Draw in axes that are `CLOUD` points in size. Words shrink together until they fit."""
    width, height = CLOUD
    words = []
    for word, weight in weighted_words(concept):
        font = FontProperties(family=style["family"], size=9 + 17 * weight)
        words.append((word, font.get_size(), text_to_path.get_text_width_height_descent(word, font, False)[0]))
    for scale in 0.93 ** np.arange(40):
        room = (width - _GAP) / scale
        lines: list[list[Word]] = []
        for entry in words:
            line = next((line for line in lines if _length([*line, entry]) <= room), None)
            lines.append([entry]) if line is None else line.append(entry)
        tall = sum(line[0][1] for line in lines) * _LEADING * scale
        if tall <= height - _GAP and all(_length(line) <= room for line in lines):
            break
    y, inks = (height + tall) / 2, cycle([_INK, tuple(0.75 * np.array(to_rgb(colour)))])  # so that phrases stand apart
    for line in middle_out(lines):
        x, step = (width - _length(line) * scale) / 2, line[0][1] * _LEADING * scale
        for (word, size, length), ink in zip(middle_out(line), inks, strict=False):
            axes.text(x + length * scale / 2, y - 0.75 * step, word, size=size * scale, ha="center", c=ink, **style)
            x += (length + _GAP) * scale
        y -= step
    axes.set(xlim=(0, width), ylim=(0, height), xticks=[], yticks=[])
    axes.spines[:].set(color=colour, linewidth=1.5)
    title = f"{concept.index}  {fitted(concept.name, 28)}" + (
        f" ({fitted(concept.label, 12)})" if concept.label else ""
    )
    axes.set_title(printable(title), size=9, loc="left", **style)


def _length(line: list[Word]) -> float:
    return sum(length for _, _, length in line) + _GAP * (len(line) - 1)


def draw_map(axes: Axes, projection: Projection, colours: dict[str, str]) -> None:
    concepts, places = projection.concepts, projection.places
    dots = [colours.get(name or "", NEUTRAL) for name in projection.text_classes]
    axes.scatter(projection.texts[:, 0], projection.texts[:, 1], c=dots, s=5, alpha=0.25, linewidths=0)
    extent = np.concatenate([projection.texts, places, *([centre] for centre in projection.prototypes.values())])
    unit = np.ptp(extent, axis=0).max() / 600  # about a pixel
    radii = 22 * projection.sizes
    for at in np.argsort(-radii):
        centre, radius = tuple(places[at]), unit * radii[at]
        for colour, start, end in pie(concepts[at], colours):
            axes.add_patch(Wedge(centre, radius, 90 - 360 * end, 90 - 360 * start, facecolor=colour))
        axes.add_patch(Circle(centre, radius, fill=False, edgecolor=_INK, linewidth=0.5))
    # The pies stay in their places, and their numbers make room.
    numbered, corner = np.argsort(-radii)[:_NUMBERED], extent.min(0) - 50 * unit
    origins = np.tile((places[numbered] - corner) / unit, (2, 1))
    spots = spread(origins, np.array([*[8] * len(numbered), *radii[numbered]]), len(numbered), np.array([700, 700]))
    for at, spot in zip(numbered, corner + unit * spots, strict=False):
        axes.plot(*np.stack([places[at], spot]).T, color=NEUTRAL, linewidth=0.6, zorder=0.5)
        axes.text(spot[0], spot[1], str(concepts[at].index), size=8, ha="center", va="center", path_effects=[_HALO])
    for name, (x, y) in projection.prototypes.items():
        axes.scatter(x, y, marker="^", s=110, color=colours[name], edgecolors=_INK, zorder=3)
    _draw_legend(axes, concepts, colours)
    first, second = (f"Component {n + 1} ({share:.0%} of the variance)" for n, share in enumerate(projection.explained))
    axes.set(xlabel=first, ylabel=second)
    axes.set_aspect("equal", adjustable="datalim")
    axes.spines[["top", "right"]].set_visible(False)


def _draw_legend(axes: Axes, concepts: list[Concept], colours: dict[str, str]) -> None:
    style = text_style([*colours, *(concept.name for concept in concepts)])
    named = {name: colour for name, colour in colours.items() if colour != NEUTRAL}
    keys = [("^", colour, name) for name, colour in named.items()]
    keys += [("^", NEUTRAL, "other classes")] * (len(named) < len(colours))
    if len(concepts) <= _LISTED:
        keys += [("o", colours.get(c.label or "", NEUTRAL), f"{c.index}  {c.name}") for c in concepts]
    handles = [Line2D([], [], marker=marker, color=colour, linestyle="") for marker, colour, _ in keys]
    legend = axes.legend(
        handles, ["key"] * len(keys), loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize=8
    )
    for text, (*_, name) in zip(legend.get_texts(), keys, strict=True):
        text.set(text=printable(fitted(name, 36)), **style)
