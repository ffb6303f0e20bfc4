"""Working out explanations, with the classifier's real later layers as the judge."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from ..classifier.classifier import Classifier
from ..classifier.extraction import extract
from ..data.activations import Activations
from ..data.progress import progress
from ..data.task import Task
from ..files.cache import MemoryStore
from ..modeling.model import ConceptModel
from ..modeling.reading import Reading
from ..modeling.scaling import Code, Edited, rerun, rows_at_once
from ..network.anatomy import borrowed
from ..network.frames import caveat
from ..network.site import is_edited
from ..network.tails import Tail
from ..text.pairs import Text
from .attribution import attribute
from .coalitions import MAX_EXACT, first_removals, further_removals, orders
from .explanation import Explanation
from .reasons import MAX_REASONS, contest, margins, reasons

ATTRIBUTED = 3  # concepts of a text that get word attributions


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
        logits = self.task.class_logits(logits)
        lead = logits[:, self.label]
        if self.against is not None:
            lead = lead - logits.index_fill(1, torch.tensor(self.label), -torch.inf).amax(1)
        return -lead if self.given(self.logits) else lead


@torch.no_grad()
def explain(
    model: ConceptModel,
    classifier: Classifier,
    texts: list[Text],
    label: int | None = None,
    words: bool = False,
    max_reasons: int | None = MAX_REASONS,
) -> list[Explanation]:
    """An explanation of each text, from edits of its text and of its state."""
    if is_edited(classifier.model):
        warnings.warn("An edit is attached to the classifier. This explains the classifier without it.", stacklevel=5)
    names, results, n_truncated = model.concepts.names, [], 0
    size = rows_at_once(3 * len(names) + 128, classifier.site.width)
    with borrowed(classifier.model), progress("Explaining", len(texts), "text") as bar:
        for start in range(0, len(texts), size):
            own = texts[start : start + size]
            tail, store = classifier.tail(own), MemoryStore(len(own), classifier.site.width, classifier.n_outputs)
            extract(classifier.runner, [classifier.site], own, [store])  # `read` would fingerprint the weights too
            hidden, logits, n_cut = store.read()
            data, n_truncated = Activations(hidden, logits, own, task=classifier.task), n_truncated + n_cut
            reading = Reading(model, data, classifier)
            said, code = reasons(reading, label, max_reasons), Code.of(model, data.hidden)
            parts = enumerate(zip(data.hidden[:, None], data.logits[:, None], code.values[:, None], strict=True))
            cases = [_case(data.task, row, h, logits, replace(code, values=z), label) for row, (h, logits, z) in parts]
            for case, measured in zip(cases, _measure(cases, tail), strict=True):
                each = _explanation(case, *measured, own[case.row], names, classifier)
                leading = list(each.contributions)[: ATTRIBUTED if words else 0]
                traced = {index: attribute(model, classifier, each.text, index) for index in leading}
                n_spans = int((reading.spans.rows == case.row).sum())
                results.append(replace(each, reasons=said[case.row], n_spans=n_spans, words=traced))
                bar.update()
    classifier.warn_of_truncation(n_truncated, len(texts))
    return results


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


def _explanation(
    case: _Case, decoded: Tensor, removed: Tensor, edited: Tensor, text: Text, names: list[str], classifier: Classifier
) -> Explanation:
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
    return Explanation(
        text=text,
        label=classes[case.label],
        probability=float(case.task.probabilities(case.logits)[0, case.label]),
        predicted=bool(case.given(case.logits)),
        against=None if case.against is None else classes[case.against],
        margin=margin,
        pivot=case.task.pivot if case.task.is_score else None,
        baseline=float(values[0]),
        in_context=not classifier.site.final,
        contributions=dict(shares),
        remainder=margin - float(values[k]),
        activations={index: float(case.code.values[0, index]) for index, _ in shares},
        names={index: names[index] for index, _ in shares},
        flip_set=flip_set,
        flips_to=flips_to,
        exhaustive=not note and (k <= MAX_EXACT or (flip_set is not None and len(flip_set) <= 2)),
        caveat=note,
    )
