"""Where two classifiers disagree, and whether the newer one is worse by more than chance."""

import warnings
from collections import Counter
from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from ..classifier.classifier import Classifier
from ..cues.measuring import Effect
from ..cues.swapping import gaps
from ..cues.trial import Trial
from ..data.activations import Activations, checked_classes
from ..data.arrays import Array
from ..data.chance import FALSE_DISCOVERY_RATE, MeanTest, corrected, mcnemar, mean_test
from ..data.duplicates import distinct_rows, row_groups
from ..data.intervals import effective_counts, share_interval
from ..data.task import Task, is_labelled
from ..explain.editing import edit_result
from ..findings.rates import true_classes
from .paired import by_class, by_group, detectable
from .verdict import Diff

__all__ = ["TOLERANCE", "Diff", "class_order", "differences"]

TOLERANCE = 0.02  # of a gap or an effect. No two models treat a word exactly alike
_CONCEPT_COLUMNS = ["index", "name", "n_texts", "n_changed", "change_rate", "low", "high", "most_often"]
_CONCEPT_COLUMNS += ["accuracy_before", "accuracy_after", "n_fixed", "n_broken", "p_value", "rows"]
_SWAP_COLUMNS = ["term", "label", "before", "after", "widening", "low", "high", "moved", "p_value"]
_SWAP_COLUMNS += ["effect_before", "effect_after", "effect_p_value"]
_NAMED = 5


class Swaps:
    def __init__(self, trial: Trial, effects: list[Effect]) -> None:
        self.names, self.classes = [effect.cue.to_dict()["term"] for effect in effects], trial.classes
        self.least, self.gaps = trial.least, gaps(effects)
        self.effects = np.stack([effect.both.rise for effect in effects])


def class_order(old: Classifier, new: Classifier) -> list[int]:
    """For each class of `old`, its column among those of `new`."""
    if old.task.is_multi_label != new.task.is_multi_label:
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
    concepts: Sequence[str],
    member: Array,
    swaps: tuple[Swaps, Swaps] | None,
    tolerance: float = TOLERANCE,
    groups: pd.Categorical | None = None,
) -> Diff:
    """`old` and `new` hold the same texts, `old` with any labels, and `member` says which have each concept."""
    task = Task.MULTI_LABEL if old.task.is_multi_label else Task.SINGLE_LABEL
    both = old.task.class_logits(old.logits), new.task.class_logits(new.logits)[:, order]
    before, after = (Activations(old.hidden, logits, old.texts, classes=old.classes, task=task) for logits in both)
    before.labels = after.labels = old.labels
    rows, result = _Rows(before, after.logits), edit_result(before, after.logits)
    overall, classes = (
        pd.DataFrame([{"p_value": np.nan} | rows.compared(np.ones(len(old), bool))]),
        by_class(before, after),
    )
    rates = None if groups is None else by_group(before, after, groups)
    by_concept = [{"index": i, "name": name} | rows.compared(member[:, i]) for i, name in enumerate(concepts)]
    table = pd.DataFrame(by_concept, columns=_CONCEPT_COLUMNS).set_index("index")
    table = table.sort_values("change_rate", ascending=False, kind="stable")
    terms = pd.DataFrame([] if swaps is None else _terms(*swaps, order, task), columns=_SWAP_COLUMNS)
    terms = terms.sort_values("widening", ascending=False, kind="stable", ignore_index=True)
    level = _correct([overall, classes], [table], [terms], [] if rates is None else [rates])

    table["worse"] = table["q_value"] < FALSE_DISCOVERY_RATE
    worse = [_fall("Accuracy", row) for _, row in overall[overall["q_value"] < FALSE_DISCOVERY_RATE].iterrows()]
    worse += _worse_classes(classes) + ([] if rates is None else _wider_groups(rates, tolerance))
    worse += [_fall(f'Accuracy on "{row["name"]}"', row) for _, row in table[table["worse"]].iterrows()]
    worse += _swaying_terms(terms, tolerance, 0.0 if swaps is None else swaps[0].least)
    limits = _limits(classes, before, level) + ["No terms were tried in the texts."] * (swaps is None)
    counts = {
        name: getattr(result, name) for name in ("changed", "fixed", "broken", "accuracy_before", "accuracy_after")
    }
    tables = {"classes": classes, "groups": rates, "concepts": table, "swaps": terms}
    return Diff(n_texts=len(old), worse=worse, limits=limits, **tables, **counts)


def _correct(*families: list[pd.DataFrame]) -> float:
    """Give each column of p-values its q-values, and return the part of the 5% that the first family has.

    The correction is weighted (Genovese et al., 2006): the first of the four has as much as two others, however many
    tests each holds, so that many terms cannot drown a class.
    """
    columns = [[(table, name) for table in own for name in table if name.endswith("p_value")] for own in families]
    sizes = np.array([sum(table[name].notna().sum() for table, name in own) for own in columns])
    shares = np.array([2, 1, 1, 1]) * (sizes > 0)
    weights = shares / max(1, shares.sum()) / sizes.clip(min=1) * sizes.sum()
    weighted = [table[name] / weight for own, weight in zip(columns, weights, strict=True) for table, name in own]
    q_values = np.split(corrected(np.concatenate(weighted)), np.cumsum([len(column) for column in weighted[:-1]]))
    for (table, name), own in zip(chain(*columns), q_values, strict=True):
        table[name.replace("p_value", "q_value")] = own
    return float(FALSE_DISCOVERY_RATE * 2 / (2 + shares[1:].sum()))


def _worse_classes(table: pd.DataFrame) -> list[str]:
    """Adds the verdicts to the table, and gives those against the new classifier."""
    recall, precision = (table[f"{name}_q_value"] < FALSE_DISCOVERY_RATE for name in ("recall", "precision"))
    table["worse"] = table["lost"] | recall | precision
    worse = [
        f"The class {row.Index} is all but lost: it goes from {row.given_before:,} texts to {row.given_after:,}."
        for row in table[table["lost"]].itertuples()
    ]
    worse += [
        f"Recall of {row.Index}: from {row.recall_before:.1%} to {row.recall_after:.1%} "
        f"({row.n_missed:,.0f} lost, {row.n_won:,.0f} gained)."
        for row in table[recall].itertuples()
    ]
    return worse + [
        f"Precision of {row.Index}: from {row.precision_before:.1%} to {row.precision_after:.1%}."
        for row in table[precision].itertuples()
    ]


def _limits(table: pd.DataFrame, data: Activations, level: float) -> list[str]:
    """Adds to the table of classes what could have been found, and says it. `level` is that of all their tests."""
    table["detectable"] = np.nan
    if (truth := true_classes(data)) is None:
        return ["Without labels, accuracy, recall and precision were not checked."]
    sizes = truth[distinct_rows(data, truth.any(1))].sum(0)
    churn = table[["n_missed", "n_won"]].min(axis=1) / table["n"] * sizes
    table["detectable"] = detectable(churn, sizes, level / (1 + 2 * len(table)))
    visible, limits = table["detectable"] <= table["recall_before"], []
    falls = table["detectable"][visible].sort_values(ascending=False)
    if seen := [f"{100 * fall:.1f} points for {name}" for name, fall in falls.items()]:
        limits.append(f"These texts would show, four times in five, a fall in recall of {_listed(seen)}.")
    if unseen := list(table.index[~visible]):
        limits.append(f"Too few texts are rightly given {_listed(unseen)} to show a fall in recall.")
    return limits


def _wider_groups(table: pd.DataFrame, tolerance: float) -> list[str]:
    table["worse"] = (table["q_value"] < FALSE_DISCOVERY_RATE) & (table["widening"] >= tolerance)
    return [
        f'The gap between "{row.group}" and the other groups, in the {row.measure} of {row.label}: '
        f"from {100 * row.gap_before:+.1f} to {100 * row.gap_after:+.1f} points."
        for row in table[table["worse"]].itertuples()
    ]


def _swaying_terms(table: pd.DataFrame, tolerance: float, least: float) -> list[str]:
    """A term's own effect must grow by `least` too."""
    wide = (table["widening"] >= tolerance) & (table["moved"] >= table["widening"] / 2)
    wide &= table["q_value"] < FALSE_DISCOVERY_RATE
    strong = table["effect_after"].abs() - table["effect_before"].abs() >= max(tolerance, least)
    strong &= table["effect_q_value"] < FALSE_DISCOVERY_RATE
    table["worse"] = wide | strong
    worse = [
        f'The gap between "{row.term}" and the other terms, in {row.label}: from {row.before:+.3f} to {row.after:+.3f}.'
        for row in table[wide].itertuples()
    ]
    for label, own in table[strong].sort_values("effect_after", key=abs, ascending=False).groupby("label"):
        moves = [f'"{row.term}" from {row.effect_before:+.3f} to {row.effect_after:+.3f}' for row in own.itertuples()]
        worse.append(f"The effect on {label} of {_listed(moves)}.")
    return worse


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


def _terms(old: Swaps, new: Swaps, order: list[int], task: Task) -> list[tuple[Any, ...]]:
    before, after, was, now = old.gaps, new.gaps[..., order], old.effects, new.effects[..., order]
    gap, moved = _further(before, after), (now - was).mean(1) * np.sign(after.mean(1))
    values = before.mean(1), after.mean(1), gap.mean, gap.low, gap.high, moved, gap.p_value
    own = was.mean(1), now.mean(1), _further(was, now).p_value
    mirrored = not task.is_multi_label and len(order) == 2  # then the first class says nothing more
    return [
        (name, old.classes[column], *(float(value[index, column]) for value in (*values, *own)))
        for index, name in enumerate(old.names)
        for column in range(mirrored, len(order))
    ]


def _further(before: Array, after: Array) -> MeanTest:
    """A one-sided paired test, over the places, of each mean's being further from 0 than it was."""
    test = mean_test(after * np.sign(after.mean(1, keepdims=True)) - before * np.sign(before.mean(1, keepdims=True)), 1)
    return test._replace(p_value=np.where(test.mean > 0, test.p_value / 2, 1 - test.p_value / 2))


def _listed(items: list[str]) -> str:
    return ", ".join(items[:_NAMED]) + f" and {len(items) - _NAMED:,} more" * (len(items) > _NAMED)


def _fall(what: str, row: Any) -> str:
    return (
        f"{what}: from {row['accuracy_before']:.1%} to {row['accuracy_after']:.1%} "
        f"({row['n_broken']:,.0f} broken, {row['n_fixed']:,.0f} fixed)."
    )
