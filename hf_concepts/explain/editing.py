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
from ..files.cache import SHARD_ROWS
from ..modeling.model import ConceptModel
from ..modeling.reading import Reading, check_states
from ..modeling.scaling import Code, bind_tail, finite, rerun, rows_at_once
from ..network.batches import in_batches, in_order
from ..network.gathering import gathering
from ..network.positions import Seen
from ..network.runner import Tokens
from ..network.site import Passing
from ..spans.live import LivePass, last_site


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
    """The classifier on the texts of `data`, edited as `model.attach(..., scale)` would."""
    check_states(model, data)
    if model.span_finder is not None:
        return edit_result(data, _without_spans(Reading(model, data, tail), model.factors(scale)))
    factors, bound, logits = model.factors(scale), bind_tail(tail, data), data.logits.clone()
    code = Code.of(model, data.hidden)
    moved = (code.values * (factors - 1)).ne(0).any(1).nonzero()[:, 0]
    with progress("Editing", len(moved), "text") as bar:
        for rows in moved.split(rows_at_once(1, data.hidden.shape[1])) if len(moved) else ():
            [logits[rows]] = rerun(bound, [code.edited(data.hidden, rows, factors)])
            bar.update(len(rows))
    return edit_result(data, logits)


def _without_spans(reading: Reading, factors: Tensor) -> Tensor:
    """The logits, with the texts that have a scaled concept read again."""
    classifier, model, logits = reading.rewriter.classifier, reading.model, reading.data.logits.clone()
    finder, of_spans, runner, last = model.span_finder, model.of_spans, classifier.runner, last_site(classifier.site)
    assert finder is not None and of_spans is not None

    def read(tokens: list[Tokens]) -> list[Tensor]:
        inputs = runner.collate(tokens)
        seen = Seen(inputs["input_ids"], inputs["attention_mask"], 0, inputs.get("token_type_ids"))

        def edit(passing: Passing) -> Any:
            live = LivePass(finder, gathered, seen)
            return passing.shifted(live.shift(of_spans.factors(live.spans, factors), passing.state, last))

        with last.hook(edit), gathering(classifier.site) as gathered:  # the later hook goes first
            return [runner.logits(**inputs).cpu()]

    moved = torch.from_numpy(reading.member)[:, factors != 1].any(1).nonzero()[:, 0]
    with progress("Editing", len(moved), "text") as bar:
        for rows in moved.split(SHARD_ROWS) if len(moved) else ():
            tokens, _ = runner.tokenize(runner.frame.inputs([reading.texts[row] for row in rows.tolist()]))
            parts = in_batches(runner, tokens, lambda own: read([tokens[row] for row in own]), bar.update)  # noqa: B023
            [logits[rows]] = in_order(parts)
    return finite(logits)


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
