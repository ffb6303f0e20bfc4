"""What happens to the real classifier's probabilities when a concept's clauses are deleted from texts."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import torch

from ..charts.tables import EffectTable
from ..data.arrays import Array
from ..data.duplicates import distinct_rows
from ..data.intervals import mean_interval
from ..modeling.reading import Reading
from ..modeling.records import Concepts
from ..text.display import inert
from ..text.edits import deleted
from ..text.pairs import joined
from ..text.texts import text_hashes

MOST_TEXTS, FEWEST_TEXTS = 200, 5  # for each concept


@dataclass(frozen=True, eq=False)
class Deletions:
    """Over `n` `[concepts]` texts, the mean change `[concepts, classes]` and its standard error. NaN if unknown."""

    classes: list[str]
    n: Array
    effect: Array
    error: Array
    unit: str = "probability"  # or "score": see `Task.outcomes`

    def table(self, concepts: Concepts) -> pd.DataFrame:
        """A row for each concept and class, the strongest concept first."""
        most = np.inf if self.unit == "score" else 1
        low, high = (bound.clip(-most, most) for bound in mean_interval(self.effect, self.error, self.n[:, None]))
        rows = [
            (c.index, c.name, label, *(values[c.index, column] for values in (self.effect, low, high)), self.n[c.index])
            for c in self.applied(concepts).ranked()
            for column, label in enumerate(self.classes)
        ]
        return EffectTable(rows, columns=["concept", "name", "label", "effect", "low", "high", "n"])

    def applied(self, concepts: Concepts) -> Concepts:
        """The records with each concept's effect on its own class, where enough texts had it."""
        effects = [
            float(self.effect[c.index, self.classes.index(c.label)])
            if c.label in self.classes and self.n[c.index] >= FEWEST_TEXTS
            else None
            for c in concepts
        ]
        return concepts.having(effect=effects, unit=[self.unit] * len(effects))

    def topped_up(self, other: "Deletions") -> "Deletions":
        """With `other`'s figures for the concepts that it measured on more texts."""
        more = other.n > self.n
        effect, error = (np.where(more[:, None], getattr(other, a), getattr(self, a)) for a in ("effect", "error"))
        return replace(self, n=np.maximum(self.n, other.n), effect=effect, error=error)

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON values."""
        tables = {"effect": self.effect, "error": self.error}
        known = {"classes": self.classes, "unit": self.unit, "n": self.n.tolist()}
        return known | {name: np.ma.masked_invalid(v.round(6)).tolist() for name, v in tables.items()}

    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> "Deletions":
        effect, error = (np.array(values[name], dtype=float) for name in ("effect", "error"))
        classes = [inert(name) for name in values["classes"]]
        return cls(classes, np.array(values["n"], dtype=int), effect, error, values.get("unit", cls.unit))


def deletions(reading: Reading, characters: float = np.inf, wanted: Array | bool = True) -> Deletions:
    """Delete each concept's clauses from the distinct texts that have it, or from a sample of them.

    The sample is as large as reading about `characters` allows, within the bounds above, and does not depend on
    the order of the texts. Concepts outside the mask `wanted` are left unmeasured.
    """
    data, texts, spans = reading.data, reading.texts, reading.spans
    rows = np.flatnonzero(distinct_rows(data))
    rows = rows[text_hashes(texts)[rows].argsort()]
    member = spans.holders(len(data)).numpy()[rows] & wanted
    place = member.cumsum(0) * member  # of a text among its concept's, from 1
    longest = 5 * reading.rewriter.classifier.runner.max_length
    lengths = np.array([min(len(joined(texts[row])), longest) for row in rows])
    cost = np.bincount(place[member], (lengths[:, None] * member)[member], 1).cumsum()
    most = np.clip((cost <= characters).sum() - 1, FEWEST_TEXTS, MOST_TEXTS)
    chosen = [rows[(own > 0) & (own <= most)].tolist() for own in place.T]
    changes = [spans.by_text(spans.holds[:, concept]) for concept in range(len(chosen))]
    pairs = [(row, own[row]) for some, own in zip(chosen, changes, strict=True) for row in some]
    after = reading.rewriter.logits([deleted(texts[row], own) for row, own in pairs])
    before = data.logits[torch.tensor([row for row, _ in pairs], dtype=torch.long)]
    moved = pd.DataFrame((data.task.outcomes(after.double()) - data.task.outcomes(before.double())).numpy())
    sizes = np.array(list(map(len, chosen)))
    by_concept = moved.groupby(np.arange(len(sizes)).repeat(sizes))
    effect, error = (
        table.reindex(range(len(sizes))).to_numpy(float) for table in (by_concept.mean(), by_concept.sem())
    )
    return Deletions(data.classes, sizes, effect, error, "score" if data.task.is_score else Deletions.unit)
