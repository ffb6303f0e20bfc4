"""What happens to the real classifier's probabilities when a concept's spans are deleted from texts."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ..charts.tables import EffectTable
from ..data.arrays import Array
from ..data.intervals import mean_interval
from ..modeling.reading import Reading
from ..modeling.records import Concepts
from ..text.display import inert
from ..text.pairs import joined
from .additions import added_effects
from .estimates import means
from .removals import Removals

MOST_EDITS, FEWEST_EDITS, FEWEST_TEXTS = 200, 8, 5  # for each concept
SLIGHT = 0.01  # of probability, or of a score's largest effect: a concept that adds less moves nothing
_UNCLEAR = 3  # times that if its interval includes zero, unless that is over a tenth of the largest effect
_ALLOWED = 0.6  # of the texts that a function may still be sent
_BARE = 0.2  # a class is the others' absence if its concepts add less than this to its texts, beside theirs to theirs


@dataclass(frozen=True, eq=False)
class Deletions:
    """Over `n` `[concepts]` texts, the mean change `[concepts, classes]` and its standard error. NaN if unknown."""

    classes: list[str]
    n: Array
    effect: Array
    error: Array
    unit: str = "probability"  # or "score": see `Task.outcomes`
    n_edited: Array | None = None  # how many of the texts were really edited; by default all
    fallback: str | None = None  # the class that is only the absence of the others
    added: Array | None = None  # `[concepts]`: what `added_effects` gives for those that deleting does not move

    def table(self, concepts: Concepts) -> pd.DataFrame:
        """A row for each concept and class, the strongest concept first."""
        most = np.inf if self.unit == "score" else 1
        low, high = (bound.clip(-most, most) for bound in self._bounds)
        rows = [
            (c.index, c.name, label, *(values[c.index, column] for values in (self.effect, low, high)), self.n[c.index])
            for c in self.applied(concepts).ranked()
            for column, label in enumerate(self.classes)
        ]
        return EffectTable(rows, columns=["concept", "name", "label", "effect", "low", "high", "n"])

    def applied(self, concepts: Concepts) -> Concepts:
        """The records with each concept's effect on its own class, where enough texts had it."""
        effects, idle, unsure, added, high = [], [], [], [], self._bounds[1]
        largest = np.abs(np.nan_to_num(self.effect)).max()
        slight = SLIGHT * (float(largest) if self.unit == "score" else 1)
        unclear = np.clip(largest / 10, slight, _UNCLEAR * slight)
        for c in concepts:
            own = c.index, self.classes.index(c.label) if c.label in self.classes else slice(None)
            is_measured, is_clear = self.n[c.index] >= FEWEST_TEXTS, np.any(high[own] < 0)
            effects.append(float(self.effect[own]) if is_measured and c.label in self.classes else None)
            is_slight = bool(is_measured and -np.min(self.effect[own]) < (slight if is_clear else unclear))
            unsure.append(bool(is_measured and not is_clear and not is_slight))
            rise = 0.0 if self.added is None else float(self.added[c.index])
            added.append(rise if is_slight and rise >= _UNCLEAR * slight else None)
            idle.append(is_slight and (rise < _UNCLEAR * slight or c.label is None))  # NaN proves nothing
        return concepts.having(effect=effects, idle=idle, unsure=unsure, added=added, unit=[self.unit] * len(effects))

    def with_added(self, reading: Reading, concepts: Concepts) -> "Deletions":
        """With what adding does, for the concepts that deleting alone would call idle."""
        idle = [concept for concept in self.applied(concepts) if concept.idle]
        most = _ALLOWED * reading.rewriter.classifier.texts_left
        return replace(self, added=added_effects(reading, idle, most))

    def classed(self, concepts: Concepts) -> Concepts:
        """The records with the class that each is measured to raise most. One that raises none keeps its own."""
        effect = np.nan_to_num(self.effect)
        is_clear = (self._bounds[1] < 0) & (self.n[:, None] >= FEWEST_TEXTS)
        is_clear &= effect <= effect.min(1, keepdims=True) / 2  # a sure trifle does not beat a likely large effect
        best = np.where(is_clear.any(1), np.where(is_clear, effect, 0).argmin(1), effect.argmin(1))
        raises = (effect.min(1) < (0 if self.unit == "score" else -SLIGHT)) & (self.n >= FEWEST_TEXTS)
        return concepts.having(label=[self.classes[best[c.index]] if raises[c.index] else c.label for c in concepts])

    def with_fallback(self, concepts: Concepts, shares: Array) -> "Deletions":
        """With the class that gains when other classes' spans go, if little speaks for it. `shares` are of texts."""
        own = np.array([[c.label == name and not c.idle for name in self.classes] for c in concepts])
        moved = np.nan_to_num(self.effect) * self.n[:, None]
        support = -(moved * own).sum(0)
        last = int(moved[own.any(1)].sum(0).argmax())
        others = (support.sum() - support[last]) * shares[last]
        is_bare = 0 < shares[last] < 1 and support[last] * (1 - shares[last]) < _BARE * others
        return replace(self, fallback=self.classes[last] if is_bare else None)

    @property
    def _bounds(self) -> tuple[Array, Array]:
        return mean_interval(self.effect, self.error, (self.n if self.n_edited is None else self.n_edited)[:, None])

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON values."""
        tables = {"effect": self.effect, "error": self.error} | ({} if self.added is None else {"added": self.added})
        known = {"classes": self.classes, "unit": self.unit, "n": self.n.tolist(), "fallback": self.fallback}
        known["n_edited"] = (self.n if self.n_edited is None else self.n_edited).tolist()
        return known | {name: np.ma.masked_invalid(v.round(6)).tolist() for name, v in tables.items()}

    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> "Deletions":
        effect, error = (np.array(values[name], dtype=float) for name in ("effect", "error"))
        classes = [inert(name) for name in values["classes"]]
        n, n_edited = (np.array(values.get(name, values["n"]), dtype=int) for name in ("n", "n_edited"))
        added = np.array(values["added"], dtype=float) if "added" in values else None
        return cls(classes, n, effect, error, values.get("unit", cls.unit), n_edited, values.get("fallback"), added)


def deletions(reading: Reading, characters: float = np.inf, most: int = MOST_EDITS) -> Deletions:
    """What deleting each concept's spans does, over all the distinct texts that have it.

    As many of them are really edited as reading about `characters` allows, and up to `most` for a concept.
    """
    data, removals, count = reading.data, Removals(reading), len(reading.concepts)
    unit = "score" if data.task.is_score else Deletions.unit
    classifier, sizes = reading.rewriter.classifier, np.bincount([r.concept for r in removals.all], minlength=count)
    edits = np.minimum(sizes, np.arange(1, most + 1)[:, None]).sum(1)  # in all, by the most for one concept
    most = int((edits <= _ALLOWED * classifier.texts_left).sum())
    if not removals.all or most < 3:
        unknown = np.full((count, len(data.classes)), np.nan)
        return Deletions(data.classes, 0 * sizes, unknown, unknown, unit)
    left = [len(joined(reading.texts[r.row])) - sum(end - start for start, end in r.places) for r in removals.all]
    length = np.minimum(left, 5 * classifier.runner.max_length).mean()
    each = min(max(int((length * edits <= characters).sum()), FEWEST_EDITS), most)
    effect, error, edited = (table.reindex(range(count)) for table in means(removals.cases(), removals.changes, each))
    return Deletions(data.classes, sizes, effect.to_numpy(), error.to_numpy(), unit, edited.fillna(0).to_numpy(int))
