"""Two classifiers' decisions on the same texts, by class and by group, with tests of the newer one's being worse."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy import stats
from torch import Tensor

from ..data.activations import Activations
from ..data.arrays import Array
from ..data.chance import FALSE_DISCOVERY_RATE, mcnemar
from ..data.duplicates import distinct_rows
from ..data.task import Task
from ..findings.rates import (
    FALSE_POSITIVE,
    RATE,
    TRUE_POSITIVE,
    contrasts,
    first_in_group,
    group_rates,
    labelled_rows,
    true_classes,
)

_LOST = 5  # a class is all but lost if it is given this many times less often
_DRAWS = 20_000
_POWER = 0.8
_CLASS_COLUMNS = ["label", "given_before", "given_after", "lost", "n", "recall_before", "recall_after", "n_missed"]
_CLASS_COLUMNS += ["n_won", "recall_p_value", "precision_before", "precision_after", "precision_p_value"]
_CLASS_COLUMNS += ["false_positives_before", "false_positives_after"]


def by_class(old: Activations, new: Activations) -> pd.DataFrame:
    """The `classes` of a `Diff`, but for what takes the number of tests."""
    was, now = (side.task.membership(side.logits).numpy() for side in (old, new))
    truth, labelled, rows = true_classes(old), labelled_rows(old), []
    once, distinct = distinct_rows(old, labelled), distinct_rows(old)  # a repeat is no new evidence
    for column, name in enumerate(old.classes):
        before, after = was[:, column], now[:, column]
        true = np.zeros_like(labelled) if truth is None else truth[:, column]
        false = labelled & ~true
        due = (once & true) | (distinct & ~labelled)  # to lose a class where it was wrong is no loss
        row = {"label": name, "given_before": before.sum(), "given_after": after.sum(), "n": true.sum()}
        row["lost"] = is_lost(before[due], after[due])
        if true.any():
            row |= {"recall_before": before[true].mean(), "recall_after": after[true].mean()}
            row |= {"n_missed": (true & before & ~after).sum(), "n_won": (true & after & ~before).sum()}
            row["recall_p_value"] = mcnemar(*_changes(before, after, true & once))
        if true.any() and before[labelled].any() and after[labelled].any():
            row |= {
                "precision_before": true[labelled & before].mean(),
                "precision_after": true[labelled & after].mean(),
            }
            row["precision_p_value"] = _precision_test(before, after, true & once, false & once)
        if (caught := (true & before).sum()) and false.any():
            for side, data in (("before", old), ("after", new)):
                scores = class_scores(data.task, data.logits, column).numpy()
                row[f"false_positives_{side}"] = _false_positives(scores[true], scores[false], caught)
        rows.append(row)
    return pd.DataFrame(rows, columns=_CLASS_COLUMNS).set_index("label")


def is_lost(before: Array, after: Array) -> bool:
    """Whether a class that these masks give to some texts has all but gone. It takes five texts to tell."""
    return bool(_LOST * after.sum() <= before.sum() and mcnemar(*_changes(before, after)) < FALSE_DISCOVERY_RATE)


def class_scores(task: Task, logits: Tensor, column: int) -> Tensor:
    """The log odds of one class, `[n]`, which unlike its probability does not round to 1."""
    logits = task.class_logits(logits).double()
    if task.is_multi_label:
        return logits[:, column]
    return logits[:, column] - logits.index_fill(1, torch.tensor(column), -torch.inf).logsumexp(1)


def by_group(old: Activations, new: Activations, groups: pd.Categorical) -> pd.DataFrame:
    """The `groups` of a `Diff`, but for what takes the number of tests."""
    before, after = group_rates(old, groups), group_rates(new, groups)
    table = before[["group", "label", "measure", "n"]].copy()
    for side, rates in (("before", before), ("after", after)):
        for ours, theirs in ((side, ""), (f"gap_{side}", "gap_")):
            table[[ours, f"{ours}_low", f"{ours}_high"]] = rates[
                [theirs[:-1] or "value", f"{theirs}low", f"{theirs}high"]
            ]
    table["widening"] = table["gap_after"].abs() - table["gap_before"].abs()
    was, now = (side.task.membership(side.logits).numpy() for side in (old, new))
    # Only the side that a gap harms is tested. Of two classes, one's false positives are the other's misses.
    harms = {RATE: 1} if true_classes(old) is None else {TRUE_POSITIVE: -1, FALSE_POSITIVE: 1}
    if not old.task.is_multi_label and len(old.classes) == 2:
        harms.pop(FALSE_POSITIVE, None)
    once = first_in_group(old, groups)
    table["p_value"] = [
        _gap_test(was[:, column], now[:, column], inside & once, outside & once, sign)
        if (sign := harms.get(measure, 0)) * gap > 0
        else np.nan
        for (_, column, measure, inside, outside), gap in zip(contrasts(old, groups), table["gap_after"], strict=True)
    ]
    return table


def detectable(n_each_way: Any, n_texts: Any, level: float) -> Any:
    """The fall in a share that McNemar's test at `level` finds four times in five (Connor, 1987).

    Args:
        n_each_way: The texts that go wrong, and as many that go right, whether or not there is a fall.
    """
    z = stats.norm.isf(level) + stats.norm.ppf(_POWER)
    return (z**2 / 2 + z * np.sqrt(z**2 / 4 + 2 * n_each_way)) / n_texts


def _changes(before: Array, after: Array, among: Array | bool = True) -> tuple[int, int]:
    """How many texts lost the class, and how many got it."""
    return int((among & before & ~after).sum()), int((among & after & ~before).sum())


def _precision_test(before: Array, after: Array, true: Array, false: Array) -> float:
    right, wrong = (before & after & true).sum(), (before & after & false).sum()
    moved = _changes(before, after, true), _changes(before, after, false)

    def precision(more_right: Array, more_wrong: Array) -> Array:
        return np.asarray((right + more_right) / np.maximum(1, right + more_right + wrong + more_wrong))

    return _exchanged(lambda a, b: precision(a, b) - precision(sum(moved[0]) - a, sum(moved[1]) - b), *moved)


def _gap_test(before: Array, after: Array, inside: Array, outside: Array, sign: int) -> float:
    moved, sizes = (_changes(before, after, inside), _changes(before, after, outside)), (inside.sum(), outside.sum())
    if not all(sizes):
        return np.nan
    return _exchanged(lambda ours, theirs: sign * (theirs / sizes[1] - ours / sizes[0]), *moved)


def _exchanged(harm: Callable[[Any, Any], Any], first: tuple[int, int], second: tuple[int, int]) -> float:
    """A permutation test: how often `harm` is as great if a coin says which model made which decision.

    `first` and `second` are the `_changes` in two sets of texts, and `harm` takes the number that each lost.
    """
    if not sum(first) + sum(second):
        return np.nan
    rng = np.random.default_rng(0)
    drawn = harm(rng.binomial(sum(first), 0.5, _DRAWS), rng.binomial(sum(second), 0.5, _DRAWS))
    return float((1 + (drawn >= harm(first[0], second[0]) - 1e-12).sum()) / (1 + _DRAWS))


def _false_positives(true: Array, false: Array, caught: int) -> float:
    """The share of the scores `false` above the threshold that so many of `true` pass. Ties pass in proportion."""
    threshold = np.sort(true)[-caught]
    share = (caught - (true > threshold).sum()) / (true == threshold).sum()
    return float((false > threshold).mean() + share * (false == threshold).mean())
