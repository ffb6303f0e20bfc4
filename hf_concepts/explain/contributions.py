"""The account of a decision by the concepts of the state, with the classifier's real later layers as the judge."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from ..classifier.classifier import Classifier
from ..data.task import Task
from ..modeling.reading import Reading
from ..modeling.scaling import Code, Edited, rerun
from ..network.frames import caveat
from ..network.tails import Tail
from .coalitions import MAX_EXACT, first_removals, further_removals, orders
from .reasons import contest, margins


@dataclass(frozen=True)
class _Case:
    """One text's state and decision. Masks `[m, k]` choose among its `k` active concepts."""

    task: Task
    row: int
    hidden: Tensor  # [1, d], as `logits` and `code` have one row
    logits: Tensor
    code: Code
    active: Tensor
    label: int
    against: int | None

    def decoded(self, kept: Tensor) -> Edited:
        return self._edit(self.code.decoded, kept)

    def without(self, removed: Tensor) -> Edited:
        return self._edit(self.code.edited, ~removed)

    def _edit(self, edit: Callable[[Tensor, Tensor, Tensor], Edited], kept: Tensor) -> Edited:
        factors = torch.zeros(len(kept), self.code.values.shape[1]).index_copy(1, self.active, kept.float())
        states, rows = edit(self.hidden, torch.zeros(len(kept), dtype=torch.long), factors)
        return states, rows + self.row

    def margins(self, logits: Tensor) -> Tensor:
        return margins(self.task, logits, self.label, self.against)

    def given(self, logits: Tensor) -> Tensor:
        return self.task.membership(logits)[:, self.label]

    def flips(self, logits: Tensor) -> Tensor:
        return self.given(logits) != self.given(self.logits)

    def harm(self, logits: Tensor) -> Tensor:
        """How far each row has gone towards, and past, a change of the decision."""
        logits = self.task.decision_logits(logits)
        lead = logits[:, self.label]
        if self.against is not None:
            lead = lead - logits.index_fill(1, torch.tensor(self.label), -torch.inf).amax(1)
        return -lead if self.given(self.logits) else lead


@torch.no_grad()
def state_accounts(reading: Reading, classifier: Classifier, label: int | None) -> list[dict[str, Any]]:
    """For each text, the fields of its `Explanation` that come from edits of its state."""
    data, code = reading.data, Code.of(reading.model, reading.data.hidden)
    parts = enumerate(zip(data.hidden[:, None], data.logits[:, None], code.values[:, None], strict=True))
    cases = [_case(data.task, row, h, logits, replace(code, values=z), label) for row, (h, logits, z) in parts]
    measured = zip(cases, _measure(cases, classifier.tail(reading.texts)), strict=True)
    return [_account(case, *own, reading.concepts.names, classifier) for case, own in measured]


def _case(task: Task, row: int, hidden: Tensor, logits: Tensor, code: Code, label: int | None) -> _Case:
    return _Case(task, row, hidden, logits, code, code.active[0].nonzero()[:, 0], *contest(task, logits, label))


def _measure(cases: list[_Case], tail: Tail) -> list[tuple[Tensor, Tensor, Tensor]]:
    """For each case: the logits on each decoded set, the sets that were removed, and the logits without them."""
    removed = [first_removals(len(case.active)) for case in cases]
    decoded = [case.decoded(orders(len(case.active)).sets) for case in cases]
    logits = rerun(tail, decoded + [case.without(masks) for case, masks in zip(cases, removed, strict=True)])
    measured = list(zip(logits, removed, logits[len(cases) :], strict=False))
    more = {
        place: further_removals(case.harm(measured[place][2]))
        for place, case in enumerate(cases)
        if len(case.active) > MAX_EXACT and not case.flips(measured[place][2]).any()
    }
    if more:
        edits = [cases[place].without(masks) for place, masks in more.items()]
        for place, further in zip(more, rerun(tail, edits), strict=True):
            measured[place] = measured[place][0], more[place], further
    return measured


def _account(
    case: _Case, decoded: Tensor, removed: Tensor, edited: Tensor, names: list[str], classifier: Classifier
) -> dict[str, Any]:
    k, classes, active = len(case.active), classifier.classes, case.active.tolist()
    margin, values = float(case.margins(case.logits)), case.margins(decoded)
    shares = sorted(zip(active, orders(k).shapley(values).tolist(), strict=True), key=lambda pair: -abs(pair[1]))
    flip_set = flips_to = None
    note = caveat({"kind": classifier.runner.frame.kind})
    if not note and (flipping := case.flips(edited).nonzero()[:, 0].tolist()):
        sizes, harm = removed.sum(1).tolist(), case.harm(edited).tolist()
        best = min(flipping, key=lambda place: (sizes[place], -harm[place]))
        flip_set = case.active[removed[best]].tolist()
        given = case.task.membership(edited[best][None])[0].nonzero()[:, 0]
        flips_to = ", ".join(classes[index] for index in given) or "no label"
    return {
        "baseline": float(values[0]),
        "contributions": dict(shares),
        "remainder": margin - float(values[k]),
        "activations": {index: float(case.code.values[0, index]) for index, _ in shares},
        "names": {index: names[index] for index, _ in shares},
        "flip_set": flip_set,
        "flips_to": flips_to,
        "exhaustive": not note and (k <= MAX_EXACT or (flip_set is not None and len(flip_set) <= 2)),
    }
