"""The texts that a report counts, and those among them that its page holds."""

from dataclasses import dataclass, replace

import pandas as pd
import torch
from torch import Tensor

from ..classifier.classifier import Classifier
from ..data.activations import Activations
from ..data.task import is_labelled
from ..modeling.reading import affordable, together
from ..text.pairs import joined

MAX_POOLED = 50_000  # pooling copies the states, which may be on disk
MAX_LISTED, LISTED_CHARACTERS = 10_000, 2_000_000
LONGEST = 3000  # characters of a listed text
_UNREAD = 2000  # texts that are listed, mistakes apart, if their clauses have yet to be read
_RANDOM = 0.15  # of the page's room goes to random texts, however many mistakes there are


@dataclass(frozen=True)
class Sample:
    """`data` holds all of `n_texts` texts, or a random part. `n_truncated` were cut to the classifier's length.

    Attributes:
        spare: Mistakes among the texts that `data` leaves out, for the page to list.
        groups: The user's group for each text of `data`.
    """

    data: Activations
    n_texts: int
    n_truncated: int
    n_mistakes: int
    spare: Activations | None = None
    n_held_out: int | None = None  # None for texts that were passed
    groups: pd.Categorical | None = None

    @classmethod
    def given(
        cls,
        data: Activations,
        most: int | None = None,
        in_file: list[int] | None = None,
        groups: pd.Categorical | None = None,
    ) -> "Sample":
        data.rows = torch.tensor(in_file or range(len(data)))
        kept, spare = _divided(data, len(data) if most is None else most)
        counts = len(data), data.n_truncated, int(mistakes(data).sum())
        counted = data if len(kept) == len(data) else data.select(kept)
        named = None if groups is None else groups[kept.numpy()]
        return cls(counted, *counts, data.select(spare) if len(spare) else None, groups=named)

    @classmethod
    def of_fit(cls, train: Activations | None, held_out: Activations | None, pool: bool = True) -> "Sample | None":
        """The held-out texts and, with `pool`, as many of the fitted ones as there is room for.

        A fit never sees the true labels, so the classifier's errors count on both sides alike.
        """
        sides = [side for side in (held_out, train) if side is not None]
        if not sides:
            return None
        data, spare = sides[0], None
        if len(sides) == 2:
            kept, wrong = _divided(sides[1], max(MAX_POOLED * pool - len(data), 0))
            data = together(data, sides[1].select(kept)) if len(kept) else data
            spare = sides[1].select(wrong) if len(wrong) else None
        n_texts, n_truncated = sum(map(len, sides)), sum(side.n_truncated for side in sides)
        n_mistakes = sum(int(mistakes(side).sum()) for side in sides)
        return cls(data, n_texts, n_truncated, n_mistakes, spare, 0 if held_out is None else len(held_out))

    def within(self, classifier: Classifier) -> "Sample":
        """With only the texts whose clauses a function may still be sent."""
        rows = affordable(self.data, torch.arange(len(self.data)), classifier)
        if len(rows) == len(self.data):
            return self
        groups = None if self.groups is None else self.groups[rows.numpy()]
        return replace(self, data=self.data.select(rows), spare=None, groups=groups)

    def listed(self) -> tuple[Tensor, int]:
        """The rows for the page, through `data` and on into `spare`, and how many of the first are a random sample.

        They are in the order of their claim to room: that sample, the mistakes, and then other texts.
        """
        texts = [*(self.data.texts or ()), *((self.spare and self.spare.texts) or ())]
        # A text takes the room of its characters, and of no fewer than its share of them.
        sizes = torch.tensor([len(joined(text)) for text in texts]).clamp(LISTED_CHARACTERS // MAX_LISTED, LONGEST)
        order = shuffled(len(self.data))
        n_random = int((sizes[order].cumsum(0) <= _RANDOM * LISTED_CHARACTERS).sum())
        first, rest = order[:n_random], order[n_random:]
        wrong = mistakes(self.data)[rest]
        others = rest[~wrong][: None if self.data.clauses is not None else max(_UNREAD - n_random, 0)]
        rows = torch.cat([first, rest[wrong], torch.arange(len(self.data), len(texts)), others])
        return rows[sizes[rows].cumsum(0) <= LISTED_CHARACTERS], n_random

    def facts(self) -> dict[str, int | None]:
        counts = {name: getattr(self, name) for name in ("n_texts", "n_truncated", "n_mistakes", "n_held_out")}
        return counts | {"size": len(self.data)}


def mistakes(data: Activations) -> Tensor:
    """Whether each text has a label that the classifier does not give it."""
    if data.labels is None:
        return torch.zeros(len(data), dtype=torch.bool)
    return is_labelled(data.labels) & ~data.task.matches(data.logits, data.labels)


def shuffled(count: int) -> Tensor:
    return torch.randperm(count, generator=torch.Generator().manual_seed(0))


def _divided(data: Activations, most: int) -> tuple[Tensor, Tensor]:
    """Up to `most` random rows, and the mistakes that a page could list among the others."""
    order = shuffled(len(data))
    rest = order[most:]
    return order[:most].sort().values, rest[mistakes(data)[rest]][:MAX_LISTED]
