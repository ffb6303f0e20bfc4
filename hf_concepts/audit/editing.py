"""What scaling or removing concepts does to a classifier's predictions."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ..data.activations import Activations
from ..data.chance import mcnemar
from ..data.duplicates import distinct_rows
from ..data.progress import progress
from ..data.task import is_labelled
from ..modeling.model import ConceptModel
from ..modeling.reading import check_states
from ..modeling.scaling import Code, bind_tail, rerun, rows_at_once


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class EditResult:
    """An edit's effect on some texts. What needs true labels is None without them.

    Attributes:
        logits: The edited classifier's output `[n, outputs]`.
        changed: The rows whose decision changed.
        fixed, broken: The rows that went from wrong to right, and from right to wrong.
        accuracy_before, accuracy_after: On the labelled rows.
        p_value: McNemar's exact test: the chance of so uneven a count if fixing and breaking were equally likely.
            A repeated text counts once in it.
    """

    logits: Tensor
    changed: list[int]
    fixed: list[int] | None = None
    broken: list[int] | None = None
    accuracy_before: float | None = None
    accuracy_after: float | None = None
    p_value: float | None = None

    def __repr__(self) -> str:
        changed = f"The edit changes {len(self.changed):,} of {len(self.logits):,} predictions"
        if self.fixed is None or self.broken is None:
            return f"{changed}. With true labels it would show how many are fixed and how many broken."
        return (
            f"{changed}: {len(self.fixed):,} fixed, {len(self.broken):,} broken (p = {self.p_value:.2g}). "
            f"Accuracy goes from {self.accuracy_before:.1%} to {self.accuracy_after:.1%}."
        )


@torch.no_grad()
def try_edit(model: ConceptModel, data: Activations, tail: Any, scale: Mapping[Any, float]) -> EditResult:
    """Run the rest of the classifier on the states of `data`, edited as `model.attach(..., scale)` would."""
    check_states(model, data)
    factors, bound, logits = model.factors(scale), bind_tail(tail, data), data.logits.clone()
    code = Code.of(model, data.hidden)
    moved = (code.values * (factors - 1)).ne(0).any(1).nonzero()[:, 0]
    with progress("Editing", len(moved), "text") as bar:
        for rows in moved.split(rows_at_once(1, data.hidden.shape[1])) if len(moved) else ():
            [logits[rows]] = rerun(bound, [code.edited(data.hidden, rows, factors)])
            bar.update(len(rows))
    return edit_result(data, logits)


def edit_result(data: Activations, logits: Tensor) -> EditResult:
    """How `logits` differ from those of `data`."""
    changed = _rows(~data.task.agree(logits, data.logits))
    if data.labels is None or not (labelled := is_labelled(data.labels)).any():
        return EditResult(logits=logits, changed=changed)
    before, after = (data.task.matches(values, data.labels) for values in (data.logits, logits))
    fixed, broken = _rows(after & ~before), _rows(before & ~after)
    once = distinct_rows(data, labelled)
    p_value = mcnemar(once[fixed].sum(), once[broken].sum(), "two-sided")
    return EditResult(
        logits=logits,
        changed=changed,
        fixed=fixed,
        broken=broken,
        accuracy_before=float(before[labelled].double().mean()),
        accuracy_after=float(after[labelled].double().mean()),
        p_value=1.0 if math.isnan(p_value) else p_value,
    )


def _rows(chosen: Tensor) -> list[int]:
    return chosen.nonzero()[:, 0].tolist()
