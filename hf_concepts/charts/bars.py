"""Results as bar charts, with matplotlib. None of them touches pyplot or its global state."""

import io
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from .fonts import text_style
from .style import NEUTRAL, fitted, printable


class Bar(NamedTuple):
    name: str
    value: float
    colour: str = NEUTRAL
    low: float = np.nan
    high: float = np.nan


class Chart(Figure):
    """A figure that a notebook shows even if pyplot was never imported."""

    def _repr_png_(self) -> bytes:
        self.savefig(image := io.BytesIO(), format="png", dpi=110)
        return image.getvalue()


def bar_chart(
    title: str, panels: Mapping[str, Sequence[Bar]], keys: dict[str, str], style: str = "{:+.3g}", width: int = 40
) -> Figure:
    """Panels side by side, whose bars have the same names. Each is keyed by what its axis measures.

    Args:
        keys: The legend, as a colour for each meaning.
        style: The format of a value.
        width: The longest name, in letters.
    """
    names = [printable(fitted(bar.name, width)) for bar in next(iter(panels.values()))]
    font = text_style([title, *names, *panels, *keys])
    size = 1 + 0.075 * max(map(len, names), default=0) + max(5, 2.4 * len(panels)), 1.7 + 0.28 * len(names)
    figure = Chart(size, layout="constrained")
    for axes, (measure, bars) in zip(
        figure.subplots(1, len(panels), sharey=True, squeeze=False)[0], panels.items(), strict=True
    ):
        _draw(axes, bars, style)
        axes.set_xlabel(printable(measure), size=9, **font)
    figure.axes[0].set_yticks(range(len(names)), names, size=9, **font)
    figure.axes[0].set_ylim(max(len(names), 1) - 0.4, -0.6)
    figure.suptitle(printable(fitted(title, 90)), x=0.01, ha="left", weight="bold", **font)
    if keys:
        handles = [Patch(color=colour) for colour in keys.values()]
        legend = figure.legend(handles, ["key"] * len(keys), loc="outside lower center", ncols=4, frameon=False)
        for text, meaning in zip(legend.get_texts(), keys, strict=True):
            text.set(text=printable(fitted(meaning, 30)), size=9, **font)
    return figure


def _draw(axes: Axes, bars: Sequence[Bar], style: str) -> None:
    places = range(len(bars))
    axes.barh(places, [bar.value for bar in bars], 0.7, color=[bar.colour for bar in bars] or NEUTRAL)
    axes.hlines(places, [bar.low for bar in bars], [bar.high for bar in bars], color="#1b1f24", linewidth=1)
    for place, bar in enumerate(bars):
        if not np.isnan(bar.value):
            side, end = (-1, np.fmin(bar.low, bar.value)) if bar.value < 0 else (1, np.fmax(bar.high, bar.value))
            where = {"textcoords": "offset points", "ha": "left" if side > 0 else "right", "va": "center"}
            axes.annotate(style.format(bar.value), (end, place), (3 * side, 0), size=8, **where)  # type: ignore[arg-type]
    axes.axvline(0, color=NEUTRAL, linewidth=0.8)
    axes.margins(x=0.18)
    axes.tick_params(left=False, labelsize=9)
    axes.spines[["top", "right", "left"]].set_visible(False)
