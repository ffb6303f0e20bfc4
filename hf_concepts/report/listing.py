"""The texts that a page holds, each with its concepts and the evidence for its prediction."""

from collections.abc import Iterable, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..charts.style import as_json, clipped
from ..classifier.classifier import Classifier
from ..classifier.tokens import unread_spans
from ..data.activations import Activations
from ..data.task import is_labelled
from ..explain import evidence
from ..explain.evidence import MAX_CALLS, Evidence, find_evidence
from ..findings.suspects import SUSPECT, suspect_labels
from ..modeling.model import ConceptModel
from ..modeling.reading import Reading, clauses_of, together
from ..scoring.deletions import Deletions, deletions
from ..text.pairs import joined, sides
from ..text.texts import as_texts
from .quoting import Mark, answer, captions, excerpt, pieces
from .sample import LONGEST, Sample, mistakes

_BYTES = 2_200_000  # of the table's data
# The characters that may be read to delete clauses: a share of all the texts', within bounds.
_DELETING_SHARE, _DELETING = 0.2, (20_000, 400_000)
# The texts whose evidence is searched for, at 8 to 15 passes each: a share of all the characters, within bounds.
_SEARCHED_SHARE, _SEARCHED, _MOST_SEARCHED = 0.05, (12_000, 40_000), 400
_FIRST_SHOWN = 20  # rows of the table


class Listing:
    """The texts of `sample.listed()`, as `data`. `order` has its rows by their claim to room."""

    def __init__(self, model: ConceptModel, classifier: Classifier | None, sample: Sample) -> None:
        rows, self.n_random = sample.listed()
        counted = rows < len(sample.data)
        self.data = sample.data.select(rows[counted])
        if sample.spare is not None and not counted.all():
            spare = sample.spare.select(rows[~counted] - len(sample.data))
            for side in (self.data, spare):  # together they keep their spans only if both have them
                clauses_of(side, classifier, finder=model.span_finder)
            self.data = together(self.data, spare)
        moved = (~counted).int().argsort(stable=True)
        self.order: list[int] = moved.argsort().tolist()
        self.texts, self.wrong = as_texts(self.data.texts), mistakes(self.data).numpy()
        self.reading = Reading(model, self.data, classifier)
        self._places = [None] * len(rows) if self.data.rows is None else self.data.rows.tolist()
        owners = self.reading.spans.rows
        self._clauses = torch.arange(len(owners)).split(owners.bincount(minlength=len(rows)).tolist())
        self._classifier, self.evidence = classifier, dict[int, Evidence]()
        self.unread = [
            unread_spans(classifier.runner, text) if classifier and sample.n_truncated else [] for text in self.texts
        ]
        typical_size = np.mean([min(len(joined(self.texts[row])), LONGEST) for row in range(self.n_random)])
        self.n_texts, self._characters = sample.n_texts, typical_size * sample.n_texts

    @cached_property
    def suspects(self) -> list[int]:
        """The rows with a suspect label, the most doubtful first."""
        return list(suspect_labels(self.data).query(f"probability < {SUSPECT}")["row"]) if self.wrong.any() else []

    @property
    def leading(self) -> list[int]:
        """The rows that the table opens with: unfiltered, and when it shows the mistakes."""
        return sorted(self.order, key=lambda row: self._places[row] or 0)[:_FIRST_SHOWN] + self.suspects[:_FIRST_SHOWN]

    def pooled(self, rows: list[int]) -> Activations:
        """These texts with the mean of their clauses' states, since the sentence state keeps little but the class."""
        part = self.reading.select(rows)
        data, clauses = part.data, part.clauses
        sums = clauses.pooled.new_zeros(len(data), clauses.pooled.shape[1]).index_add(0, clauses.rows, clauses.pooled)
        data.hidden = sums / clauses.rows.bincount(minlength=len(data)).clamp(min=1)[:, None]
        return data

    def n_cut(self, rows: Iterable[int]) -> int:
        """How many of these texts are too long for the table."""
        return sum(sum(map(len, sides(self.texts[row]))) > LONGEST for row in rows)

    def deletions(self) -> Deletions | None:
        """The concepts' effects on the random texts."""
        budget = np.clip(_DELETING_SHARE * self._characters, *_DELETING)
        return deletions(self.reading.select(range(self.n_random)), budget) if self._classifier else None

    def search(self, first: Iterable[int]) -> None:
        """Find the evidence of the texts `first`, then of the mistakes and the others, while the budget lasts."""
        if self._classifier is None:
            return
        rows, left = [], np.clip(_SEARCHED_SHARE * self._characters, *_SEARCHED)
        for row in dict.fromkeys([*first, *np.flatnonzero(self.wrong).tolist(), *self.order]):
            if 0 < (cost := min(len(joined(self.texts[row])), LONGEST)) <= left:
                rows.append(row)
                left -= cost
        if rows := rows[: int(min(_MOST_SEARCHED, self._classifier.texts_left / MAX_CALLS))]:
            found = find_evidence(self.reading.rewriter, [self.texts[row] for row in rows])
            self.evidence = {
                row: own.settled(partial(self._class_at, row)) for row, own in zip(rows, found, strict=True)
            }

    def _class_at(self, row: int, mark: evidence.Mark) -> str | None:
        concept = self.reading.concept_at(row, (mark.start, mark.end))
        return None if concept is None else self.reading.concepts[concept].label

    def marks(self, row: int, concept: int | None = None) -> list[Mark]:
        """A text's evidence, and its spans of every concept or of just this one."""
        spans, own = self.reading.spans, self._clauses[row]
        held = spans.concepts[own] if concept is None else torch.where(spans.holds[own, concept], concept, -1)
        places = zip(spans.places[own].tolist(), held.tolist(), strict=True)
        marks = [Mark(start, end, index) for (start, end), index in places if index >= 0]
        marks += [Mark(*span, side="unread") for span in self.unread[row]]  # first, since the first side is shown
        if (found := self.evidence.get(row)) is not None:
            marks += [Mark(mark.start, mark.end, side="for") for mark in found.marks]
            marks += [Mark(mark.start, mark.end, side="against") for mark in found.counter]
        return marks

    def example(self, row: int, clause: int | None, length: int, concept: int, n_parts: int = 2) -> dict[str, Any]:
        """About `length` characters of a text, around one of its spans or else its evidence."""
        found = self.evidence.get(row)
        strongest = (found.marks[0].start, found.marks[0].end) if found and found.marks else None
        focus = strongest if clause is None else tuple(self.reading.spans.places[clause].tolist())
        label = self.data.labels[row] if self.data.labels is not None and self.wrong[row] else None
        return excerpt(self.texts[row], self.marks(row, concept), length, focus, n_parts) | {
            "answer": answer(self.data.logits[row], self.data.task, self.data.classes),
            "wrong_for": None if label is None else decision_name(label, self.data.classes),
            "evidence": found and _outcome(found),
        }

    def table(self) -> tuple[dict[str, Any], list[int]]:
        """What the page's script reads, and the rows of `data` that had room in it."""
        data, decisions = self.data, dict[tuple[int, ...], int]()

        def numbered(decision: Tensor) -> int:
            return decisions.setdefault(_given(decision), len(decisions))

        outputs = data.logits
        if not data.task.is_score:  # with a threshold, the class that is given need not be the likeliest
            outputs = data.task.probabilities(data.logits) * data.task.membership(data.logits)
        predictions, probabilities = data.predictions, outputs.amax(1).tolist()
        known = [False] * len(data) if data.labels is None else is_labelled(data.labels).tolist()
        ranks, records, size = {row: rank for rank, row in enumerate(self.suspects, 1)}, {}, 0
        for row in self.order:
            own = sorted(
                np.flatnonzero(self.reading.member[row]).tolist(), key=lambda index: -self.reading.codes[row, index]
            )
            record = [
                self._places[row],
                pieces(self.texts[row], self.marks(row), LONGEST),
                numbered(predictions[row]),
                float(f"{probabilities[row]:.5g}"),
                numbered(data.labels[row]) if data.labels is not None and known[row] else None,
                [[index, float(f"{self.reading.codes[row, index]:.3g}")] for index in own],
                ranks.get(row, 0),
                captions(self.texts[row]),
                self.evidence[row].sentence if row in self.evidence else 0,
            ]
            if (size := size + len(as_json(record).encode())) > _BYTES:
                break
            records[row] = record
        rows = sorted(records, key=lambda row: self._places[row] or 0)
        names = [_name(given, data.classes) for given in decisions]
        return {"texts": [records[row] for row in rows], "decisions": names, "members": list(decisions)}, rows


def _outcome(found: Evidence) -> str:
    """`Evidence.sentence` in short, for beside a text whose evidence is marked."""
    if not found.marks:
        return "No evidence was found."
    if found.changes or found.pivot is not None:
        return clipped(f"Without the evidence {found.outcome(found.without)}.", 150)
    return "The evidence is enough by itself."


def decision_name(decision: Tensor, classes: Sequence[str]) -> str:
    """One text's class, or its set of labels."""
    return _name(_given(decision), classes)


def _given(decision: Tensor) -> tuple[int, ...]:
    return tuple(decision.nonzero()[:, 0].tolist()) if decision.ndim else (int(decision),)


def _name(given: Sequence[int], classes: Sequence[str]) -> str:
    return clipped(" + ".join(classes[index] for index in given) or "no label", 80)
