"""Working out explanations, with the classifier's real later layers as the judge."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from ..classifier.anatomy import borrowed
from ..classifier.classifier import Classifier
from ..classifier.extraction import read_batch
from ..classifier.site import is_edited
from ..classifier.tails import Tail
from ..data.progress import progress
from ..data.task import Task
from ..data.texts import Text
from ..modeling.edits import Code, Edited, rerun, rows_at_once
from ..modeling.model import ConceptModel
from .attribution import attribute
from .coalitions import MAX_EXACT, first_removals, further_removals, orders
from .explanation import Explanation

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
        logits = self.task.class_logits(logits).double()
        return logits[:, self.label] - (0 if self.against is None else logits[:, self.against])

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
    model: ConceptModel, classifier: Classifier, texts: list[Text], label: int | None = None, words: bool = False
) -> list[Explanation]:
    """An explanation of each text: one pass, and then all its edited states through the tail together."""
    if is_edited(classifier.model):
        warnings.warn("An edit is attached to the classifier. This explains the classifier without it.", stacklevel=5)
    tail, runner = classifier.tail(texts), classifier.runner
    tokens, n_truncated = runner.tokenize(texts)
    classifier.warn_of_truncation(n_truncated, len(texts))
    names = [concept.name for concept in model.concepts]
    size = rows_at_once(3 * len(names) + 128, classifier.site.width)
    results: dict[int, Explanation] = {}

    def run(rows: list[int]) -> dict[int, Explanation]:
        [hidden], logits = read_batch(runner, [classifier.site], [tokens[row] for row in rows])
        code, task = Code.of(model, hidden), classifier.task
        parts = zip(rows, hidden[:, None], logits[:, None], code.values[:, None], strict=True)
        cases = [_case(task, row, state, own, replace(code, values=z), label) for row, state, own, z in parts]
        return {
            case.row: _explanation(case, *measured, texts[case.row], names, classifier)
            for case, measured in zip(cases, _measure(cases, tail), strict=True)
        }

    with borrowed(classifier.model), progress("Explaining", len(texts), "text") as bar:
        for batch in runner.batches(tokens):
            for start in range(0, len(batch), size):
                for found in runner.fitting(run, batch[start : start + size], len(tokens[batch[0]]["input_ids"])):
                    for row, each in found.items():
                        leading = list(each.contributions)[: ATTRIBUTED if words else 0]
                        results[row] = replace(
                            each, words={i: attribute(model, classifier, each.text, i) for i in leading}
                        )
                        bar.update()
    return [results[row] for row in range(len(texts))]


def _case(task: Task, row: int, hidden: Tensor, logits: Tensor, code: Code, label: int | None) -> _Case:
    ranked = task.class_logits(logits)[0].argsort(descending=True, stable=True).tolist()
    label = ranked[0] if label is None else label
    against = None if task is Task.MULTI_LABEL else next(other for other in ranked if other != label)
    return _Case(task, row, hidden, logits, code, code.active[0].nonzero()[:, 0], label, against)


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
    if flipping := case.flips(edited).nonzero()[:, 0].tolist():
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
        baseline=float(values[0]),
        in_context=not classifier.site.final,
        contributions=dict(shares),
        remainder=margin - float(values[k]),
        activations={index: float(case.code.values[0, index]) for index, _ in shares},
        names={index: names[index] for index, _ in shares},
        flip_set=flip_set,
        flips_to=flips_to,
        exhaustive=k <= MAX_EXACT or (flip_set is not None and len(flip_set) <= 2),
    )
