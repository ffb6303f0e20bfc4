"""The texts that a report shows, and where they came from."""

from dataclasses import dataclass
from itertools import chain

import torch

from ..data.activations import Activations

MAX_POOLED = 50_000  # pooling copies the states, which may be on disk


@dataclass(frozen=True)
class Sample:
    """`data` holds some or all of `n_texts` texts, of which `n_truncated` were cut to the classifier's length."""

    data: Activations
    n_texts: int
    n_truncated: int
    n_held_out: int | None = None  # None for texts that were passed for the report

    @classmethod
    def given(cls, data: Activations) -> "Sample":
        return cls(data, len(data), data.n_truncated)

    @classmethod
    def of_fit(cls, train: Activations | None, held_out: Activations | None) -> "Sample | None":
        """The held-out texts, and as many of the fitted ones as there is room for.

        A fit never sees the true labels, so the classifier's errors count on both sides alike.
        """
        sides = [side for side in (held_out, train) if side is not None]
        if not sides:
            return None
        data, n_held_out = sides[0], 0 if held_out is None else len(held_out)
        if len(sides) == 2 and len(data) < MAX_POOLED:
            rows = torch.randperm(len(sides[1]), generator=torch.Generator().manual_seed(0))
            data = _joined(data, sides[1].select(rows[: MAX_POOLED - len(data)].sort().values))
        return cls(data, sum(map(len, sides)), sum(side.n_truncated for side in sides), n_held_out)

    def facts(self) -> dict[str, int | None]:
        counts = {"n_texts": self.n_texts, "n_truncated": self.n_truncated, "n_held_out": self.n_held_out}
        return counts | {"size": len(self.data), "has_texts": self.data.texts is not None}


def _joined(first: Activations, second: Activations) -> Activations:
    both = Activations(
        torch.cat([first.hidden, second.hidden]),
        torch.cat([first.logits, second.logits]),
        None if first.texts is None or second.texts is None else chain(first.texts, second.texts),
        classes=first.classes,
        task=first.task,
        source=first.source,
    )
    if first.labels is not None or second.labels is not None:
        both.labels = torch.cat(
            [torch.full_like(side.predictions, -1) if side.labels is None else side.labels for side in (first, second)]
        )
    return both
