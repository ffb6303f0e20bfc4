"""The figure of each result. One shows the `MOST` largest rows of its table, and says so if there are more."""

import textwrap
from collections.abc import Sequence
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from ..data.task import SCORE_CLASSES
from ..modeling.records import Concept
from ..modeling.storage.headline import HEADLINE
from .bars import Bar, bar_chart
from .style import COLOURS, NEUTRAL, colours_for

MOST = 30
_FOR, _AGAINST, _FLAGGED = COLOURS[0], COLOURS[1], COLOURS[5]
_COMPARED = ("conceptsim", "recovery_accuracy", "live_flip_rate")


def concepts_figure(concepts: Sequence[Concept], effects: pd.DataFrame | None) -> Figure:
    """Each concept's effect on its own class, or without effects how often it is active."""
    own = {(concept.index, concept.label) for concept in concepts if concept.effect is not None}
    if effects is not None and own:
        rows = effects[[pair in own for pair in zip(effects["concept"], effects["label"], strict=True)]]
        return _deletions(rows, effects, -1, "What the classifier decides by", "Raises")
    frame = pd.DataFrame([vars(concept) for concept in concepts if concept.alive], columns=list(vars(concepts[0])))
    colours = _class_colours(frame["label"])
    rows, title = _largest(frame, "activation_rate", "The most active concepts")
    bars = [Bar(row.name, 100 * row.activation_rate, colours.get(row.label, NEUTRAL)) for row in rows]
    return bar_chart(title, {"Share of texts (%)": bars}, _legend(colours, rows), "{:.0f}")


def effects_figure(table: pd.DataFrame) -> Figure:
    """For each concept, the class that its deletion lowers most."""
    rows = table.dropna(subset="effect").sort_values("effect", kind="stable").drop_duplicates("concept")
    return _deletions(rows, table, 1, "What deleting each concept does", "Change in")


def _deletions(chosen: pd.DataFrame, table: pd.DataFrame, sign: int, title: str, verb: str) -> Figure:
    (scale, style), colours = _unit(table), _class_colours(table["label"])
    rows, title = _largest(chosen, "effect", title)
    bars = [_bar(row, _named(row, colours), row.effect, colours[row.label], sign * scale) for row in rows]
    measure = "the probability of the class, in points" if scale > 1 else "the score, in the direction of the class"
    return bar_chart(title, {f"{verb} {measure}": bars}, _legend(colours, rows), style)


def swaps_figure(table: pd.DataFrame) -> Figure:
    """The terms' effects on the class that one of them raises most."""
    scale, style = _unit(table)
    label = "" if table.empty else table["label"].iloc[table["effect"].argmax()]
    rows, title = _largest(table[table["label"] == label], "effect", f"What each term does to “{label}”")
    rows.sort(key=lambda row: -row.effect)
    bars = [_bar(row, row.term, row.effect, _FLAGGED if row.flagged else NEUTRAL, scale) for row in rows]
    measure = "Change in its probability, in points" if scale > 1 else "Change in the score, in that direction"
    return bar_chart(title, {measure: bars}, {"flagged": _FLAGGED, "not flagged": NEUTRAL}, style)


def drift_figure(table: pd.DataFrame) -> Figure:
    return _tested(table, "change", "How the concepts drifted", "Change in the share of texts, in points", "{:+.1f}")


def errors_figure(table: pd.DataFrame) -> Figure:
    return _tested(table, "error_rate", "Where the classifier errs", "Mistakes among its texts (%)", "{:.0f}")


def _tested(table: pd.DataFrame, column: str, title: str, measure: str, style: str) -> Figure:
    rows, title = _largest(table, column, title)
    rows.sort(key=lambda row: -getattr(row, column))
    bars = [_bar(row, row.name, getattr(row, column), _FLAGGED if row.significant else NEUTRAL, 100) for row in rows]
    return bar_chart(title, {measure: bars}, {"significant": _FLAGGED, "may be chance": NEUTRAL}, style)


def evidence_figure(title: str, sentence: str, edits: Sequence[tuple[str, float, int]], label: str | None) -> Figure:
    """The probability of `label`, or else a score, after each edit. Its side is 1 for evidence, -1 against, or 0."""
    scale, style, measure = (1, "{:.3g}", "Score") if label is None else (100, "{:.1f}", f"Probability of {label} (%)")
    bars = [Bar(name, scale * value, (NEUTRAL, _FOR, _AGAINST)[side]) for name, value, side in edits]
    keys = {"evidence": _FOR, "against it": _AGAINST} if any(side < 0 for *_, side in edits) else {}
    return bar_chart(title, {"\n".join([measure, "", *textwrap.wrap(sentence, 70)]): bars}, keys, style, width=55)


def comparison_figure(runs: pd.DataFrame) -> Figure:
    """A panel for each main score: its mean over the seeds, with their range. `runs` is a `to_frame()`."""
    titles = {"match": "Match"} | {name: HEADLINE[name][0] for name in _COMPARED} | {"stability": "Stability"}
    groups, panels = runs.groupby("name", sort=False), {}
    for score, title in titles.items():
        if score in runs and runs[score].notna().any():
            panels[title] = [
                Bar(
                    str(name),
                    own[score].mean(),
                    NEUTRAL if own["control"].any() else _FOR,
                    *own[score].agg(["min", "max"]),
                )
                for name, own in groups
            ]
    return bar_chart("The methods beside the random control", panels, {}, "{:.2f}")


def _largest(table: pd.DataFrame, column: str, title: str) -> tuple[list[Any], str]:
    known = table.dropna(subset=column).sort_values(column, key=abs, ascending=False, kind="stable")
    return list(known[:MOST].itertuples()), title + f" (the largest {MOST} of {len(known):,})" * (len(known) > MOST)


def _bar(row: Any, name: str, value: float, colour: str, scale: float) -> Bar:
    return Bar(name, scale * value, colour, *sorted((scale * row.low, scale * row.high)))


def _unit(table: pd.DataFrame) -> tuple[int, str]:
    """The factor and the format of an effect: a score's stays as it is, and a probability's is in points."""
    return (1, "{:+.3g}") if table["label"].isin(SCORE_CLASSES).all() else (100, "{:+.0f}")


def _class_colours(labels: pd.Series) -> dict[str, str]:
    """As in the report. Where the colours would run out, the classes are named instead."""
    names = sorted(labels.dropna().unique())
    return colours_for(names) if len(names) <= len(COLOURS) else dict.fromkeys(names, NEUTRAL)


def _named(row: Any, colours: dict[str, str]) -> str:
    return f"{row.label}: {row.name}" if colours[row.label] == NEUTRAL else str(row.name)


def _legend(colours: dict[str, str], rows: list[Any]) -> dict[str, str]:
    return {name: colour for name, colour in colours.items() if colour != NEUTRAL and name in {r.label for r in rows}}
