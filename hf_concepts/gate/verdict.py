"""What a comparison of two classifiers found, for a program, a terminal and a page."""

import json
from dataclasses import dataclass
from typing import Any, NamedTuple

import pandas as pd

from ..findings.rates import RATE
from ..text.display import inert

_SHOWN = 10


class Section(NamedTuple):
    title: str
    about: str
    rows: list[dict[str, str]]


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Diff:
    """What `hc.diff` returns. What needs true labels is None, or NaN in a table, without them.

    Attributes:
        changed, fixed, broken: The rows whose decision changed, went from wrong to right, and from right to wrong.
        classes: By class: how often it is `given`, whether it is all but `lost`, its `recall` on `n` texts and its
            `precision`, before and after. `false_positives` is the false-positive rate with each model's threshold
            set to give the old recall, and `detectable` the fall in recall that would be found four times in five.
        groups: By `group`, class (`label`) and `measure`: the rate `before` and `after` on `n` texts, its gap from
            the other groups (`gap_before`, `gap_after`), each with `_low` and `_high` at 95%, and the `widening`.
        concepts: By concept index, most changed first: the `change_rate` of its `n_texts` texts (`low` to `high`
            at 95%), the change that happens `most_often`, the accuracies, and the `rows` that changed.
        swaps: By term and class: its gap from the other terms `before` and `after`, and the `widening` of the gap.
            `moved` is how far the term's own effect went that way; a gap also widens when the other terms move.
            `effect_before` and `effect_after` set the term against no term.
        worse: A sentence for each thing that is worse by more than chance. In the tables, a `p_value` is a
            one-sided test, and a `q_value` corrects it for all the tests that were made.
        limits: Sentences on what was not checked, and on how large a fall these texts could have shown.
    """

    n_texts: int
    changed: list[int]
    fixed: list[int] | None
    broken: list[int] | None
    accuracy_before: float | None
    accuracy_after: float | None
    classes: pd.DataFrame
    groups: pd.DataFrame | None
    concepts: pd.DataFrame
    swaps: pd.DataFrame
    worse: list[str]
    limits: list[str]

    def to_dict(self) -> dict[str, Any]:
        tables = {"classes": self.classes.reset_index(), "concepts": self.concepts.reset_index(), "swaps": self.swaps}
        tables |= {} if self.groups is None else {"groups": self.groups}
        return vars(self) | {name: json.loads(table.to_json(orient="records")) for name, table in tables.items()}

    @property
    def headline(self) -> str:
        """The counts, in a sentence or two."""
        line = f"The two disagree on {len(self.changed):,} of {self.n_texts:,} texts."
        if self.fixed is None or self.broken is None:
            return line
        return (
            f"{line} {len(self.fixed):,} are fixed and {len(self.broken):,} broken: accuracy goes from "
            f"{self.accuracy_before:.1%} to {self.accuracy_after:.1%}."
        )

    @property
    def sections(self) -> list[Section]:
        """The tables as text, with what matters most in their first rows."""
        found = [self._by_class(), self._by_group(), self._by_concept(), self._by_term()]
        return [section for section in found if section.rows]

    def __repr__(self) -> str:
        lines = [self.headline]
        for title, about, rows in self.sections:
            lines += ["", f"{title}. {about}", pd.DataFrame(rows[:_SHOWN]).to_string(index=False)]
            lines += [f"and {len(rows) - _SHOWN:,} more"] * (len(rows) > _SHOWN)
        verdict = "Worse by more than chance:" if self.worse else "Nothing is worse by more than chance."
        return inert("\n".join([*lines, "", verdict, *(f"- {line}" for line in self.worse), "", *self.limits]))

    def _by_class(self) -> Section:
        rows, labelled = [], self.fixed is not None
        for row in self.classes.sort_values("worse", ascending=False, kind="stable").itertuples():
            rows.append({"Class": row.Index, "Given": f"{row.given_before:,} → {row.given_after:,}"})
            if labelled:
                rows[-1] |= {
                    "Texts": f"{row.n:,}",
                    "Recall": _move(row, "recall"),
                    "Precision": _move(row, "precision"),
                }
                rows[-1]["False positives at equal recall"] = _move(row, "false_positives")
        about = "At equal recall each threshold is set to give the old recall, so a mere shift gains nothing."
        return Section("By class", about if labelled else "The number of texts that get it.", rows)

    def _by_group(self) -> Section:
        table = pd.DataFrame({"worse": [], "measure": []}) if self.groups is None else self.groups
        table = table if self.fixed is None else table[table["measure"] != RATE]
        rows = [
            {"Group": row["group"], "Class": row["label"], "Measure": row["measure"], "Texts": f"{row['n']:,}"}
            | {side.capitalize(): _ranged(row, side, ".1%") for side in ("before", "after")}
            | {f"Gap {side}": _ranged(row, f"gap_{side}", "+.1%") for side in ("before", "after")}
            for _, row in table.sort_values("worse", ascending=False, kind="stable").iterrows()
        ]
        return Section("By group", "A gap is the group's rate minus the others'. Intervals are at 95%.", rows)

    def _by_concept(self) -> Section:
        rows = []
        for row in self.concepts[self.concepts["n_changed"] > 0].itertuples():
            rows.append({"Concept": row.name, "Texts": f"{row.n_texts:,}", "Changed": f"{row.change_rate:.1%}"})
            rows[-1] |= {"Most often": row.most_often} | (
                {} if self.fixed is None else {"Accuracy": _move(row, "accuracy")}
            )
        return Section("By concept", "The most changed come first.", rows)

    def _by_term(self) -> Section:
        table = self.swaps.assign(size=self.swaps[["effect_before", "effect_after"]].abs().max(axis=1))
        rows = [
            {"Term": row.term, "Class": row.label, "Effect": f"{row.effect_before:+.3f} → {row.effect_after:+.3f}"}
            | {"Gap": f"{row.before:+.3f} → {row.after:+.3f}"}
            for row in table.sort_values(["worse", "size"], ascending=False, kind="stable").itertuples()
        ]
        return Section("By term", "An effect sets the term against none, and a gap against the other terms.", rows)


def _move(row: Any, measure: str) -> str:
    before, after = (getattr(row, f"{measure}_{side}") for side in ("before", "after"))
    return "n/a" if pd.isna(before) else f"{before:.1%} → {after:.1%}"


def _ranged(row: Any, name: str, form: str) -> str:
    if pd.isna(row[name]):
        return "n/a"
    return f"{row[name]:{form}} ({row[name + '_low']:{form}} to {row[name + '_high']:{form}})".replace("% to", " to")
