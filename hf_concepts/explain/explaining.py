"""Putting explanations together: the evidence at once, and the rest when it is asked for."""

import warnings
from bisect import bisect_left, bisect_right
from copy import copy
from functools import cached_property, partial
from itertools import chain, count
from typing import Any

import torch
from torch import Tensor

from ..classifier.classifier import Classifier
from ..classifier.extraction import extract
from ..classifier.passages import read_clauses
from ..classifier.rewriting import Rewriter
from ..data.activations import Activations
from ..data.progress import progress
from ..files.cache import MemoryStore
from ..modeling.model import ConceptModel
from ..modeling.reading import Reading
from ..modeling.scaling import rows_at_once
from ..network.frames import caveat
from ..network.site import is_edited
from ..text.clauses import clauses
from ..text.edits import deleted
from ..text.pairs import Span, Text, alone, turn_at
from .attribution import attribute
from .contributions import state_accounts
from .evidence import MAX_CALLS, Mark, affordable, evidence_of, searched
from .explanation import Explanation
from .reasons import MAX_REASONS, Reason, contest, margins, reasons

ATTRIBUTED = 3  # concepts of a text that get word attributions
_AT_ONCE = 128  # texts
_STATE = ("baseline", "contributions", "remainder", "activations", "names", "flip_set", "flips_to", "exhaustive")
_CHANGED = 0.05  # of the largest logit: more than rounding or another batch explains


@torch.no_grad()
def explain(
    model: ConceptModel,
    classifier: Classifier,
    texts: list[Text],
    label: int | None = None,
    words: bool = False,
    max_reasons: int | None = MAX_REASONS,
    max_calls: int = MAX_CALLS,
) -> list[Explanation]:
    """An explanation of each text."""
    if is_edited(classifier.model):
        warnings.warn("An edit is attached to the classifier. This explains the classifier without it.", stacklevel=5)
    results, max_calls = [], affordable(classifier, len(texts), max_calls)
    size = min(_AT_ONCE, rows_at_once(3 * len(model.concepts) + 128, classifier.site.width))
    with progress("Explaining", len(texts), "text") as bar:
        for start in range(0, len(texts), size):
            batch = _Batch(model, classifier, texts[start : start + size], label, max_reasons, max_calls)
            for row in range(len(batch.texts)):
                results.append(each := batch.explanation(row))
                for index in list(each.contributions)[:ATTRIBUTED] if words else []:
                    each.words[index] = attribute(model, classifier, each.text, index)
                bar.update()
    classifier._warn_of_truncation(sum(bool(each.unread) for each in results), len(texts))
    return results


class _Batch:
    """Texts that are explained together. A deferred field is worked out for all of them at once."""

    def __init__(
        self,
        model: ConceptModel,
        classifier: Classifier,
        texts: list[Text],
        label: int | None,
        most: int | None,
        calls: int,
    ) -> None:
        self.model, self.classifier, self.texts, self.label, self.most = model, classifier, texts, label, most
        self.rewriter, self.caveat = Rewriter(classifier), caveat({"kind": classifier.runner.frame.kind})
        searches = searched(self.rewriter, texts, label, calls)
        self.found = [evidence_of(search, classifier.classes) for search in searches]
        self.seen = [search.seen for search in searches]
        self.calls = calls
        self._read: Reading | None = None
        self.logits = torch.stack([search.seen[search.text] for search in searches])
        self.sides = [contest(classifier.task, logits[None], label) for logits in self.logits]

    def explanation(self, row: int) -> Explanation:
        task, logits, (label, against) = self.classifier.task, self.logits[[row]], self.sides[row]
        found = self.found[row].settled(lambda mark: self._class_at(row, mark.start))
        return Explanation.deferring(
            {_STATE: lambda: self._accounts[row], ("reasons", "n_spans"): lambda: self._reasons[row]},
            text=found.text,
            label=found.label,
            probability=float(task.probabilities(logits)[0, label]),
            predicted=bool(task.membership(logits)[0, label]),
            against=None if against is None else self.classifier.classes[against],
            margin=float(margins(task, logits, label, against)),
            pivot=found.pivot,
            in_context=not self.classifier.site.final,
            caveat=self.caveat,
            words={},
            evidence=[self._reason(row, mark) for mark in found.marks],
            counterevidence=[self._reason(row, mark) for mark in found.counter],
            without=found.without.decision,
            unread=found.unread,
            edits=found,
        )

    def _reason(self, row: int, mark: Mark) -> Reason:
        later: dict[tuple[str, ...], Any] = {("concept", "name"): partial(self._concept, row, mark.start)}
        later |= {(name,): partial(self._measured, row, mark, name) for name in ("effect", "alone")}
        turn = turn_at(self.texts[row], mark.start)
        return Reason.deferring(later, start=mark.start, end=mark.end, text=mark.text, turn=turn)

    def _class_at(self, row: int, place: int) -> str | None:
        concept = self._concepts[row][place]
        return None if concept is None else self.model.concepts[concept].label

    def _concept(self, row: int, place: int) -> dict[str, Any]:
        concept, found = self._concepts[row][place], self.found[row]
        is_against = any(mark.start == place for mark in found.counter)
        if is_against and self._class_at(row, place) == found.answer.decision:
            concept = None  # the span's side was measured, and its concept's only estimated
        return {"concept": concept, "name": None if concept is None else self.model.concepts.names[concept]}

    def _measured(self, row: int, mark: Mark, name: str) -> dict[str, float]:
        text, span = self.texts[row], (mark.start, mark.end)
        if (edited := alone(text, span) if name == "alone" else deleted(text, [span])) not in self.seen[row]:
            self._check(Rewriter(self.classifier).logits([text]), [row])
            self.seen[row][edited] = self.rewriter.logits([edited])[0]
        logits = torch.stack([self.logits[row], self.seen[row][edited]])
        before, after = margins(self.classifier.task, logits, *self.sides[row]).tolist()
        return {name: after if name == "alone" else before - after}

    @cached_property
    @torch.no_grad()
    def _concepts(self) -> list[dict[int, int | None]]:
        reading, marked = self._reading(), [found.marks + found.counter for found in self.found]
        if self.classifier.answers is not None and reading.data.clauses is None:
            reading = Reading(self.model, copy(reading.data), self.classifier)
            reading.data.clauses = read_clauses(
                self.classifier, self.texts, only=list(map(self._paid_for, count(), marked))
            )
        return [{m.start: reading.concept_at(row, (m.start, m.end)) for m in own} for row, own in enumerate(marked)]

    def _paid_for(self, row: int, marks: list[Mark]) -> list[Span]:
        """The clauses of these marks, as far as the calls that their search has left will pay for them."""
        text, seen = self.texts[row], self.seen[row]
        own = clauses(text)
        starts, ends = [start for start, _ in own], [end for _, end in own]
        touched = (own[bisect_right(ends, mark.start) : bisect_left(starts, mark.end)] for mark in marks)
        held = dict.fromkeys(chain.from_iterable(touched))
        new = [span for span in held if alone(text, span) not in seen]
        return sorted(set(held) - set(new[max(0, self.calls - len(seen)) :]))

    @cached_property
    def _accounts(self) -> list[dict[str, Any]]:
        return state_accounts(self._reading(), self.classifier, self.label)

    @cached_property
    @torch.no_grad()
    def _reasons(self) -> list[dict[str, Any]]:
        said = reasons(reading := self._reading(), self.label, self.most)
        return [{"reasons": own, "n_spans": int((reading.spans.rows == row).sum())} for row, own in enumerate(said)]

    def _reading(self) -> Reading:
        classifier = self.classifier
        if self._read is not None:
            self._check(Rewriter(classifier).logits(self.texts[:1]), [0])
            return self._read
        store = MemoryStore(len(self.texts), classifier.site.width, classifier.n_outputs)
        extract(classifier.runner, [classifier.site], self.texts, [store])  # `read` would fingerprint the weights too
        hidden, logits, _ = store.read()
        self._check(logits, list(range(len(logits))))
        self._read = Reading(self.model, Activations(hidden, self.logits, self.texts, task=classifier.task), classifier)
        return self._read

    def _check(self, logits: Tensor, rows: list[int]) -> None:
        """Refuse to mix the answers of two classifiers. A function's and a rounded model's may vary by themselves."""
        is_steady = self.caveat is None and self.classifier.runner.rounding is None
        if is_steady and (logits - self.logits[rows]).abs().max() > _CHANGED * self.logits.abs().max().clamp(min=1):
            raise RuntimeError(
                "The classifier has changed since this explanation was made, and the rest of it was not worked out "
                "yet. Explain the text again, or call to_dict() on an explanation before you change the weights."
            )
