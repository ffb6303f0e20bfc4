"""The rows of a comparison by class, by group, by concept and by length, each with its checks."""

from collections import Counter
from collections.abc import Iterator, Mapping
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit

from ..data.arrays import Array
from ..data.chance import LEAST_EFFECT
from ..data.intervals import effective_counts, share_interval
from ..findings.rates import FALSE_POSITIVE, RATE, TRUE_POSITIVE, cells_of, rate_and_gap
from .cases import Cases, Decisions, figures, from_to, shares
from .checks import LEVEL, Check, Row
from .paired import PValues, detectable, fall_test, gap_test, precision_test

ACCURACY = "accuracy"
_LOST = 5  # a class is all but lost if it is given this many times less often


def by_class(cases: Cases, log_odds: tuple[Array, Array]) -> Iterator[Row]:
    for column, name in enumerate(cases.classes):
        hits, true = cases.hits(cases.plain, column), cases.truth[:, column]
        row: Row = {"label": name, "n": int(true.sum()), "lost_": _lost(cases, column)}
        row |= figures("given", int(hits.before.sum()), int(hits.after.sum())) | figures("recall", *shares(hits, true))
        if true.any():
            changes = cases.changes(hits, true)
            row |= {"n_missed": changes.lost, "n_won": changes.won}
            row["recall_"] = cases.fall("classes", f"Recall of {name}", true, column)
            row["detectable"] = detectable(min(changes), cases.count(true), LEVEL / (2 * len(cases.classes)))
            row |= _precision(cases, column)
        if true.any() and (false := cases.labelled & ~true).any():
            row |= figures("false_positive_rate", *shares(hits, false))
            row |= _at_equal_rates(hits, true, false, *(side[:, column] for side in log_odds))
        yield row


def _lost(cases: Cases, column: int) -> Check:
    """Nothing excuses this. To lose a class where it was wrong is no loss."""
    hits, due = cases.hits(cases.plain, column), cases.truth[:, column] | ~cases.labelled
    before, after = (cases.count(side & due) for side in hits)
    what = f"The class {cases.classes[column]} is all but lost"
    change = f"it goes from {hits.before.sum():,} texts to {hits.after.sum():,}"
    p_values = fall_test(cases.changes(hits, due))
    return Check("classes", what, change, before, p_values, can_worsen=_LOST * after <= before, can_improve=False)


def _precision(cases: Cases, column: int) -> Row:
    true, false = cases.truth[:, column], cases.labelled & ~cases.truth[:, column]

    def test(decisions: Decisions) -> PValues:
        hits = cases.hits(decisions, column)
        n_true, n_false = (cases.count(among & hits.before & hits.after) for among in (true, false))
        return precision_test(cases.changes(hits, true), n_true, cases.changes(hits, false), n_false)

    given = [side & cases.labelled for side in cases.hits(cases.plain, column)]
    if not (n := min(map(cases.count, given))):
        return {}
    values, what = [true[side].mean() for side in given], f"Precision of {cases.classes[column]}"
    check = Check("classes", what, from_to(*values), n, test(cases.plain), test(cases.fair).worse)
    return figures("precision", *values) | {"precision_": check}


def _at_equal_rates(hits: Decisions, true: Array, false: Array, before: Array, after: Array) -> Row:
    """From one class's log odds: what each classifier would do with its threshold moved."""
    row: Row = {}
    if n_caught := int((true & hits.before).sum()):
        row |= figures("false_positives", *(_share_above(own[false], own[true], n_caught) for own in (before, after)))
    # The threshold lies between the last false text that may pass and the first that may not.
    ranked = np.concatenate([[1.0], expit(np.sort(after[false])[::-1]), [0.0]])
    low = ranked[int((false & hits.before).sum()) + 1]
    if low < 1:
        high = ranked[ranked > low].min()
        rounded = (round(float(low + high) / 2, digits) for digits in range(2, 18))
        threshold = next((own for own in rounded if abs(own - (low + high) / 2) < (high - low) / 4), high)
        row |= {"threshold": threshold, "recall_at_threshold": (expit(after[true]) >= threshold).mean()}
    return row


def _share_above(false: Array, true: Array, n_caught: int) -> float:
    """The share of the scores `false` above the threshold that so many of `true` pass. Ties pass in proportion."""
    threshold = np.sort(true)[-n_caught]
    share = (n_caught - (true > threshold).sum()) / (true == threshold).sum()
    return float((false > threshold).mean() + share * (false == threshold).mean())


def by_group(cases: Cases, groups: pd.Categorical, tolerance: float) -> Iterator[Row]:
    """Each group's accuracy, and then its rates of each class. A mirror image of a checked rate is not checked."""
    is_steady = {}
    for code, group in enumerate(groups.categories):
        if (inside := cases.labelled & (groups.codes == code)).any():
            outside = cases.labelled & ~inside & (groups.codes >= 0)
            row = _rates(cases, group, None, ACCURACY, inside, outside)
            is_steady[group] = row["after"] > row["before"] - tolerance
            yield row | {"fall_": cases.fall("groups", f'Accuracy for "{group}"', inside)}
    if cases.unit == "pairs":
        return
    for group, column, measure, inside, outside in cells_of(cases.truth, cases.labelled, groups):
        row = _rates(cases, group, column, measure, inside, outside)
        gap = partial(_gap, cases, row, column, inside, outside, tolerance)
        if measure == TRUE_POSITIVE:
            row["fall_"] = cases.fall("cells", f'Recall of {row["label"]} for "{group}"', inside, column)
            row[""] = gap(harm=-1)
            # To close a gap, a group that was favoured in one class gives up recall there, and wins it in another.
            if is_steady[group] and row["gap_before"] > 0 and row["widening"] <= -tolerance:
                row["fall_"].excuse = 1.0
        elif measure == FALSE_POSITIVE and cases.focus is None:
            row[""] = gap(harm=1)
        elif measure == RATE and not cases.labelled.any() and cases.focus in (None, column):
            wider = max(row["gap_before"], row["gap_after"], key=abs)
            if wider > 0 or len(groups.categories) > 2:
                row[""] = gap(harm=np.sign(wider), n_sides=2)
        yield row


def _rates(cases: Cases, group: str, column: int | None, measure: str, inside: Array, outside: Array) -> Row:
    row: Row = {"group": group, "label": None if column is None else cases.classes[column], "measure": measure}
    for side, hits in cases.hits(cases.plain, column)._asdict().items():
        own = rate_and_gap(hits, inside, outside, cases.repeats)
        row |= {side: own["value"], f"{side}_low": own["low"], f"{side}_high": own["high"]}
        row |= {f"gap_{side}": own["gap"], f"gap_{side}_low": own["gap_low"], f"gap_{side}_high": own["gap_high"]}
    return row | {"n": int(inside.sum()), "widening": abs(row["gap_after"]) - abs(row["gap_before"])}


def _gap(
    cases: Cases, row: Row, column: int, inside: Array, outside: Array, tolerance: float, harm: int, n_sides: int = 1
) -> Check:
    """`harm` is the sign of a gap that harms the group. If the figures chose it, the test has two sides."""
    sizes = cases.count(inside), cases.count(outside)

    def test(decisions: Decisions) -> PValues:
        if not all(sizes):
            return PValues()
        hits = cases.hits(decisions, column)
        p_values = gap_test(cases.changes(hits, inside), sizes[0], cases.changes(hits, outside), sizes[1])
        return PValues(*np.minimum(1, n_sides * np.array(p_values if harm < 0 else p_values.turned())))

    what = f'The gap between "{row["group"]}" and the other groups, in the {row["measure"]} of {row["label"]}'
    change = f"from {100 * row['gap_before']:+.1f} to {100 * row['gap_after']:+.1f} points"
    check = Check("cells", what, change, min(sizes), test(cases.plain))
    check.excuse = 0.0 if cases.fair is cases.plain else test(cases.fair).worse
    check.can_worsen = harm * row["gap_after"] > 0 and row["widening"] >= tolerance
    check.can_improve = harm * row["gap_before"] > 0 and -row["widening"] >= tolerance
    return check


def by_slice(cases: Cases, name: str, inside: Array) -> Row:
    """The row of a concept, a topic or a third of the texts."""
    rows, labelled = np.flatnonzero(inside & cases.changed), inside & cases.labelled
    row: Row = {"name": name, "n_texts": int(inside.sum()), "n_changed": len(rows), "rows": rows.tolist()}
    if inside.any():
        low, high = share_interval(*effective_counts(cases.changed[inside], cases.repeats[inside]))
        row |= {"change_rate": len(rows) / inside.sum(), "low": low, "high": high, "most_often": None}
    if len(rows) and cases.unit == "texts":
        names = np.array(cases.classes)
        sides = ([" + ".join(names[given]) or "no label" for given in side[rows]] for side in cases.plain)
        row["most_often"] = " → ".join(Counter(zip(*sides, strict=True)).most_common(1)[0][0])
    if labelled.any():
        right = cases.hits(cases.plain)
        row |= figures("accuracy", *shares(right, labelled))
        row["n_fixed"] = int((inside & right.after & ~right.before).sum())
        row["n_broken"] = int((inside & right.before & ~right.after).sum())
        row[""] = cases.fall("slices", f'Accuracy on "{name}"', labelled)
    return row


def by_length(cases: Cases, thirds: Mapping[str, Array], tolerance: float, same_rates: bool) -> Iterator[Row]:
    """Each class among the short and the long texts: its recall, and its rate in the texts that have no label.

    Without labels, a class that is given less often may just have lost false positives. That counts only if the
    other texts make up for it, or if the new classifier is meant to keep the `same_rates`.
    """
    unlabelled = ~cases.labelled
    for column, label in enumerate(cases.classes):
        for name, inside in thirds.items():
            if (true := inside & cases.truth[:, column]).any():
                check = cases.fall("slices", f"Recall of {label} in {name}", true, column)
                yield _length_row(cases, name, column, TRUE_POSITIVE, true, check)
            if (among := inside & unlabelled).any():
                check = _rate(cases, name, column, among, tolerance)
                for decisions in (cases.plain, cases.fair):
                    check.can_worsen &= _is_traded(cases, cases.hits(decisions, column), among, unlabelled & ~inside)
                check.change += ", while it rises in the other texts"
                yield _length_row(cases, name, column, RATE, among, check)
        if same_rates and unlabelled.any():
            check = _rate(cases, "all texts", column, unlabelled, tolerance)
            yield _length_row(cases, "all texts", column, RATE, unlabelled, check)


def _rate(cases: Cases, name: str, column: int, among: Array, tolerance: float) -> Check:
    check = cases.fall("slices", f"The rate of {cases.classes[column]} in {name}", among, column)
    before, after = shares(cases.hits(cases.plain, column), among)
    check.can_worsen, check.can_improve = before - after >= max(tolerance, LEAST_EFFECT) * before, False
    return check


def _is_traded(cases: Cases, hits: Decisions, among: Array, others: Array) -> bool:
    """Whether the other texts win back at least half of what these lose."""
    own, rest = cases.changes(hits, among), cases.changes(hits, others)
    return 2 * (rest.won - rest.lost) >= own.lost - own.won


def _length_row(cases: Cases, name: str, column: int, measure: str, among: Array, check: Check) -> Row:
    before, after = shares(cases.hits(cases.plain, column), among)
    row = {"texts": name, "label": cases.classes[column], "measure": measure, "n": int(among.sum())}
    return row | {"before": before, "after": after, "": check}
