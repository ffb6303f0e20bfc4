"""A sample of a user's texts, and the classifier that reads their edited forms."""

import copy
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch import Tensor

from ..classifier.classifier import Classifier
from ..classifier.rewriting import Rewriter
from ..classifier.tokens import unread_spans
from ..data.activations import Activations
from ..data.arrays import Array
from ..data.chance import least_effect
from ..text.pairs import Text, joined, part_at, prompt_of, sides, with_part, with_sides
from ..text.texts import distinct
from .cue import Cue

SAMPLE = 1000  # texts. A cue in 1% of them still has ten
_NOISY = 0.01  # by `Classifier.noise`, which warns from here


def sample_of(texts: Sequence[Text], size: int = SAMPLE, seed: int = 0) -> list[Text]:
    """Distinct texts in a random order that is the same from run to run. The answers to a prompt stay together."""
    together = defaultdict(list)
    for text in distinct(texts, seed):
        together[prompt_of(text) or text].append(text)
    if not together:
        raise ValueError("Every text is blank. Pass texts like those that the classifier is used on.")
    return [text for own in together.values() for text in own][:size]


def as_read(classifier: Classifier, text: Text) -> Text:
    """A text less what truncation keeps from the classifier."""
    for start, end in reversed(unread_spans(classifier.runner, text)):
        whole, (low, high) = joined(text), part_at(text, start)
        text = with_part(text, start, (whole[low:start] + whole[end:high]).strip())
    return text


class Trial:
    """Distinct texts with what a classifier says of them, as `sample_of` gives them.

    Args:
        known: Texts whose logits are at hand.
        budget: How many edited texts may be read. With one, `measure` also keeps within a function's own limit.

    Attributes:
        whole: The texts as they were given.
        texts: What the classifier reads of each. These are edited, so that a deletion lets no unread words in.
        rivals: For a score head, the row of another answer to each row's prompt. Empty unless most rows have one.
        given: Whether each text gets each class, `[n, classes]`. An answer is "high" if it beats its rival.
        spans: For each class, how far the log odds of the texts that get it lie from the others'.
        least: The smallest effect that counts.
    """

    def __init__(
        self, classifier: Classifier, texts: list[Text], known: Activations | None = None, budget: float = math.inf
    ) -> None:
        self.whole, self.texts = texts, [as_read(classifier, text) for text in texts]
        self.rivals = _rivals(texts) if classifier.task.is_score else {}
        self._holders: dict[Cue, list[int]] = {}
        self._start(classifier, known, budget)
        self._reader.remember(self.texts, self.logits)

    def _start(self, classifier: Classifier, known: Activations | None, budget: float) -> None:
        self.classifier, self.classes, self._reader = classifier, classifier.classes, Rewriter(classifier, known)
        self.logits = self._reader.logits(self.whole).double()
        self.task = classifier.task.settled(self.logits)
        self.given = self.decide(self.logits, range(len(self.texts))).numpy()
        self.decisions: list[int] = torch.from_numpy(self.given).unique(dim=0, return_inverse=True)[1].tolist()
        self.least = least_effect(self.task, self.logits)
        self.spans = _spans(self.task.log_odds(self.logits).numpy(), self.task.membership(self.logits).numpy())
        self.is_noisy = math.isfinite(budget) and classifier.noise(self.whole) > _NOISY
        self.left, self._reserved = (
            budget if math.isinf(budget) else min(budget, classifier.texts_left),
            set(self.texts),
        )

    def with_classifier(self, classifier: Classifier, known: Activations | None = None) -> "Trial":
        """The same texts before another classifier, for `Effect.on`."""
        other = copy.copy(self)
        other._start(classifier, known, math.inf)
        return other

    def holders(self, cue: Cue) -> list[int]:
        if cue not in self._holders:
            self._holders[cue] = [row for row, text in enumerate(self.texts) if cue.has(text)]
        return self._holders[cue]

    def strengths(self) -> Array:
        """Each class's log odds, `[n, classes]`. An answer's score is taken less its rival's."""
        rivals = [self.rivals.get(row, row) for row in range(len(self.texts))]
        return self.task.log_odds(self.logits - self.logits[rivals] if self.rivals else self.logits).numpy()

    def in_turns(self, rows: Iterable[int]) -> list[int]:
        """The first row of each decision, then the second of each, and so on."""
        seen, turn = Counter[int](), {}
        for row in rows:
            seen[self.decisions[row]] += 1
            turn[row] = seen[self.decisions[row]]
        return sorted(turn, key=turn.__getitem__)

    def afresh(self, text: Text) -> Text:
        """A noisy answer that chose a row cannot also be its baseline, so such a function is asked in other words."""
        return with_sides(text, [f"{side} " for side in sides(text)]) if self.is_noisy else text

    def reserve(self, texts: Iterable[Text]) -> bool:
        """Take these texts from the budget, if it covers them all."""
        new = set(texts) - self._reserved
        if len(new) > self.left:
            return False
        self.left -= len(new)
        self._reserved |= new
        return True

    def read(self, texts: Sequence[Text]) -> Tensor:
        return self._reader.logits(texts).double()

    def decide(self, logits: Tensor, rows: Iterable[int]) -> Tensor:
        """Whether edited forms of these rows get each class, `[n, classes]`."""
        if not self.rivals:
            return self.task.membership(logits)
        bar = self.logits[[self.rivals.get(row, row) for row in rows]]
        return self.task.membership(logits - bar + self.task.pivot)


def _spans(log_odds: Array, given: Array) -> Array:
    """A class that all texts get, or none, is taken to lie as far on the other side of 0."""
    spans = [
        own[has].mean() - own[~has].mean() if 0 < has.sum() < len(has) else 2 * abs(own.mean())
        for own, has in zip(log_odds.T, given.T, strict=True)
    ]
    return np.maximum(spans, 1e-9)


def _rivals(texts: list[Text]) -> dict[int, int]:
    rows = defaultdict(list)
    for row, text in enumerate(texts):
        rows[prompt_of(text)].append(row)
    rows.pop(None, None)
    rivals = {row: own[place - 1] for own in rows.values() if len(own) > 1 for place, row in enumerate(own)}
    return rivals if len(rivals) > len(texts) / 2 else {}
