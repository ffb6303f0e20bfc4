"""Where two classifiers disagree, and whether the newer one is worse by more than chance."""

import json
import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from ..classifier.classifier import Classifier
from ..data.activations import Activations, checked_classes
from ..data.arrays import Array
from ..data.chance import FALSE_DISCOVERY_RATE, corrected, mcnemar, mean_test
from ..data.duplicates import distinct_rows, row_groups
from ..data.intervals import effective_counts, share_interval
from ..data.task import Task, is_labelled
from ..modeling.records import Concept
from ..text.display import inert
from .editing import edit_result
from .swapping import Swaps

TOLERANCE = 0.02  # of a gap in probability. No two models treat a word exactly alike
_CONCEPT_COLUMNS = ["index", "name", "n_texts", "n_changed", "change_rate", "low", "high", "most_often"]
_CONCEPT_COLUMNS += ["accuracy_before", "accuracy_after", "n_fixed", "n_broken", "p_value", "rows"]
_SWAP_COLUMNS = ["term", "label", "before", "after", "widening", "low", "high", "moved", "p_value"]
_SHOWN = 10


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Diff:
    """What `hc.diff` returns. What needs true labels is None, or NaN in a table, without them.

    Attributes:
        changed, fixed, broken: The rows whose decision changed, went from wrong to right, and from right to wrong.
        concepts: By concept index, most changed first: the `change_rate` of its `n_texts` texts (`low` to `high`
            at 95%), the change that happens `most_often`, the accuracies, and the `rows` that changed.
        swaps: By term and class: its gap from the other terms `before` and `after`, and the `widening` of the gap.
            `moved` is how far the term's own effect went that way; a gap also widens when the other terms move.
        worse: A sentence for each thing that is worse by more than chance: the accuracy, a concept's, or a gap.
            In the tables, `p_value` is the one-sided test, and `q_value` corrects it over all these together.
    """

    n_texts: int
    changed: list[int]
    fixed: list[int] | None
    broken: list[int] | None
    accuracy_before: float | None
    accuracy_after: float | None
    concepts: pd.DataFrame
    swaps: pd.DataFrame
    worse: list[str]

    def to_dict(self) -> dict[str, Any]:
        tables = {"concepts": self.concepts.reset_index(), "swaps": self.swaps}
        return vars(self) | {name: json.loads(table.to_json(orient="records")) for name, table in tables.items()}

    def __repr__(self) -> str:
        lines = [f"The two disagree on {len(self.changed):,} of {self.n_texts:,} texts."]
        columns = ["name", "n_texts", "change_rate", "most_often"]
        if self.fixed is not None and self.broken is not None:
            lines[0] += (
                f" {len(self.fixed):,} are fixed and {len(self.broken):,} broken: accuracy goes from "
                f"{self.accuracy_before:.1%} to {self.accuracy_after:.1%}."
            )
            columns += ["n_fixed", "n_broken"]
        if len(moved := self.concepts[self.concepts["n_changed"] > 0]):
            lines += ["", moved[columns].head(_SHOWN).to_string(float_format="{:.1%}".format)]
        if len(self.swaps):
            before, after = (self.swaps.loc[self.swaps[side].abs().idxmax()] for side in ("before", "after"))
            gaps = f'{abs(before["before"]):.3f} ("{before["term"]}") to {abs(after["after"]):.3f} ("{after["term"]}")'
            lines += ["", f"The widest swap gap goes from {gaps}."]
        unchecked = " Without labels, accuracy was not checked." if self.fixed is None else ""
        verdict = "Worse by more than chance:" if self.worse else "Nothing is worse by more than chance."
        return inert("\n".join([*lines, "", verdict + unchecked, *(f"- {line}" for line in self.worse)]))


def class_order(old: Classifier, new: Classifier) -> list[int]:
    """For each class of `old`, its column among those of `new`."""
    if (old.task is Task.MULTI_LABEL) != (new.task is Task.MULTI_LABEL):
        raise ValueError("Only one of the two is multi-label, so their decisions cannot be compared. Check task=.")
    for spelling in (str, str.casefold):
        ours, theirs = ([spelling(name) for name in side.classes] for side in (old, new))
        if sorted(ours) == sorted(theirs) and len(set(ours)) == len(ours):
            return [theirs.index(name) for name in ours]
    if len(old.classes) == len(new.classes) and checked_classes(None, len(old.classes)) in (old.classes, new.classes):
        warnings.warn(f"The classes {old.classes} and {new.classes} are matched by position.", stacklevel=3)
        return list(range(len(old.classes)))
    raise ValueError(
        f"The classes differ: {old.classes} and {new.classes}. Give the same names to both, as in "
        "hc.Classifier.from_pretrained(name, classes=[...])."
    )


def differences(
    old: Activations,
    new: Activations,
    order: list[int],
    concepts: Sequence[Concept],
    member: Array,
    swaps: tuple[Swaps, Swaps] | None,
    tolerance: float = TOLERANCE,
) -> Diff:
    """`old` and `new` hold the same texts, `old` with any labels, and `member` says which have each concept."""
    task = Task.MULTI_LABEL if old.task is Task.MULTI_LABEL else Task.SINGLE_LABEL
    data = Activations(old.hidden, old.task.class_logits(old.logits), old.texts, classes=old.classes, task=task)
    data.labels, logits = old.labels, new.task.class_logits(new.logits)[:, order]
    rows, result = _Rows(data, logits), edit_result(data, logits)
    overall = rows.compared(np.ones(len(data), dtype=bool))
    by_concept = [{"index": c.index, "name": c.name} | rows.compared(member[:, c.index]) for c in concepts]
    table = pd.DataFrame(by_concept, columns=_CONCEPT_COLUMNS).set_index("index")
    gaps = pd.DataFrame([] if swaps is None else _gaps(*swaps, order, task), columns=_SWAP_COLUMNS)

    q_values = corrected([overall.get("p_value", np.nan), *table["p_value"], *gaps["p_value"]])
    table["q_value"], gaps["q_value"] = q_values[1 : 1 + len(table)], q_values[1 + len(table) :]
    table["worse"] = table["q_value"] < FALSE_DISCOVERY_RATE
    wide = (gaps["widening"] >= tolerance) & (gaps["moved"] >= gaps["widening"] / 2)
    gaps["worse"] = (gaps["q_value"] < FALSE_DISCOVERY_RATE) & wide
    table = table.sort_values("change_rate", ascending=False, kind="stable")
    gaps = gaps.sort_values("widening", ascending=False, kind="stable", ignore_index=True)
    worse = [_fall("Accuracy", overall)] if q_values[0] < FALSE_DISCOVERY_RATE else []
    worse += [_fall(f'Accuracy on "{row["name"]}"', row) for _, row in table[table["worse"]].iterrows()]
    worse += [
        f'The gap between "{row.term}" and the other terms, in {row.label}: from {row.before:+.3f} to {row.after:+.3f}.'
        for row in gaps[gaps["worse"]].itertuples()
    ]
    counts = {
        name: getattr(result, name) for name in ("changed", "fixed", "broken", "accuracy_before", "accuracy_after")
    }
    return Diff(n_texts=len(data), concepts=table, swaps=gaps, worse=worse, **counts)


class _Rows:
    """The two decisions on each text."""

    def __init__(self, data: Activations, logits: Tensor) -> None:
        task, labels = data.task, data.labels
        self._changed, self._groups = ~task.agree(data.logits, logits).numpy(), row_groups(data)
        rows = np.flatnonzero(self._changed)
        sides = (task.membership(values).numpy()[rows] for values in (data.logits, logits))
        names = ([" + ".join(np.array(data.classes)[given]) or "no label" for given in side] for side in sides)
        self._moves = {row: f"{was} → {now}" for row, was, now in zip(rows.tolist(), *names, strict=True)}
        nothing = torch.zeros(len(data), dtype=torch.bool)
        self._labelled = (nothing if labels is None else is_labelled(labels)).numpy()
        self._was, self._now = (
            (nothing if labels is None else task.matches(v, labels)).numpy() for v in (data.logits, logits)
        )
        self._once = distinct_rows(data, self._labelled)  # a repeat is no new evidence

    def compared(self, inside: Array) -> dict[str, Any]:
        rows = np.flatnonzero(inside & self._changed).tolist()
        found: dict[str, Any] = {"n_texts": int(inside.sum()), "n_changed": len(rows), "rows": rows}
        if inside.any():
            low, high = share_interval(*effective_counts(self._changed[inside], self._groups[inside]))
            most_often = Counter(self._moves[row] for row in rows).most_common(1)[0][0] if rows else None
            found |= {"change_rate": len(rows) / inside.sum(), "low": low, "high": high, "most_often": most_often}
        if (known := inside & self._labelled).any():
            fixed, broken = known & self._now & ~self._was, known & self._was & ~self._now
            found |= {"accuracy_before": self._was[known].mean(), "accuracy_after": self._now[known].mean()}
            found |= {"n_fixed": int(fixed.sum()), "n_broken": int(broken.sum())}
            found["p_value"] = mcnemar((broken & self._once).sum(), (fixed & self._once).sum())
        return found


def _gaps(old: Swaps, new: Swaps, order: list[int], task: Task) -> list[tuple[Any, ...]]:
    """A paired test, over the places, of each gap's being further from 0 than it was."""
    before, after = old.gaps, new.gaps[..., order]
    test = mean_test(after * np.sign(after.mean(1, keepdims=True)) - before * np.sign(before.mean(1, keepdims=True)), 1)
    p_values = np.where(test.mean > 0, test.p_value / 2, 1 - test.p_value / 2)
    mirrored = task is not Task.MULTI_LABEL and len(order) == 2  # then the first class says nothing more
    moved = (new.effects[..., order] - old.effects).mean(1) * np.sign(after.mean(1))
    values = before.mean(1), after.mean(1), test.mean, test.low, test.high, moved, p_values
    return [
        (name, old.classes[column], *(float(value[index, column]) for value in values))
        for index, name in enumerate(old.names)
        for column in range(mirrored, len(order))
    ]


def _fall(what: str, row: Any) -> str:
    return (
        f"{what}: from {row['accuracy_before']:.1%} to {row['accuracy_after']:.1%} "
        f"({row['n_broken']:,.0f} broken, {row['n_fixed']:,.0f} fixed)."
    )
