"""The texts that a page holds, each with its concepts and its reasons for and against."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..audit.suspects import suspect_labels
from ..charts.style import as_json, clipped
from ..classifier.classifier import Classifier
from ..data.activations import Activations
from ..data.task import Task, is_labelled
from ..explain.reasons import MAX_REASONS, contest, margins, reasons
from ..modeling.model import ConceptModel
from ..modeling.reading import Reading, clauses_of
from ..scoring.deletions import Deletions, deletions
from ..text.pairs import Text, joined, parts, sides
from ..text.texts import as_texts
from .sample import LONGEST, Sample, mistakes, together

SUSPECT = 0.05  # a label is suspect if the classifier gives it less probability
_BYTES = 2_200_000  # of the table's data
# The characters that may be read to delete clauses: a share of all the texts', within bounds.
_DELETING_SHARE, _DELETING = 0.2, (20_000, 400_000)
_FIRST_SHOWN = 20  # rows of the table
_NOTICED = 0.05  # logits


class Mark(NamedTuple):
    """A reason. `weight` is positive for the prediction, and a share of the text's strongest."""

    start: int
    end: int
    concept: int | None
    weight: float
    measured: bool  # by deleting it, as `Reason.effect`; or else as `Reason.alone`


class Listing:
    """The texts of `sample.listed()`, as `data`. `order` has its rows by their claim to room."""

    def __init__(self, model: ConceptModel, classifier: Classifier | None, sample: Sample) -> None:
        rows, self.n_random = sample.listed()
        counted = rows < len(sample.data)
        self.data = sample.data.select(rows[counted])
        if sample.spare is not None and not counted.all():
            spare = sample.spare.select(rows[~counted] - len(sample.data))
            for side in (self.data, spare):  # together they keep their spans only if both have them
                clauses_of(side, classifier)
            self.data = together(self.data, spare)
        moved = (~counted).int().argsort(stable=True)
        self.order: list[int] = moved.argsort().tolist()
        self.texts, self.wrong = as_texts(self.data.texts), mistakes(self.data).numpy()
        self.reading = Reading(model, self.data, classifier)
        self._places = [None] * len(rows) if self.data.rows is None else self.data.rows.tolist()
        owners = self.reading.spans.rows
        self._clauses = torch.arange(len(owners)).split(owners.bincount(minlength=len(rows)).tolist())
        self._can_edit, self._measured = classifier is not None, dict[int, list[Mark]]()
        typical_size = np.mean([min(len(joined(self.texts[row])), LONGEST) for row in range(self.n_random)])
        self._budget = np.clip(_DELETING_SHARE * typical_size * sample.n_texts, *_DELETING)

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
        return sum(max(map(len, own := sides(self.texts[row]))) > LONGEST // len(own) for row in rows)

    def deletions(self) -> Deletions | None:
        """The concepts' effects on the random texts."""
        return deletions(self.reading.select(range(self.n_random)), self._budget) if self._can_edit else None

    def measure(self, first: Iterable[int]) -> None:
        """Delete each reason of the texts `first`, then of the mistakes and the others, while the budget lasts."""
        rows, left = [], self._budget
        for row in dict.fromkeys([*first, *np.flatnonzero(self.wrong).tolist(), *self.order]):
            count = min(len(self._clauses[row]), MAX_REASONS)
            cost = count * min(len(joined(self.texts[row])), LONGEST)
            if count > 1 and cost <= left:  # a lone clause is the text, and there is nothing to weigh it against
                rows.append(row)
                left -= cost
        if rows and self._can_edit:
            for row, own in zip(rows, reasons(self.reading.select(rows)), strict=True):
                marks = [Mark(r.start, r.end, r.concept, r.effect, True) for r in own]
                self._measured[row] = _weighed(marks, self.data.task)

    def marks(self, row: int, also: int | None = None) -> list[Mark]:
        """A text's reasons in order, with the clause `also` among them however weak it is."""
        spans, task, own = self.reading.spans, self.data.task, self._clauses[row]

        def mark(clause: int, weight: float) -> Mark:
            (start, end), concept = spans.places[clause].tolist(), int(spans.concepts[clause])
            return Mark(start, end, None if concept < 0 else concept, weight, False)

        if (marks := self._measured.get(row)) is None:
            rivals = contest(task, self.data.logits[row, None])
            alone = (margins(task, spans.logits[own], *rivals) - task.pivot).tolist()
            strongest = sorted(zip(own.tolist(), alone, strict=True), key=lambda pair: -abs(pair[1]))[:MAX_REASONS]
            marks = _weighed([mark(*pair) for pair in sorted(strongest)], task)
        if also is not None and (extra := mark(also, 0)).start not in [each.start for each in marks]:
            return sorted([*marks, extra], key=lambda each: each.start)
        return marks

    def example(self, row: int, clause: int | None, length: int) -> dict[str, Any]:
        """About `length` characters of a text, around one of its clauses."""
        focus = None if clause is None else tuple(self.reading.spans.places[clause].tolist())
        label = self.data.labels[row] if self.data.labels is not None and self.wrong[row] else None
        return {
            "parts": pieces(self.texts[row], self.marks(row, clause), length, focus),
            "predicted": decision_name(self.data.task.predict(self.data.logits[row]), self.data.classes),
            "wrong_for": None if label is None else decision_name(label, self.data.classes),
        }

    def table(self) -> tuple[dict[str, Any], list[int]]:
        """What the page's script reads, and the rows of `data` that had room in it."""
        data, decisions = self.data, dict[tuple[int, ...], int]()

        def numbered(decision: Tensor) -> int:
            return decisions.setdefault(_given(decision), len(decisions))

        outputs = data.logits if data.task.is_score else data.task.probabilities(data.logits)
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
            ]
            if (size := size + len(as_json(record).encode())) > _BYTES:
                break
            records[row] = record
        rows = sorted(records, key=lambda row: self._places[row] or 0)
        names = [_name(given, data.classes) for given in decisions]
        return {"texts": [records[row] for row in rows], "decisions": names, "members": list(decisions)}, rows


def pieces(text: Text, marks: Sequence[Mark], length: int, focus: tuple[int, ...] | None = None) -> list[list[Any]]:
    """Each part of a text, cut to its share of `length`, as strings and as reasons `[words, *rest of the mark]`."""
    whole, found = joined(text), []
    for first, last in parts(text):
        inside = focus if focus and first <= focus[0] < last else (first, first)
        start, end = _window(whole, first, last, inside, length // len(parts(text)))
        own: list[Any] = []
        lead = "… " * (start > first)
        for mark in marks:
            if (left := max(mark.start, start)) < (right := min(mark.end, end)):
                own += [lead + whole[start:left], [whole[left:right], *mark[2:]]]
                start, lead = right, ""
        found.append([piece for piece in (*own, lead + whole[start:end] + " …" * (end < last)) if piece])
    return found


def _window(text: str, first: int, last: int, focus: tuple[int, ...], length: int) -> tuple[int, int]:
    """At most `length` characters between `first` and `last`, around `focus`, and cut at spaces if there are any."""
    start = max(first, min(focus[0] - max(length - focus[1] + focus[0], 0) // 2, last - length))
    end = min(last, start + length)
    if start > first:
        start = text.find(" ", start, min(start + 20, focus[0])) + 1 or start
    if end < last and (space := text.rfind(" ", max(end - 20, start), end + 1)) > start:
        end = space
    return start, end


def _weighed(marks: list[Mark], task: Task) -> list[Mark]:
    """From logits to shares of the strongest. A score may have any scale."""
    largest = max((abs(mark.weight) for mark in marks), default=0)
    noticed = _NOTICED * ((largest or 1) if task.is_score else 1)
    return [m._replace(weight=round(m.weight / largest, 2) if abs(m.weight) >= noticed else 0) for m in marks]


def decision_name(decision: Tensor, classes: Sequence[str]) -> str:
    """One text's class, or its set of labels."""
    return _name(_given(decision), classes)


def _given(decision: Tensor) -> tuple[int, ...]:
    return tuple(decision.nonzero()[:, 0].tolist()) if decision.ndim else (int(decision),)


def _name(given: Sequence[int], classes: Sequence[str]) -> str:
    return clipped(" + ".join(classes[index] for index in given) or "no label", 80)
