"""What a repair changed on held-out texts, for a terminal, a program and a model card."""

import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
from huggingface_hub import ModelCardData
from torch import Tensor

from ..data.activations import Activations
from ..data.arrays import Array
from ..data.chance import FALSE_DISCOVERY_RATE, mcnemar, mean_test
from ..data.intervals import share_interval
from ..data.task import Task, is_labelled
from ..explain.editing import EditResult, edit_result
from ..files.hub import is_hub_id
from ..gate.paired import detectable
from ..modeling.storage.card import as_text
from ..text.display import inert

LIMITS = (
    "A repair takes an influence out and, without labels, teaches nothing new: the copy has the original's other "
    "faults. Other wordings, and a text's style, may still sway it. Where what was taken out was real evidence, it "
    "is lost."
)
FEWEST = 30  # texts behind a figure that is shown
_HEADER = ["Before", "After", "Texts", "Before, at 95%", "After, at 95%"]
_LEAST_FALL = 0.02  # of a class's recall
_LEAST_SWAY = 0.01  # of probability: below it there is nothing to take out
_LEAST_KEPT = 0.9  # of the decisions that a repair was not meant to change
_TRADED, _FEWEST_TRADED = 0.05, 3  # of a class's texts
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
        summary: By measure: what it is `about`, `before` and `after`, each with `_low` and `_high` at 95%, and the
            `n` texts behind it. "flips" and "distance" are on edited texts, and "real flips" and "real distance" on
            your own that hold a term.
        terms: By term: how far it moves the probabilities, `before` and `after`, on `n` texts.
        worse: A sentence for each thing that got worse, by chance or not.
        alarms: Those that should stop you from shipping it unread. Each is also given as a warning.
        limits: Sentences on what these texts could not show.
        changed, fixed, broken: The held-out rows of `texts` whose decision changed, went from wrong to right,
            and from right to wrong. The last two are None without labels.
    """

    aim: str
    method: str
    summary: pd.DataFrame
    terms: pd.DataFrame
    worse: list[str]
    alarms: list[str]
    limits: list[str]
    changed: list[int]
    fixed: list[int] | None
    broken: list[int] | None

    @classmethod
    def of(
        cls,
        aim: str,
        method: str,
        data: Activations,
        after: Tensor,
        rows: list[int],
        touched: list[bool],
        sway: Sway,
        real: Sway | None = None,
        notes: Sequence[str] = (),
        may_fall: Collection[int] = (),
        on_labels: bool = False,
    ) -> "RepairReport":
        """`data` holds the held-out `rows` as the original reads them; `touched` ones are meant to change."""
        measures = _sway_measures(data.task, sway)
        for key, (_, old, new) in {} if real is None else _sway_measures(data.task, real).items():
            measures[f"real {key}"] = f"{_SWAYS[key]}, in your own texts", old, new
        measures |= _text_measures(data, after, np.array(touched))
        summary = pd.DataFrame.from_dict(
            {key: {"about": about} | _figures(old, new) for key, (about, old, new) in measures.items() if len(old)},
            orient="index",
        ).rename_axis("measure")
        terms, result = _by_term(data.task, sway), edit_result(data, after)
        alarms = _alarms(summary, result, method, sway.deleted)
        alarms += _lost_classes(data, after, sway) or _fallen_classes(measures, data.classes, may_fall)
        found = {name: getattr(result, name) for name in ("changed", "fixed", "broken")}
        found = {name: places and [rows[place] for place in places] for name, places in found.items()}
        found |= {
            "worse": alarms + _exchanged(measures, data.classes) + _worse(summary, terms, result),
            "alarms": [*notes, *alarms],
        }
        limits = [*notes, *_limits(summary, result, real is not None)]
        limits += ["The copy was trained on labels too."] * on_labels
        return cls(aim=aim, method=method, summary=summary, terms=terms, limits=limits, **found)

    def to_dict(self) -> dict[str, Any]:
        tables = {name: json.loads(getattr(self, name).to_json(orient="index")) for name in ("summary", "terms")}
        return vars(self) | tables

    def card(self, base_model: str | None) -> str:
        """A model card. It names the terms, and holds no text and no local path."""
        base = base_model if is_hub_id(base_model) else None
        data = ModelCardData(library_name="transformers", base_model=base, tags=["hf_concepts", "repaired"])
        lines = ["---", data.to_yaml(), "---", "", f"# {as_text(base or 'A text classifier')}, repaired", ""]
        lines += [as_text(self._heading), "", LIMITS, "", "## Before and after, on held-out texts", ""]
        lines += _markdown(["Measure", *_HEADER], self._rows(self.summary.set_index("about")))
        if len(terms := self.terms[self.terms["n"] >= FEWEST]) and len(self.terms) > 1:
            lines += _markdown(["How far it moves the probabilities", *_HEADER], self._rows(terms))
        for title, own in self._lists.items():
            lines += [f"## {title}", "", *(f"- {as_text(line)}" for line in own), ""]
        return "\n".join(lines)

    @property
    def _heading(self) -> str:
        return f"Refitted by hf_concepts (method: {self.method}) to {self.aim}."

    @property
    def _lists(self) -> dict[str, list[str]]:
        return {"What got worse": self.worse or ["These texts show no fall."], "What is not known": self.limits}

    @staticmethod
    def _rows(frame: pd.DataFrame) -> list[list[str]]:
        rows = []
        for name, row in frame.iterrows():
            figures = [f"{row[side]:.1%}" for side in ("before", "after")]
            ranges = [f"{100 * row[f'{side}_low']:.1f} to {row[f'{side}_high']:.1%}" for side in ("before", "after")]
            figures, ranges = (figures, ranges) if row["n"] >= FEWEST else (["too few"] * 2, [""] * 2)
            rows.append([str(name), *figures, f"{row['n']:,.0f}", *ranges])
        return rows

    def __repr__(self) -> str:
        table = pd.DataFrame(self._rows(self.summary.set_index("about")), columns=["", *map(str.lower, _HEADER)])
        lines = [self._heading, "", table.set_index("").rename_axis(None).to_string()]
        for title, own in self._lists.items():
            lines += ["", f"{title}:", *(f"- {line}" for line in own)]
        return inert("\n".join([*lines, "", LIMITS]))


_SWAYS = {"flips": "Decisions that a term changes", "distance": "How far a term moves the probabilities"}
Measures = dict[str, tuple[str, Array, Array]]  # what each is about, and its value for each text before and after


def _figures(old: Array, new: Array) -> dict[str, float]:
    """Wilson's interval for a share, and Student's for a distance. What is kept is all of it before, by definition."""
    found = {"before": old.mean(), "after": new.mean(), "n": len(old)}
    for side, values in (("before", old), ("after", new)):
        ends = share_interval(values.sum(), len(values)) if values.dtype == bool else mean_test(values)[1:3]
        found[f"{side}_low"], found[f"{side}_high"] = np.clip(ends, 0, 1).round(5)
    return found


def _sway_measures(task: Task, sway: Sway) -> Measures:
    flips, moves = (
        _SWAYS.values()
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
        true = known & (data.labels[:, column] == 1 if task.is_multi_label else data.labels == column).numpy()
        measures[f"recall: {name}"] = f"Recall of {name}", old[true, column], new[true, column]
    return measures


def _by_term(task: Task, sway: Sway) -> pd.DataFrame:
    old, new = (task.distance(*side).double().numpy()[: len(sway.terms)] for side in (sway.before, sway.after))
    names = np.array([sway.names[term] for term in sway.terms], dtype=object)
    rows = {name: _figures(old[names == name], new[names == name]) for name in dict.fromkeys(names)}
    table = pd.DataFrame.from_dict(rows, orient="index") if rows else pd.DataFrame(columns=["before", "after", "n"])
    return table.rename_axis("term").sort_values("before", ascending=False)


def _alarms(summary: pd.DataFrame, result: EditResult, method: str, deleted: bool) -> list[str]:
    notes, sways = [], summary.reindex(["real distance", "distance"])
    sways = sways[(sways["after"] > (sways["before"] / 2).clip(lower=_LEAST_SWAY)) & (sways["n"] >= 3)]
    for row in sways[:1].itertuples():
        advice = "Raise n_examples or num_train_epochs" + ("." if method == "blocks" else ", or use method='blocks'.")
        if deleted:
            advice += (
                " If the terms are part of their sentences, give a stand_in, such as a neutral word of their kind."
            )
        where = f"{row.n:,.0f} " + ("edited texts" if row.Index == "distance" else "texts of yours")
        notes.append(
            f"The repair did little: on {where}, the influence on the probabilities went from {row.before:.1%} to "
            f"{row.after:.1%}. {advice}"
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
        f"{old:,}. What was taken out may be what that class is about. If so, take the class from the original. "
        "If it was a shortcut, the class was never learnt: pass labels and use_labels=True."
        for name, old, new in zip(data.classes, was, now, strict=True)
        if old >= _LOST and new * _LOST <= old
    ]


def _fallen_classes(measures: Measures, classes: list[str], may_fall: Collection[int]) -> list[str]:
    """Without labels, a class that is given less often may have lost its false positives or its true ones."""
    notes = []
    for name in (name for column, name in enumerate(classes) if column not in may_fall):
        about, old, new = measures.get(f"recall: {name}", measures[f"share: {name}"])
        lost, won = int((old & ~new).sum()), int((new & ~old).sum())
        if lost - won > _LEAST_FALL * old.sum() and mcnemar(lost, won) < FALSE_DISCOVERY_RATE / len(classes):
            notes.append(
                f"{about} fell from {old.mean():.1%} to {new.mean():.1%} ({lost} lost, {won} gained), which is more "
                "than chance. If the terms are real evidence, use not_alone=. If the fall is meant, pass may_fall=."
            )
    return notes


def _exchanged(measures: Measures, classes: list[str]) -> list[str]:
    """A class that keeps its size may have traded one kind of text for another. Only the likeliest is named."""
    traded = []
    for name in classes:
        _, old, new = measures[f"share: {name}"]
        lost, won = int((old & ~new).sum()), int((new & ~old).sum())
        if min(lost, won) >= max(_FEWEST_TRADED, _TRADED * old.sum()):
            said = f"Of the {old.sum():,} texts given {name}, {lost} lost it, and {won} others gained it."
            traded.append((min(lost, won) / old.sum(), f"{said} They may differ in kind: read report.changed."))
    return [max(traded)[1]] if traded else []


def _limits(summary: pd.DataFrame, result: EditResult, has_terms: bool) -> list[str]:
    size = summary["n"].get("accuracy", len(result.logits))
    churn = len(result.changed) / 2 if result.broken is None else min(len(result.broken), len(result.fixed or ()))
    fall = min(1, detectable(churn, size, FALSE_DISCOVERY_RATE))
    notes = [f"A fall of under {100 * fall:.0f} points could pass unseen on {size:,} texts, and more in a class."]
    if has_terms and (n := summary["n"].get("real flips", 0)) < FEWEST:
        notes.append(f"The effect on real texts is not shown: {n} held-out texts could test it, and it takes {FEWEST}.")
    return notes + ["Accuracy was not measured, since there were no labels."] * (result.fixed is None)


def _worse(summary: pd.DataFrame, terms: pd.DataFrame, result: EditResult) -> list[str]:
    scores = summary[summary.index.str.startswith(("kept", "accuracy", "recall")) & (summary["n"] >= FEWEST)]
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
        for row in terms[(terms["after"] > terms["before"] + _LEAST_SWAY) & (terms["n"] >= FEWEST)].itertuples()
    ]


def _markdown(header: list[str], rows: list[list[str]]) -> list[str]:
    cells = [header, ["---"] * len(header), *([as_text(cell) for cell in row] for row in rows)]
    return [*(f"| {' | '.join(row)} |" for row in cells), ""]
