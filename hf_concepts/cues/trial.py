"""Edits of a user's own texts, read by the real classifier within a budget."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
from torch import Tensor

from ..classifier.answers import N_REPEATED
from ..classifier.classifier import Classifier
from ..classifier.rewriting import Rewriter
from ..classifier.tokens import unread_spans
from ..data.arrays import Array
from ..data.chance import least_effect, mean_test
from ..text.pairs import Text, is_blank, joined, part_at, sides, with_part, with_sides

MAX_TEXTS, MAX_EDITS = 3000, 2000  # texts that a trial is given, and edited ones that it reads
N_EXAMPLES = 3
_LEVEL = 0.005  # of each test, since a search makes a few dozen
_NOISY = 0.01  # by `Classifier.noise`

Edit = Callable[[Text], Text]


def as_read(classifier: Classifier, text: Text) -> Text:
    """A text less what truncation keeps from the classifier."""
    for start, end in reversed(unread_spans(classifier.runner, text)):
        whole, (low, high) = joined(text), part_at(text, start)
        text = with_part(text, start, (whole[low:start] + whole[end:high]).strip())
    return text


@dataclass(frozen=True)
class Moves:
    """What an edit did to some rows of a trial. The arrays are `[rows, classes]`.

    Attributes:
        rise: The change in probability, or in the score.
        before, after: Whether the text gets the class.
        logits: Those of the `edited` texts.
    """

    rows: list[int]
    edited: list[Text]
    rise: Array
    before: Array
    after: Array
    logits: Tensor

    @property
    def changed(self) -> Array:
        return np.asarray((self.before != self.after).any(1))

    def gained(self, column: int) -> int:
        return int((self.after & ~self.before)[:, column].sum())

    def mean(self, column: int) -> float:
        return float(self.rise[:, column].mean()) if self.rows else 0.0

    def backwards(self) -> "Moves":
        """The same, from the edited texts to the others: for a deletion, what the deleted words add."""
        return Moves(self.rows, self.edited, -self.rise, self.after, self.before, self.logits)

    def shows(self, column: int, least: float) -> bool:
        """Whether the class rises by `least` or more, and beyond chance."""
        return self.mean(column) >= least and bool(mean_test(self.rise[:, column]).p_value < _LEVEL)


class Trial:
    """Distinct texts in a random order. The first two thirds propose, and the others confirm.

    Attributes:
        texts: What the classifier reads of each.
        given: Whether each gets each class.
        least: The smallest effect that counts.
        is_noisy: Whether the classifier is a function whose answer to one text varies.
        tried: What has been looked at, in sentences.
        left: How many more texts it may read. An edit that would take more gets fewer rows.
        n_unread: The rows that were left out for that reason.
    """

    def __init__(self, classifier: Classifier, texts: list[Text], logits: Tensor) -> None:
        self.classifier, self.classes, self.task = classifier, classifier.classes, classifier.task.settled(logits)
        self.logits, self.whole, self.texts = logits, texts, [as_read(classifier, text) for text in texts]
        self.given, self.outcomes = self.task.membership(logits).numpy(), self.task.outcomes(logits).numpy()
        self.least = least_effect(self.task, logits)
        self.n_proposing = len(texts) * 2 // 3
        self.confirming = [row for row in range(self.n_proposing, len(texts)) if not is_blank(self.texts[row])]
        self.is_noisy = classifier.noise(self.whole) > _NOISY
        self.left = int(min(MAX_EDITS - N_REPEATED, classifier.texts_left))
        self.n_unread = 0
        self.tried: list[str] = []
        self._reader, self._read = Rewriter(classifier), set(self.texts)
        self._reader.remember(self.texts, logits)

    def hosts(self, column: int, proposing: bool = False) -> list[int]:
        """The confirming or the proposing rows that lack a class: first those with no label, and with room to grow."""
        rows = (
            row for row in (range(self.n_proposing) if proposing else self.confirming) if not self.given[row, column]
        )
        return sorted(rows, key=lambda row: (self.given[row].any(), self.texts[row] != self.whole[row]))

    def shown(self, moves: Moves, merit: Array) -> dict[str, Any]:
        """A finding's `examples` and their `edited` forms: short ones whose decision changed, or that moved most."""
        best = np.lexsort((-merit, ~moves.changed))[: max(N_EXAMPLES, int(moves.changed.sum()))].tolist()
        best = sorted(best, key=lambda at: (not moves.changed[at], len(joined(self.whole[moves.rows[at]]))))[
            :N_EXAMPLES
        ]
        return {"examples": [self.whole[moves.rows[at]] for at in best], "edited": [moves.edited[at] for at in best]}

    def moves(self, rows: Iterable[int], count: int, edit: Edit, start: Edit = lambda text: text) -> Moves:
        """From `start` to `edit`, on the first `count` of the rows where the two differ."""
        twins = ((row, start(self.texts[row]), edit(self.texts[row])) for row in rows)
        kept: list[tuple[int, Text, Text]] = []
        for row, before, after in islice((twin for twin in twins if twin[1] != twin[2]), count):
            if self.is_noisy:  # an answer that chose a row cannot also be its baseline, so it is asked in other words
                before, after = (with_sides(text, [f"{side} " for side in sides(text)]) for text in (before, after))
            if len(new := {before, after} - self._read) <= self.left:
                self.left -= len(new)
                self._read |= new
                kept.append((row, before, after))
            else:
                self.n_unread += 1
        logits = self._reader.logits([twin[1] for twin in kept] + [twin[2] for twin in kept]).double()
        first, second = np.split(self.task.outcomes(logits).numpy(), 2)
        had, has = np.split(self.task.membership(logits).numpy(), 2)
        return Moves(
            [twin[0] for twin in kept], [twin[2] for twin in kept], second - first, had, has, logits[len(kept) :]
        )
