"""Running the real classifier on edited texts. Every effect of a text edit is measured here."""

import math
from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

from ..data.activations import Activations
from ..files.cache import MemoryStore
from ..network.runner import Runner
from ..text.chats import Chat
from ..text.pairs import Text, alone, joined, sides
from .answers import N_REPEATED
from .classifier import Classifier
from .extraction import extract

_EMPTY = "."  # stands for a text with nothing left, where the model cannot read no token at all


class Rewriter:
    """Gives a classifier's logits for any texts, in batches, and reads each distinct one once.

    It remembers what it has read, so keep one only while the weights stay as they are.

    Args:
        known: Texts, and perhaps their clauses, whose logits are at hand already.
    """

    def __init__(self, classifier: Classifier, known: Activations | None = None) -> None:
        self.classifier = classifier
        self._logits: dict[Text, Tensor] = {}
        if known is not None and known.texts is not None:
            self.remember(known.texts, known.logits)
            # What is left of a text of two clauses is the other. A finder's logits are only estimates.
            if (clauses := known.clauses) is not None and clauses.finder is None:
                places = zip(clauses.rows.tolist(), clauses.spans.tolist(), strict=True)
                self.remember([alone(known.texts[row], span) for row, span in places], clauses.logits)

    def remember(self, texts: Iterable[Text], logits: Tensor) -> None:
        for text, row in zip(texts, logits, strict=True):
            self._logits.setdefault(text, row)

    def logits(self, texts: Sequence[Text]) -> Tensor:
        """`[n, outputs]`, from the model itself, whatever is attached to it."""
        classifier = self.classifier
        if new := [text for text in dict.fromkeys(texts) if text not in self._logits]:
            self.remember(new, self._read(new))
        return torch.stack([self._logits[text] for text in texts]) if texts else torch.empty(0, classifier.n_outputs)

    def _read(self, texts: list[Text]) -> Tensor:
        classifier = self.classifier
        if (answers := classifier.answers) is not None:
            if len(texts) >= N_REPEATED and math.isinf(answers.limit):  # under a limit, it would upset the plan
                answers.noise(texts)
            return answers(texts)
        store = MemoryStore(len(texts), classifier.site.width, classifier.n_outputs)
        readable = [text if is_readable(classifier.runner, text) else _EMPTY for text in texts]
        extract(classifier.runner, [classifier.site], readable, [store])
        return store.read()[1]


def is_readable(runner: Runner, text: Text) -> bool:
    """Whether the model gets at least one token. A blank text gives none where the tokenizer adds none."""
    if runner.prompt is not None or joined(text).strip() or runner.frame.fan > 1:
        return True
    read = runner.readable(runner.frame.inputs([text])[0])
    if isinstance(read, Chat):
        return True
    return bool(runner.tokenizer(*sides(read), add_special_tokens=runner.special_tokens)["input_ids"])
