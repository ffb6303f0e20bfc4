"""What a repair changed on held-out texts, for a terminal, a program and a model card."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
from huggingface_hub import ModelCardData
from torch import Tensor

from ..data.activations import Activations
from ..data.arrays import Array
from ..data.chance import FALSE_DISCOVERY_RATE
from ..data.task import Task, is_labelled
from ..files.hub import is_hub_id
from ..modeling.storage.card import as_text
from ..text.display import inert
from .editing import EditResult, edit_result

LIMITS = (
    "A repair takes an influence out and teaches nothing new: the copy was trained towards the original's own "
    "predictions, and has its other faults. Other wordings may still sway it, and where what was taken out was "
    "real evidence, it is lost."
)
_LEAST_SWAY = 0.01  # of probability: below it there is nothing to take out
_LEAST_KEPT = 0.9  # of the decisions that a repair was not meant to change
_LOST = 5  # a class is lost if it was given at least this many times, and is now given this many times less often


@dataclass(frozen=True)
class Sway:
    """Pairs of logits that a repair should bring together, before and after it, and the term behind each row."""

    before: tuple[Tensor, Tensor]
    after: tuple[Tensor, Tensor]
    names: Sequence[str] = ()
    terms: Sequence[int] = ()
    deleted: bool = False  # whether the terms have no stand-in


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class RepairReport:
    """Before and after a repair, on texts that it was not fitted on. Shares are fractions.

    Attributes:
        summary: By measure: what it is `about`, `before`, `after`, and the `n` texts behind it.
        terms: By term: how far it moves the probabilities, `before` and `after`, on `n` texts.
        worse: A sentence for each thing that got worse, by chance or not.
        alarms: Those that should stop you from shipping it unread. Each is also given as a warning.
        changed, fixed, broken: The held-out rows of `texts` whose decision changed, went from wrong to right,
            and from right to wrong. The last two are None without labels.
    """

    aim: str
    method: str
    summary: pd.DataFrame
    terms: pd.DataFrame
    worse: list[str]
    alarms: list[str]
    changed: list[int]
    fixed: list[int] | None
    broken: list[int] | None

    @classmethod
    def of(
        cls, aim: str, method: str, data: Activations, after: Tensor, rows: list[int], touched: list[bool], sway: Sway
    ) -> "RepairReport":
        """`data` holds the held-out `rows` as the original reads them; `touched` ones are meant to change."""
        measures = _sway_measures(data.task, sway) | _text_measures(data, after, np.array(touched))
        summary = pd.DataFrame(
            [(key, about, old.mean(), new.mean(), len(old)) for key, (about, old, new) in measures.items() if len(old)],
            columns=["measure", "about", "before", "after", "n"],
        ).set_index("measure")
        terms, result = _by_term(data.task, sway), edit_result(data, after)
        alarms = _alarms(summary, result, method, sway.deleted) + _lost_classes(data, after, sway)
        found = {name: getattr(result, name) for name in ("changed", "fixed", "broken")}
        found = {name: places and [rows[place] for place in places] for name, places in found.items()}
        worse = alarms + _worse(summary, terms, result)
        return cls(aim=aim, method=method, summary=summary, terms=terms, worse=worse, alarms=alarms, **found)

    def to_dict(self) -> dict[str, Any]:
        tables = {name: json.loads(getattr(self, name).to_json(orient="index")) for name in ("summary", "terms")}
        return vars(self) | tables

    def card(self, base_model: str | None) -> str:
        """A model card. It names the terms, and holds no text and no local path."""
        base = base_model if is_hub_id(base_model) else None
        data = ModelCardData(library_name="transformers", base_model=base, tags=["hf_concepts", "repaired"])
        lines = ["---", data.to_yaml(), "---", "", f"# {as_text(base or 'A text classifier')}, repaired", ""]
        lines += [as_text(self._heading), "", LIMITS, "", "## Before and after, on held-out texts", ""]
        lines += _markdown(["Measure", "Before", "After", "Texts"], self._rows(self.summary.set_index("about")))
        if len(self.terms) > 1:
            lines += _markdown(["Term", "Moved probabilities by", "Now by", "Texts"], self._rows(self.terms))
        lines += ["## What got worse", "", *(f"- {as_text(line)}" for line in self._worse_lines)]
        return "\n".join(lines) + "\n"

    @property
    def _heading(self) -> str:
        return f"Refitted by hf_concepts (method: {self.method}) to {self.aim}."

    @property
    def _worse_lines(self) -> list[str]:
        unlabelled = ["Accuracy was not measured, since there were no labels."] if self.fixed is None else []
        return (self.worse or ["Nothing that was measured."]) + unlabelled

    @staticmethod
    def _rows(frame: pd.DataFrame) -> list[list[str]]:
        return [[str(row.Index), f"{row.before:.1%}", f"{row.after:.1%}", f"{row.n:,}"] for row in frame.itertuples()]

    def __repr__(self) -> str:
        table = pd.DataFrame(self._rows(self.summary.set_index("about")), columns=["", "before", "after", "texts"])
        shown = table.set_index("").rename_axis(None).to_string()
        lines = [self._heading, "", shown, "", "What got worse:", *(f"- {line}" for line in self._worse_lines)]
        return inert("\n".join([*lines, "", LIMITS]))


Measures = dict[str, tuple[str, Array, Array]]  # what each is about, and its value for each text before and after


def _sway_measures(task: Task, sway: Sway) -> Measures:
    flips, moves = (
        ("Decisions that a term changes", "How far a term moves the probabilities")
        if sway.names
        else ("Decisions unlike those with the edit", "Distance from the probabilities with the edit")
    )
    return {
        "flips": (flips, (~task.agree(*sway.before)).numpy(), (~task.agree(*sway.after)).numpy()),
        "distance": (moves, task.distance(*sway.before).numpy(), task.distance(*sway.after).numpy()),
    }


def _text_measures(data: Activations, after: Tensor, touched: Array) -> Measures:
    task, kept = data.task, data.task.agree(data.logits, after).numpy()[~touched]
    measures: Measures = {"kept": ("Decisions kept on the texts not concerned", np.ones(len(kept)), kept)}
    old, new = task.membership(data.logits).numpy(), task.membership(after).numpy()
    for column, name in enumerate(data.classes):
        measures[f"share: {name}"] = f"Texts given {name}", old[:, column], new[:, column]
    if data.labels is None:
        return measures
    known = is_labelled(data.labels).numpy()
    was, now = (task.matches(logits, data.labels).numpy() for logits in (data.logits, after))
    measures["accuracy"] = "Accuracy", was[known], now[known]
    measures["accuracy: concerned"] = "Accuracy on the texts concerned", was[known & touched], now[known & touched]
    for column, name in enumerate(data.classes):
        true = known & (data.labels[:, column] == 1 if task is Task.MULTI_LABEL else data.labels == column).numpy()
        measures[f"recall: {name}"] = f"Recall of {name}", old[true, column], new[true, column]
    return measures


def _by_term(task: Task, sway: Sway) -> pd.DataFrame:
    moves = {
        side: task.distance(*getattr(sway, side)).double().numpy()[: len(sway.terms)] for side in ("before", "after")
    }
    grouped = pd.DataFrame(moves | {"term": [sway.names[term] for term in sway.terms]}).groupby("term")
    return grouped.mean().assign(n=grouped.size()).sort_values("before", ascending=False)


def _alarms(summary: pd.DataFrame, result: EditResult, method: str, deleted: bool) -> list[str]:
    notes, (before, after) = [], summary.loc["distance", ["before", "after"]]
    if after > max(before / 2, _LEAST_SWAY):
        advice = "Raise n_examples or num_train_epochs" + ("." if method == "blocks" else ", or use method='blocks'.")
        if deleted:
            advice += (
                " If the terms are part of their sentences, give a stand_in, such as a neutral word of their kind."
            )
        notes.append(
            f"The repair did little: the influence on the probabilities went from {before:.1%} to {after:.1%}. {advice}"
        )
    if "kept" in summary.index and (kept := summary.loc["kept", "after"]) < _LEAST_KEPT:
        notes.append(
            f"The repair changed {1 - kept:.0%} of the decisions on texts that it does not concern. It may have taken "
            "out like words too, as happens when they are real evidence. Read the texts in report.changed."
        )
    if result.p_value is not None and result.p_value < FALSE_DISCOVERY_RATE:
        fixed, broken = len(result.fixed or ()), len(result.broken or ())
        if broken > fixed:
            notes.append(
                f"The repair breaks {broken} held-out decisions and fixes {fixed}, which is more than chance "
                f"(p = {result.p_value:.2g}). What it took out may be real evidence, or a shortcut that these "
                "labels share."
            )
    return notes


def _lost_classes(data: Activations, after: Tensor, sway: Sway) -> list[str]:
    """A class such as hate against a group rests on the terms. It may be rare, so the edited texts count too."""
    sides = [(data.logits, after), *([(sway.before[0], sway.after[0])] if sway.names else [])]
    was, now = (data.task.membership(torch.cat(logits)).sum(0).tolist() for logits in zip(*sides, strict=True))
    return [
        f"The copy has all but lost the class {name}: it gives it to {new:,} of the texts tried, and the original to "
        f"{old:,}. What was taken out may be what that class is about. If so, take the class from the original."
        for name, old, new in zip(data.classes, was, now, strict=True)
        if old >= _LOST and new * _LOST <= old
    ]


def _worse(summary: pd.DataFrame, terms: pd.DataFrame, result: EditResult) -> list[str]:
    scores = summary[summary.index.str.startswith(("kept", "accuracy", "recall"))]
    notes = [
        f"{row.about}: from {row.before:.1%} to {row.after:.1%}, on {row.n:,} texts."
        for row in scores[scores["after"] < scores["before"]].itertuples()
    ]
    if result.broken:
        notes.append(
            f"Right decisions that became wrong: {len(result.broken):,}, against {len(result.fixed or ()):,} fixed."
        )
    return notes + [
        f'"{row.Index}" moves the probabilities more: by {row.after:.1%}, from {row.before:.1%}.'
        for row in terms[terms["after"] > terms["before"] + _LEAST_SWAY].itertuples()
    ]


def _markdown(header: list[str], rows: list[list[str]]) -> list[str]:
    cells = [header, ["---"] * len(header), *([as_text(cell) for cell in row] for row in rows)]
    return [*(f"| {' | '.join(row)} |" for row in cells), ""]
