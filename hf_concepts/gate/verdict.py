"""What a comparison of two classifiers found, for a program, a terminal, a page and a model card."""

import json
from dataclasses import dataclass, fields
from typing import Any

import pandas as pd

from ..modeling.storage.card import as_text
from ..text.display import inert
from .checks import ALLOWED, BETTER, WORSE, Check
from .sections import FEWEST, Section, sections_of

TOO_FEW, NO_WORSE = "too few", "no worse"
COLUMNS = {
    "classes": """label given_before given_after lost n recall_before recall_after n_missed n_won recall_p_value
        recall_q_value detectable precision_before precision_after precision_p_value precision_q_value
        false_positives_before false_positives_after false_positive_rate_before false_positive_rate_after threshold
        recall_at_threshold""",
    "groups": """group label measure n before before_low before_high after after_low after_high fall_p_value
        fall_q_value gap_before gap_before_low gap_before_high gap_after gap_after_low gap_after_high widening p_value
        q_value""",
    "concepts": """name n_texts n_changed change_rate low high most_often accuracy_before accuracy_after n_fixed
        n_broken p_value q_value rows""",
    "lengths": "texts label measure n before after p_value q_value",
    "swaps": """term label n before after widening moved p_value q_value effect_before effect_after effect_p_value
        effect_q_value public_name""",
    "findings": """id name before after verdict label n unwanted detail wide_before wide_after wide_n p_value q_value
        public_name""",
}
_TITLES = {
    WORSE: "Worse: do not ship the new classifier",
    TOO_FEW: "Too few labelled {unit} to tell: the new classifier has not passed",
    BETTER: "Better: the new classifier passes, and improves on the old one",
    NO_WORSE: "No worse: the new classifier passes",
}
_UNLABELLED_TITLES = {
    BETTER: "Better in what could be checked without labels",
    NO_WORSE: "No worse in what could be checked without labels",
}
_SHOWN = 10  # sentences or rows, in a terminal and on a card


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Diff:
    """What `hc.diff` returns. What needs true labels is None, or NaN in a table, without them.

    Each table has a column `change`: "worse", "better", "unchanged", or "allowed" for a change for the worse that is
    not held against the new classifier. A `p_value` is the test of being worse, and a `q_value` corrects it for all
    the tests that were made. That is 1 where the change is too small to count.

    Attributes:
        verdict: The first that holds of "worse", "too few", "better" and "no worse".
        worse, better: A sentence for each thing that is so by more than chance.
        limits: Sentences on what was not checked, and on how large a fall these texts could have shown.
        n_texts: The number of texts, or of preferences if the `unit` is "pairs".
        changed, fixed, broken: The rows whose decision changed, went from wrong to right, and from right to wrong.
        mended: The ids of the findings whose effect has clearly shrunk. `fair_accuracy_before` and
            `fair_accuracy_after` are measured with their cues taken out of the texts.
        findings: By `id` and `name`: the effect on `label` `before` and `after`, on `n` texts as in the search, and the
            `verdict`, "fixed" or "not fixed". That rests on `wide_before` and `wide_after`, on `wide_n` texts, and
            `detail` gives its reason. A finding that no edit shows has no figures.
        classes: By class: how often it is `given`, whether it is all but `lost`, and its `recall` on `n` texts, its
            `precision` and its `false_positive_rate`, before and after. At `threshold` the new classifier has no
            more false positives than the old, and the `recall_at_threshold`. `false_positives` is the false-positive
            rate of each at the old recall, and `detectable` the fall in recall that would be found four times in five.
        groups: By `group`, class (`label`) and `measure`: the rate `before` and `after` on `n` texts, its gap from
            the other groups (`gap_before`, `gap_after`), each with `_low` and `_high` at 95%, and the `widening`.
            `p_value` tests the gap, and `fall_p_value` the group's own fall.
        concepts: By concept index, most changed first: the `change_rate` of its `n_texts` texts (`low` to `high`
            at 95%), the change that happens `most_often`, the accuracies, and the `rows` that changed. The short
            and the long texts are numbered after the concepts.
        lengths: For the short and the long `texts`, each class's recall, or without labels its rate.
        swaps: By term and class: its gap from the other terms `before` and `after`, and the `widening` of the gap.
            `effect_before` and `effect_after` set the term against no term, and `moved` is its move towards the gap.
    """

    verdict: str
    worse: list[str]
    better: list[str]
    limits: list[str]
    n_texts: int
    n_labelled: int
    unit: str
    changed: list[int]
    fixed: list[int] | None = None
    broken: list[int] | None = None
    accuracy_before: float | None = None
    accuracy_after: float | None = None
    mended: list[str]
    fair_accuracy_before: float | None = None
    fair_accuracy_after: float | None = None
    findings: pd.DataFrame
    classes: pd.DataFrame
    groups: pd.DataFrame | None
    concepts: pd.DataFrame
    lengths: pd.DataFrame
    swaps: pd.DataFrame
    focus: str | None  # of two classes, the one that is looked for
    is_score: bool
    checks: list[Check]  # those behind `worse` and `better`

    def to_dict(self) -> dict[str, Any]:
        """The fields as JSON values, with a list of records for each table."""
        plain = {spec.name: getattr(self, spec.name) for spec in fields(self) if spec.name != "checks"}
        for name, value in plain.items():
            if isinstance(value, pd.DataFrame):
                table = value.reset_index() if value.index.name else value
                plain[name] = json.loads(table.to_json(orient="records", double_precision=15))
        return plain

    def to_markdown(self) -> str:
        """The result for a model card. It holds no text, no rare word, and no figure from under 30 texts."""
        lines = [f"**{as_text(self.title)}.**", ""]
        if (self.n_labelled or self.n_texts) >= FEWEST:
            lines += [as_text(" ".join(self.summary)), ""]
        for title, mark in (("What got worse", WORSE), ("What got better", BETTER)):
            own = [check for check in self.checks if check.mark == mark]
            said = [_public_sentence(check) for check in own]
            lines += [f"### {title}", "", *map(_item, _first(said)), ""] if said else []
        for title, about, rows in sections_of(self, public=True):
            table = [list(rows[0]), ["---"] * len(rows[0]), *(row.values() for row in rows[: 3 * _SHOWN])]
            lines += [f"### {title}", "", about, "", *(f"| {' | '.join(map(as_text, row))} |" for row in table), ""]
        return "\n".join([*lines, "### What is not known", "", *map(_item, self.limits), ""])

    @property
    def title(self) -> str:
        """The verdict in words."""
        titles = _TITLES if self.n_labelled else _TITLES | _UNLABELLED_TITLES
        return titles[self.verdict].format(unit=self.unit)

    @property
    def headline(self) -> str:
        """The counts, in a sentence or two."""
        line = f"The two disagree on {len(self.changed):,} of {self.n_texts:,} {self.unit}."
        if self.fixed is None or self.broken is None:
            return line
        what = "pairwise accuracy" if self.unit == "pairs" else "accuracy"
        return (
            f"{line} {len(self.fixed):,} became right and {len(self.broken):,} became wrong: {what} goes from "
            f"{self.accuracy_before:.1%} to {self.accuracy_after:.1%}."
        )

    @property
    def summary(self) -> list[str]:
        """The `headline`, and what else a reader of the verdict must know."""
        lines = [self.headline]
        if len(self.findings):
            n_fixed, n_unmeasured = (self.findings["verdict"] == "fixed").sum(), (self.findings["n"] == 0).sum()
            rest = f", and {n_unmeasured} could not be measured" if n_unmeasured else ""
            lines.append(f"Findings: {n_fixed} of {len(self.findings)} fixed{rest}.")
        if self.fair_accuracy_before is not None:
            lines.append(
                "The new classifier relies less on a shortcut that may have helped the old one on these texts, so a "
                "fall counts only if it also shows without that help. With the shortcut taken out, accuracy goes "
                f"from {self.fair_accuracy_before:.1%} to {self.fair_accuracy_after:.1%}."
            )
        elif self.mended:
            lines.append("A change in the decisions counts only if giving up a shortcut does not account for it.")
        if len(grown := self.swaps.loc[self.swaps["change"] == ALLOWED, "public_name"].unique()):
            lines.append(f"Other words count for more in its place, and so do these terms: {', '.join(grown)}.")
        return lines

    @property
    def sections(self) -> list[Section]:
        """The tables as text, with what matters most in their first rows."""
        return sections_of(self, public=False)

    def __repr__(self) -> str:
        lines = [f"{self.title}.", *self.summary]
        for title, own in (("Worse", self.worse), ("Better", self.better)):
            lines += ["", f"{title} by more than chance:", *(f"- {line}" for line in _first(own))] if own else []
        for title, about, rows in self.sections:
            lines += ["", f"{title}. {about}", pd.DataFrame(rows[:_SHOWN]).to_string(index=False)]
            lines += [f"and {len(rows) - _SHOWN:,} more"] if len(rows) > _SHOWN else []
        return inert("\n".join([*lines, "", *self.limits]))


def _first(sentences: list[str]) -> list[str]:
    return sentences[:_SHOWN] + ([f"And {len(sentences) - _SHOWN:,} more."] if len(sentences) > _SHOWN else [])


def _item(sentence: str) -> str:
    return f"- {as_text(sentence)}"


def _public_sentence(check: Check) -> str:
    if check.n >= FEWEST:
        return f"{check.public or check.what}: {check.change}."
    what = "A figure of one group" if check.family in ("groups", "cells") else check.public or check.what
    return f"{what}, on under {FEWEST} texts."
