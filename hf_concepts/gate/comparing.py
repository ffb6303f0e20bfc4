"""Whether a new classifier is worse than the old one by more than chance."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..classifier.classifier import Classifier, checked_labels
from ..cues.styles import Length
from ..data.activations import Activations
from ..data.arrays import Array
from ..data.chance import FALSE_DISCOVERY_RATE
from ..data.labels import Labels
from ..data.task import Task
from ..findings.rates import Groups, checked_groups
from ..text.terms import Terms
from ..text.texts import Texts, is_preferences
from .breakdown import by_class, by_group, by_length, by_slice
from .cases import Cases, figures, shares
from .checks import BETTER, LEVEL, WORSE, Check, Row, checks_in, decide, table_of
from .fairness import excuse_unmasked, forgiving, without_cues
from .paired import detectable, would_show
from .readers import Readers, shared_texts
from .swaps import by_term
from .topics import by_size
from .verdict import COLUMNS, NO_WORSE, TOO_FEW, Diff
from .watching import Watched, by_finding, watched_findings

__all__ = ["TOLERANCE", "Diff", "Watched", "compare"]

TOLERANCE = 0.02  # of a gap or an effect. No two models treat a word exactly alike
_MUST_SHOW = 0.1  # the fall in accuracy that the texts must be able to show


def compare(
    old: Classifier,
    new: Classifier,
    texts: Texts,
    labels: Labels | None = None,
    *,
    groups: Groups | None = None,
    slices: tuple[Sequence[str], Array] | None = None,
    terms: Terms | None = None,
    findings: Any = None,
    watched: Sequence[Watched] = (),
    tolerance: float = TOLERANCE,
    may_fall: Collection[str] = (),
    same_rates: bool = False,
    preferences: bool = False,
    known: Activations | None = None,
    seed: int = 42,
) -> Diff:
    """`hc.diff`, with only the checks that are asked for. Its `groups`, `findings` and `tolerance` are the same.

    Args:
        slices: The names of some concepts or topics, and whether each text has each, `[texts, slices]`.
        terms: Those of a swap test, if there is to be one.
        watched: Cues to measure beside those of the `findings`.
        may_fall: The classes whose recall, or without labels whose rate, may fall. Accuracy is still checked.
        same_rates: Whether `new` is meant to give each class as often as `old`, as a repaired copy is.
        preferences: Whether a list of `texts` holds a chosen and a rejected answer by turns. A table tells so itself.
        known: What `old` reads in the texts, if that is at hand.
    """
    if unknown := [name for name in may_fall if name not in old.classes]:
        raise ValueError(f"There is no class {unknown[0]!r} that may fall. Choose among {old.classes}.")
    watched, preferences = [*watched_findings(findings), *watched], preferences or is_preferences(texts)
    if are_pairs := preferences and old.task.has_one_output and new.task.has_one_output:
        old, new = (side if side.task.is_score else side._judged_as(Task.REGRESSION) for side in (old, new))
    given = shared_texts(old, new, texts)
    truth = checked_labels(old, given, labels)
    named = None if groups is None else checked_groups(groups, len(given) // (1 + preferences))
    if named is not None and preferences and not are_pairs:
        named = named.repeat(2)

    readers = Readers(old, new, given, are_pairs, known)
    rows: dict[str, list[Row]] = {"findings": list(by_finding(readers, watched, tolerance))}
    rows["swaps"] = [] if terms is None else list(by_term(readers, terms, tolerance, seed))
    mended = [row for row in rows["findings"] if _has_shrunk(row, len(watched))]
    cues = [row["cue"] for row in mended]
    excuse_unmasked(checks_in(rows["findings"] + rows["swaps"]), readers, cues)
    cases, n_unexplained = without_cues(readers.cases(truth), readers, cues, seed)
    cases = forgiving(cases, [old.classes.index(name) for name in may_fall], old.task.is_multi_label)

    # A model that no longer decides by length is meant to treat short and long texts otherwise.
    sizes = {} if any(isinstance(cue, Length) for cue in cues) else by_size(given, are_pairs)
    rows["classes"] = [] if are_pairs else list(by_class(cases, readers.log_odds()))
    rows["groups"] = [] if named is None else list(by_group(cases, named, tolerance))
    rows["concepts"] = _concept_rows(cases, slices, sizes)
    rows["lengths"] = [] if are_pairs else list(by_length(cases, sizes, tolerance, same_rates))
    checks = _decided(cases, rows)
    for check in checks_in(mended):
        check.mark = BETTER

    too_few = _why_too_few(cases, n_unexplained)
    marks = {check.mark for check in checks}
    return Diff(
        verdict=WORSE if WORSE in marks else TOO_FEW if too_few else BETTER if BETTER in marks else NO_WORSE,
        worse=[check.sentence for check in checks if check.mark == WORSE],
        better=[check.sentence for check in checks if check.mark == BETTER],
        limits=too_few + _limits(cases, rows, named),
        checks=[check for check in checks if check.mark in (WORSE, BETTER)],
        mended=[row["id"] for row in mended],
        focus=None if cases.focus is None else cases.classes[cases.focus],
        is_score=old.task.is_score,
        **_counts(cases, bool(mended)),
        **_tables(rows, has_groups=named is not None),
    )


def _has_shrunk(row: Row, n_findings: int) -> bool:
    """The findings were named beforehand, so this test is corrected among them alone."""
    return any(check.can_improve and check.p.better < FALSE_DISCOVERY_RATE / n_findings for check in checks_in([row]))


def _concept_rows(cases: Cases, slices: tuple[Sequence[str], Array] | None, sizes: dict[str, Array]) -> list[Row]:
    rows = []
    if slices is not None:
        names, member = slices
        member = member[0::2] | member[1::2] if cases.unit == "pairs" else member
        rows = [by_slice(cases, name, inside) for name, inside in zip(names, member.T, strict=True)]
        for check in checks_in(rows):
            check.public = "Accuracy on one topic"
    return rows + [by_slice(cases, name, inside) for name, inside in sizes.items()]


def _decided(cases: Cases, rows: dict[str, list[Row]]) -> list[Check]:
    """All the checks, with their marks. No part of the decisions is called better while accuracy falls."""
    checks = checks_in(row for name in ("classes", "groups", "lengths", "concepts") for row in rows[name])
    if cases.labelled.any():
        what = "Pairwise accuracy" if cases.unit == "pairs" else "Accuracy"
        checks.insert(0, cases.fall("accuracy", what, cases.labelled, fair=cases.free))
        before, after = shares(cases.hits(cases.free), cases.labelled)
        for check in checks:
            check.can_improve &= after >= before
    checks += checks_in(rows["findings"] + rows["swaps"])
    decide(checks)
    return checks


def _churn(cases: Cases, among: Array) -> int:
    """The cases that go wrong, and as many that go right, whether or not there is a fall."""
    return max(min(cases.changes(cases.hits(decisions), among)) for decisions in (cases.plain, cases.free))


def _why_too_few(cases: Cases, n_unexplained: float) -> list[str]:
    """A sentence, if a fall of ten points in accuracy would probably have gone unseen."""
    n_all, n_labelled = cases.count(np.ones(len(cases), bool)), cases.count(cases.labelled)
    if n_labelled:
        if would_show(_MUST_SHOW, n_labelled, _churn(cases, cases.labelled), LEVEL):
            return []
        said = f"On {n_labelled:,} distinct labelled {cases.unit}, a fall of 10 points in accuracy"
        return [f"{said} would probably go unseen. Pass more."]
    if not would_show(_MUST_SHOW, n_all, 0, LEVEL):
        return [f"On {n_all:,} distinct texts, a change in a tenth of the decisions could go unseen. Pass more."]
    if n_unexplained >= _MUST_SHOW * n_all:
        return ["Over a tenth of the decisions changed, so accuracy may have fallen by 10 points. Pass labels."]
    return []


def _limits(cases: Cases, rows: dict[str, list[Row]], groups: pd.Categorical | None) -> list[str]:
    limits = []
    if not cases.labelled.any():
        limits.append("Without labels, accuracy, recall and precision were not checked.")
    elif (fall := detectable(_churn(cases, cases.labelled), cases.count(cases.labelled), LEVEL)) < 2 * _MUST_SHOW:
        limits.append(f"These {cases.unit} have an 80% chance of showing a {100 * fall:.0f}-point fall in accuracy.")
    unseen = [row["label"] for row in rows["classes"] if not row.get("detectable", 1) <= row["recall_before"]]
    if unseen and cases.labelled.any():
        limits.append(f"Too few texts are rightly given {_listed(unseen)} to show a fall in recall.")
    if groups is not None and cases.labelled.any():
        members = [cases.labelled & (groups.codes == code) for code in range(len(groups.categories))]
        level = LEVEL / 5 / len(members)
        if n_small := sum(not would_show(_MUST_SHOW, cases.count(own), _churn(cases, own), level) for own in members):
            limits.append(f"In {n_small} of the {len(members)} groups, a fall of 10 points would probably go unseen.")
    if not rows["swaps"] and not rows["findings"]:
        limits.append("No terms or findings were tried in the texts.")
    return limits


def _listed(names: list[str]) -> str:
    return ", ".join(names[:5]) + (f" and {len(names) - 5:,} more" if len(names) > 5 else "")


def _counts(cases: Cases, is_mended: bool) -> dict[str, Any]:
    counts: dict[str, Any] = {"n_texts": len(cases), "n_labelled": int(cases.labelled.sum()), "unit": cases.unit}
    counts["changed"] = np.flatnonzero(cases.changed).tolist()
    if cases.labelled.any():
        right = cases.hits(cases.plain)
        counts["fixed"] = np.flatnonzero(right.after & ~right.before).tolist()
        counts["broken"] = np.flatnonzero(right.before & ~right.after).tolist()
        counts |= figures("accuracy", *shares(right, cases.labelled))
        if is_mended:
            counts |= figures("fair_accuracy", *shares(cases.hits(cases.free), cases.labelled))
    return counts


def _tables(rows: dict[str, list[Row]], has_groups: bool) -> dict[str, Any]:
    for row in rows["classes"]:
        row["lost"] = row["lost_"].mark == WORSE
    tables = {name: table_of(own, COLUMNS[name].split()) for name, own in rows.items()}
    return tables | {
        "classes": tables["classes"].set_index("label"),
        "groups": tables["groups"] if has_groups else None,
        "concepts": tables["concepts"].rename_axis("index").sort_values("change_rate", ascending=False, kind="stable"),
        "swaps": tables["swaps"].sort_values("widening", ascending=False, kind="stable", ignore_index=True),
    }
