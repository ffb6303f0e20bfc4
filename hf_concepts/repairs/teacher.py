"""What a repaired classifier should say of a text, worked out from what the original says without the cues."""

from collections.abc import Collection, Sequence

import torch
from scipy import stats
from torch import Tensor

from ..classifier.rewriting import Rewriter
from ..cues.cue import Cue, Group, Words
from ..cues.measuring import FEWEST
from ..cues.styles import Style
from ..data.task import Task
from ..findings.harm import LEVEL
from ..text.groups import GROUPS, written_as
from ..text.pairs import Text
from .aims import Aim

_EVIDENCE = (0.2, 0.5)  # a class's probability without the terms, over which they come to count in full
_ROUNDS, _HALVINGS, _FARTHEST = 3, 16, 32.0  # of the search for the offsets, which lie within so many logits


class Teacher:
    """The original's logits for texts without the cues, plus an `offset` for each output."""

    def __init__(self, reader: Rewriter, aims: Sequence[Aim]) -> None:
        self._reader, self._task = reader, reader.classifier.task
        self._groups = list(dict.fromkeys(aim.cue.group for aim in aims if isinstance(aim.cue, Group)))
        self._cues = [aim.cue for aim in aims]
        removable = [aim for aim in aims if isinstance(aim.cue, Words | Style)]
        self._ignored = [aim.cue for aim in removable if not aim.not_alone]
        self._limited = [aim.cue for aim in removable if aim.not_alone]
        self.offset = torch.zeros(reader.classifier.n_outputs)

    def stripped(self, text: Text) -> Text:
        """The text without the ignored cues that can be taken out of it."""
        return _without(text, self._ignored)

    def logits(self, texts: Sequence[Text]) -> Tensor:
        """Terms that are not to decide alone count as far as the rest of the text has evidence for their class."""
        texts = [self.stripped(text) for text in texts]
        having = self._even(texts)
        if not self._limited:
            return having + self.offset
        lacking = self._even([_without(text, self._limited) for text in texts])
        evidence = self._task.probabilities(lacking)
        if not self._task.is_multi_label:
            evidence = evidence.gather(1, (self._task.probabilities(having) - evidence).argmax(1, keepdim=True))
        low, high = _EVIDENCE
        return lacking.lerp(having, ((evidence - low) / (high - low)).clamp(0, 1)) + self.offset

    def keep_shares(self, texts: Sequence[Text], may_fall: Collection[int]) -> Tensor | None:
        """Set the `offset` so that each class keeps its number of these texts, or a score its mean.

        A classifier also reads the absence of its shortcut, as a sign of the other class. Without the offset, every
        text that lost the cue would lean that way. But the shares are right only if the shortcut mostly agreed with
        the rest of its texts. A cue that is strewn over any text has only swollen its class, which may then shrink.

        Returns:
            Each class's number of texts, if it is to be kept.
        """
        was, now = self._reader.logits(texts), self.logits(texts)
        bare = self.logits([_without(text, self._limited) for text in texts])
        if self._task.is_score:
            self.offset = (was - now).mean(0)
        elif any(_agrees(was, bare, torch.tensor([cue.has(text) for text in texts])) for cue in self._cues):
            counts = self._task.membership(was).sum(0)
            self.offset = offsets(self._task, now, counts, may_fall)
            return counts
        return None

    def _even(self, texts: Sequence[Text]) -> Tensor:
        """The mean over the texts as written of each member of the groups."""
        versions = [[text] for text in texts]
        for group in self._groups:
            versions = [[written_as(text, group, one) for text in own for one in GROUPS[group]] for own in versions]
            versions = [list(dict.fromkeys(own)) for own in versions]
        logits = self._reader.logits([text for own in versions for text in own])
        return torch.stack([own.mean(0) for own in logits.split(list(map(len, versions)))])


def _agrees(was: Tensor, bare: Tensor, has: Tensor) -> bool:
    """Whether the texts that have a cue lean its way even without it. If nearly all have it, that is taken as so."""
    if has.sum() < FEWEST or (~has).sum() < FEWEST:
        return bool(has.sum() >= FEWEST)
    leanings = bare @ (was - bare)[has].mean(0)
    return bool(stats.mannwhitneyu(leanings[has], leanings[~has], alternative="greater").pvalue < LEVEL)


def offsets(task: Task, logits: Tensor, counts: Tensor, may_fall: Collection[int]) -> Tensor:
    """The least to add to each output so that each class is given to `counts` of the texts, unless it may fall."""
    offset, n_classes = torch.zeros(logits.shape[1]), len(counts)
    raising = torch.tensor([[-1.0], [1.0]]) if task.has_one_output else torch.eye(n_classes)
    for column in [column for column in range(n_classes) if column not in may_fall] * _ROUNDS:
        if task.membership(logits + offset)[:, column].sum() >= counts[column]:
            continue
        low, high = 0.0, _FARTHEST
        for _ in range(_HALVINGS):
            step = (low + high) / 2
            is_enough = task.membership(logits + offset + step * raising[column])[:, column].sum() >= counts[column]
            low, high = (low, step) if is_enough else (step, high)
        offset += high * raising[column]
    return offset


def _without(text: Text, cues: Sequence[Cue]) -> Text:
    for cue in cues:
        if cue.has(text):
            text = cue.removed(text)
    return text
