"""Working out explanations, with the classifier's real later layers as the judge."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from ..classifier.anatomy import borrowed
from ..classifier.classifier import Classifier
from ..classifier.extraction import read_batch
from ..classifier.site import is_edited, probing
from ..classifier.tails import Tail
from ..data.progress import progress
from ..data.task import Task
from ..data.texts import Text
from ..modeling.model import ACTIVE, ConceptModel
from .ablation import finite
from .attribution import attribute
from .coalitions import MAX_EXACT, first_removals, further_removals, orders
from .explanation import Explanation

ATTRIBUTED = 3  # concepts of a text that get word attributions
_CHUNK_VALUES = 2**24  # of edited states held at once


@dataclass(frozen=True)
class _Case:
    """One text's state and decision. Masks `[m, k]` choose among its `k` active concepts."""

    model: ConceptModel
    task: Task
    row: int
    hidden: Tensor
    logits: Tensor
    code: Tensor
    active: Tensor
    label: int
    against: int | None

    def decoded(self, kept: Tensor) -> Tensor:
        codes = torch.zeros(len(kept), len(self.code))
        codes[:, self.active] = self.code[self.active] * kept
        norm = self.hidden.norm().expand(len(kept))
        return self.model.decode(codes.to(self.model.device), norm.to(self.model.device)).to(self.hidden)

    def without(self, removed: Tensor) -> Tensor:
        """The real state with these concepts taken out, as `attach` takes them out."""
        whole = torch.ones(1, len(self.active), dtype=torch.bool)
        states = self.decoded(torch.cat([whole, ~removed]))
        return self.hidden + (states[1:] - states[0])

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
@probing()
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
    size = max(1, _CHUNK_VALUES // ((3 * len(names) + 128) * classifier.site.width))
    results: dict[int, Explanation] = {}

    def run(rows: list[int]) -> dict[int, Explanation]:
        [hidden], logits = read_batch(runner, [classifier.site], [tokens[row] for row in rows])
        parts = zip(rows, hidden, logits[:, None], model.encode_all(hidden), strict=True)
        cases = [_case(model, classifier.task, *part, label) for part in parts]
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


def _case(
    model: ConceptModel, task: Task, row: int, hidden: Tensor, logits: Tensor, code: Tensor, label: int | None
) -> _Case:
    ranked = task.class_logits(logits)[0].argsort(descending=True, stable=True).tolist()
    label = ranked[0] if label is None else label
    against = None if task is Task.MULTI_LABEL else next(other for other in ranked if other != label)
    return _Case(model, task, row, hidden, logits, code, (code.abs() > ACTIVE).nonzero()[:, 0], label, against)


def _measure(cases: list[_Case], tail: Tail) -> list[tuple[Tensor, Tensor, Tensor]]:
    """For each case: the logits on each decoded set, the sets that were removed, and the logits without them."""
    removed = [first_removals(len(case.active)) for case in cases]
    states = [
        torch.cat([case.decoded(orders(len(case.active)).sets), case.without(masks)])
        for case, masks in zip(cases, removed, strict=True)
    ]
    measured = [
        (logits[: len(logits) - len(masks)], masks, logits[len(logits) - len(masks) :])
        for logits, masks in zip(_run(cases, states, tail), removed, strict=True)
    ]
    more = {
        place: further_removals(case.harm(measured[place][2]))
        for place, case in enumerate(cases)
        if len(case.active) > MAX_EXACT and not case.flips(measured[place][2]).any()
    }
    if more:
        states = [cases[place].without(masks) for place, masks in more.items()]
        for place, logits in zip(more, _run([cases[place] for place in more], states, tail), strict=True):
            measured[place] = measured[place][0], more[place], logits
    return measured


def _run(cases: list[_Case], states: list[Tensor], tail: Tail) -> Sequence[Tensor]:
    sizes = [len(part) for part in states]
    logits = tail(torch.cat(states), torch.tensor([case.row for case in cases]).repeat_interleave(torch.tensor(sizes)))
    return finite(logits).split(sizes)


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
        activations={index: float(case.code[index]) for index, _ in shares},
        names={index: names[index] for index, _ in shares},
        flip_set=flip_set,
        flips_to=flips_to,
        exhaustive=k <= MAX_EXACT or (flip_set is not None and len(flip_set) <= 2),
    )
