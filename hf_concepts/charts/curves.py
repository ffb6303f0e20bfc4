"""The figures of a comparison, with matplotlib. None of them touches pyplot or its global state."""

import base64
import io
from collections.abc import Collection, Mapping
from itertools import cycle
from typing import Any

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from ..modeling.storage.headline import HEADLINE
from .bars import Chart
from .style import NEUTRAL, clipped, colours_for, printable

_TITLES = HEADLINE | {"tvd": ("TVD on removal", ".3f", "")}
_MARKERS = "osD^vP*X<>"  # so that no line depends on its colour alone
_CONTROL = {"color": NEUTRAL, "linestyle": "--"}


def sentencesim_figure(curves: pd.DataFrame, controls: Collection[str] = ()) -> Figure:
    """SentenceSim against the concepts that two texts share. `curves` has a row for each method."""
    if curves.empty:
        raise ValueError("SentenceSim was not measured. Compare again with a sentence encoder.")
    figure = _curves(curves, controls)
    figure.axes[0].set(xlabel="Concepts shared, of each text's five strongest", ylabel="SentenceSim")
    return figure


def segment_figure(curves: pd.DataFrame, controls: Collection[str] = ()) -> Figure:
    """The change in accuracy against the share of a class's concepts removed. `curves` has a row for each method."""
    figure = _curves(curves, controls)
    axes = figure.axes[0]
    axes.set(xlabel="Share of a class's concepts removed", ylabel="Change in accuracy")
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    return figure


def layer_figure(runs: pd.DataFrame) -> Figure:
    """Recovery, live flip rate and ConceptSim by layer, from the `to_frame()` of a sweep."""
    if runs["layer"].nunique() < 2:
        raise ValueError("These runs are all at one layer. Use hc.sweep_layers for this figure.")
    lines = {"concepts": runs[~runs["control"]], "random control": runs[runs["control"]]}
    scores = ("recovery_accuracy", "live_flip_rate", "conceptsim")
    return _panels(lines, ["random control"], "layer", "Layer", scores)


def component_figure(runs: pd.DataFrame) -> Figure:
    """Recovery, TVD and ConceptSim by the SAE's width, with a line for each variant.

    `runs` is a `to_frame()` with the added columns `variant` and `n_latents`.
    """
    lines = {str(name): rows for name, rows in runs.groupby("variant", sort=False)}
    controls = set(runs.loc[runs["control"], "variant"])
    return _panels(lines, controls, "n_latents", "Latents", ("recovery_accuracy", "tvd", "conceptsim"))


def as_address(figure: Figure) -> str:
    """A figure as the address of an image, so that its ids and styles cannot meet a page's."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format="svg", metadata={"Date": None, "Creator": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(buffer.getvalue()).decode()}"


def _curves(curves: pd.DataFrame, controls: Collection[str]) -> Figure:
    figure = Chart(figsize=(7.5, 3.8), layout="constrained")
    axes = figure.subplots()
    for name, style in _styles(list(curves.index), controls).items():
        axes.plot(curves.columns, curves.loc[name], **style)
    axes.set_xticks(curves.columns)
    return _finished(figure, list(curves.index))


def _panels(
    lines: Mapping[str, pd.DataFrame], controls: Collection[str], along: str, title: str, scores: tuple[str, ...]
) -> Figure:
    """A panel for each score that was measured. A line is the mean over the seeds, and its band their range."""
    everything = pd.concat(lines.values())
    steps = list(dict.fromkeys(everything[along]))
    steps = steps if any(isinstance(step, str) for step in steps) else sorted(steps)
    measured = [score for score in scores if everything[score].notna().any()]
    figure = Chart(figsize=(2 + 3 * len(measured), 3.2), layout="constrained")
    places = range(len(steps))
    for axes, score in zip(figure.subplots(1, len(measured), squeeze=False)[0], measured, strict=True):
        for name, style in _styles(list(lines), controls).items():
            values = lines[name].groupby(along, sort=False)[score].agg(["mean", "min", "max"]).reindex(steps)
            axes.plot(places, values["mean"], **style)
            axes.fill_between(places, values["min"], values["max"], color=style["color"], alpha=0.15, linewidth=0)
        every = 1 + len(steps) // 10
        axes.set_xticks(places[::every], [_label(step) for step in steps[::every]])
        axes.set(xlabel=title, ylabel=_TITLES[score][0])
        if "%" in _TITLES[score][1]:
            axes.yaxis.set_major_formatter(PercentFormatter(1))
    return _finished(figure, list(lines))


def _styles(names: list[str], controls: Collection[str]) -> dict[str, dict[str, Any]]:
    colours = colours_for(name for name in names if name not in controls)
    return {
        name: {"marker": marker, "markersize": 5} | (_CONTROL if name in controls else {"color": colours[name]})
        for name, marker in zip(names, cycle(_MARKERS))
    }


def _finished(figure: Figure, names: list[str]) -> Figure:
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
    labels, n_columns = [_label(name) for name in names], 1 + len(names) // 16
    figure.set_figwidth(figure.get_figwidth() + 2.5 * (n_columns - 1))
    figure.legend(figure.axes[0].lines, labels, loc="outside right upper", frameon=False, ncols=n_columns)
    return figure


def _label(name: object) -> str:
    """A name that matplotlib shows as it is, and does not read as mathematics."""
    return printable(clipped(name, 32)).replace("$", r"\$")
