"""The tables of a `Diff` as text, with a unit on every figure."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import pandas as pd

from ..findings.rates import FALSE_POSITIVE, RATE, TRUE_POSITIVE
from .breakdown import ACCURACY
from .checks import MARKS, UNCHANGED, gravest
from .readers import effect_in_units
from .watching import N_DECIDING

FEWEST = 30  # texts behind a figure on a model card
_NONE = "n/a"

Cells = dict[str, str]


class Section(NamedTuple):
    title: str
    about: str
    rows: list[Cells]


def sections_of(diff: Any, public: bool) -> list[Section]:
    """The sections that have rows. `public` ones hold no rare word, and no figure from few texts."""
    fewest, unit = FEWEST if public else 1, "the score" if diff.is_score else "a class's probability"
    basis = f"A verdict rests on up to {N_DECIDING} texts."
    sections = [
        Section("Findings", f"An effect is what the cue adds to {unit}. {basis}", list(_findings(diff, public))),
        Section("By group", "A group is worse if it fell, or fell further behind.", list(_groups(diff, fewest))),
        Section("By class", "Each classifier decides at its own threshold.", list(_classes(diff, fewest))),
        Section(
            "At the old false-positive rate",
            "At this threshold for a class, the new classifier has no more false positives than the old one had.",
            list(_thresholds(diff, fewest)),
        ),
        Section("By length", "These changed among the short or the long texts.", list(_lengths(diff, fewest))),
        Section("By concept", "The most changed come first.", [] if public else list(_concepts(diff))),
        Section("By term", f"An effect is what the term adds to {unit}.", list(_terms(diff, public))),
    ]
    for section in sections:
        section.rows.sort(key=lambda row: MARKS.index(row.get("Change", UNCHANGED)))
    return [section for section in sections if section.rows]


def _findings(diff: Any, public: bool) -> Iterator[Cells]:
    for row in diff.findings.itertuples():
        before, after, n = (row.wide_before, row.wide_after, row.wide_n) if public else (row.before, row.after, row.n)
        if n < (FEWEST if public else 1):
            effect = "too few texts" if n else _NONE
        elif pd.isna(row.label):
            effect = f"{before:.0%} → {after:.0%} of decisions changed"
        else:
            effect = f"{effect_in_units(before, after, diff.is_score, '→')} towards {row.label}"
        verdict = row.verdict if n else "not measured"
        verdict += ", and grown" if row.change in ("worse", "allowed") else ""
        name = (row.public_name if public else row.name) + " (unwanted)" * row.unwanted
        yield {"Finding": name, "Verdict": verdict, "Effect": effect, "Texts": f"{n:,}"}


def _groups(diff: Any, fewest: int) -> Iterator[Cells]:
    """Each group once. Of two classes, only the rates of the one that is looked for are shown."""
    for group, own in () if diff.groups is None else diff.groups.groupby("group", sort=False):
        if (n := own["n"].max()) < fewest:
            continue
        cells = {"Group": group, "Change": gravest(own["change"]), diff.unit.capitalize(): f"{n:,}"}
        rates = {row.measure: row for row in own[(own["label"] == diff.focus) | own["label"].isna()].itertuples()}
        titles = {ACCURACY: "Accuracy"} if diff.n_labelled else {}
        if diff.focus is not None and diff.n_labelled:
            titles |= {TRUE_POSITIVE: f"Recall of {diff.focus}", FALSE_POSITIVE: f"Wrongly given {diff.focus}"}
        elif diff.focus is not None:
            titles[RATE] = f"Given {diff.focus}"
        for measure, title in titles.items():
            row = rates.get(measure)
            cells[title] = _NONE if row is None else _move(row.before, row.after, row.n, fewest)
        if not titles:
            row = own.loc[(own["after"] - own["before"]).abs().idxmax()]
            cells["Largest change"] = f"given {row['label']}: {_move(row['before'], row['after'], n, fewest)}"
        yield cells


def _classes(diff: Any, fewest: int) -> Iterator[Cells]:
    for row in diff.classes.itertuples() if diff.n_texts >= fewest else ():
        before, after = row.given_before / diff.n_texts, row.given_after / diff.n_texts
        cells = {"Class": row.Index, "Change": row.change, "Given to": _move(before, after, diff.n_texts, fewest)}
        if diff.n_labelled:
            n_given = min(before, after) * diff.n_labelled
            cells |= {"Texts": f"{row.n:,}", "Recall": _move(row.recall_before, row.recall_after, row.n, fewest)}
            cells["Precision"] = _move(row.precision_before, row.precision_after, n_given if fewest > 1 else 1, fewest)
        yield cells


def _thresholds(diff: Any, fewest: int) -> Iterator[Cells]:
    for row in diff.classes.dropna(subset="threshold").itertuples():
        if diff.changed and diff.focus in (None, row.Index) and min(row.n, diff.n_labelled - row.n) >= fewest:
            yield {
                "Class": row.Index,
                "False-positive rate": f"{row.false_positive_rate_before:.1%} → {row.false_positive_rate_after:.1%}",
                "Threshold": f"probability {row.threshold}",
                "Recall there": f"{row.recall_at_threshold:.1%}, against the old {row.recall_before:.1%}",
            }


def _lengths(diff: Any, fewest: int) -> Iterator[Cells]:
    for row in diff.lengths[diff.lengths["change"] != UNCHANGED].itertuples():
        what = f"{'Rate' if row.measure == RATE else 'Recall'} of {row.label} in {row.texts}"
        move = _move(row.before, row.after, row.n, fewest)
        yield {"Measure": what, "Change": row.change, "Texts": f"{row.n:,}", "Old → new": move}


def _concepts(diff: Any) -> Iterator[Cells]:
    for row in diff.concepts[diff.concepts["n_changed"] > 0].itertuples():
        cells = {"Concept": row.name} | ({"Change": row.change} if diff.n_labelled else {})
        cells |= {diff.unit.capitalize(): f"{row.n_texts:,}", "Decisions changed": f"{row.change_rate:.1%}"}
        if diff.unit == "texts":
            cells["Most often"] = row.most_often
        if diff.n_labelled:
            cells["Accuracy"] = _move(row.accuracy_before, row.accuracy_after, 1, 1)
        yield cells


def _terms(diff: Any, public: bool) -> Iterator[Cells]:
    """Each term once, with the class that changed, or else the one that it moves most."""
    sizes = diff.swaps[["effect_before", "effect_after"]].abs().max(axis=1)
    table = diff.swaps.assign(rank=diff.swaps["change"].map(MARKS.index), size=-sizes).sort_values(["rank", "size"])
    for row in table.drop_duplicates("term").itertuples():
        if row.n >= FEWEST or not public:
            effect = effect_in_units(row.effect_before, row.effect_after, diff.is_score, "→")
            gap = effect_in_units(row.before, row.after, diff.is_score, "→")
            cells = {"Term": row.public_name if public else row.term, "Change": row.change}
            yield cells | {"Effect": f"{effect} towards {row.label}", "Gap from the other terms": gap}


def _move(before: float, after: float, n: float, fewest: int) -> str:
    if pd.isna(before):
        return _NONE
    return f"{before:.1%} → {after:.1%}" if n >= fewest else "too few texts"
