"""The classifier's probabilities had a text said otherwise, by real edits."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd
import torch
from pandas.api.types import is_list_like

from ..data.arrays import Array
from ..data.brief import SafeFrame
from ..modeling.model import ConceptModel
from ..modeling.reading import Reading
from ..text.display import inert, plain
from ..text.edits import spliced
from ..text.pairs import Text, as_given, joined


@dataclass(frozen=True, eq=False, repr=False)
class WhatIf:
    """Texts before and after an edit, with the real classifier's probabilities for both.

    Attributes:
        originals, texts: The texts as given, and as edited. One that the edit does not touch is the same in both.
        before, after: Their probabilities, `[n, classes]`. With `is_score`, the score's negative and the score.
        low, high, mean: The range and the mean of the outcome over the wordings that were tried. `texts` and `after`
            are those of the wording nearest to that mean.
    """

    classes: list[str]
    originals: list[Text]
    texts: list[Text]
    before: Array
    after: Array
    low: Array
    high: Array
    mean: Array = field(kw_only=True)
    is_score: bool = False

    @property
    def changed(self) -> list[bool]:
        return [old != new for old, new in zip(self.originals, self.texts, strict=True)]

    def to_frame(self) -> pd.DataFrame:
        """A row for each text: both wordings, and each class's probability before and after."""
        frame = SafeFrame({"text": self.originals, "edited": self.texts, "changed": self.changed})
        sides = {"before": self.before, "after": self.after}
        named = {f"{c} {side}": values[:, i] for i, c in enumerate(self.classes) for side, values in sides.items()}
        return pd.concat([frame, pd.DataFrame(named)], axis=1)

    def to_dict(self) -> dict[str, Any]:
        """The fields, as values that `json` can write."""
        fields = vars(self) | {name: list(map(as_given, getattr(self, name))) for name in ("originals", "texts")}
        return {name: value if isinstance(value, list | bool) else value.tolist() for name, value in fields.items()}

    def __repr__(self) -> str:
        changed = torch.tensor(self.changed).nonzero()[:, 0].numpy()
        lines = [f"{len(changed):,} of {len(self.texts):,} texts were edited."]
        if len(changed) and self.is_score:
            lines += [f"Their mean score: {self.before[changed, 1].mean():.3g} → {self.after[changed, 1].mean():.3g}"]
        elif len(changed):
            before, after = self.before[changed].mean(0), self.after[changed].mean(0)
            lines += ["", "Mean probability in those"]
            moved = sorted(abs(after - before).argsort()[-5:])
            lines += [f"  {inert(self.classes[c])}: {before[c]:.1%} → {after[c]:.1%}" for c in moved]
            shifts = abs(self.after - self.before)
            lines += ["", "The largest changes"]
            for row in sorted(changed, key=lambda row: -shifts[row].max())[:3]:
                c = int(self.before[row].argmax())
                lines += [f"  {plain(joined(self.originals[row]), 200)}", f"→ {plain(joined(self.texts[row]), 200)}"]
                lines += [f"  {inert(self.classes[c])}: {self.before[row, c]:.1%} → {self.after[row, c]:.1%}", ""]
        return "\n".join(lines).rstrip()


def request(model: ConceptModel, remove: Any, add: Any) -> tuple[list[int], list[int]]:
    """The concepts whose clauses go, and those that get one. A column's name removes every value of it."""
    if remove is None and add is None:
        raise ValueError("Say what the texts should have said otherwise: pass remove=[...], add=[...] or both.")
    remove, add = ([] if c is None else list(c) if is_list_like(c) else [c] for c in (remove, add))
    groups = {name: group for name, group in model.columns.items() if name not in model.concepts.names}
    removed = {i for c in remove for i in (groups[c] if isinstance(c, str) and c in groups else [model.index_of(c)])}
    added = list(dict.fromkeys(map(model.index_of, add)))
    removed.update(*(model.silences.get(index, ()) for index in added))  # to add a silence is to remove the rest
    return sorted(removed), [index for index in added if index not in model.absent]


def what_if(reading: Reading, removed: list[int], added: Mapping[int, Sequence[str]]) -> WhatIf:
    """Delete the clauses of `removed`, and put in a wording of each of `added`, in their place if there is one."""
    data, spans = reading.data, reading.spans
    gone = spans.by_text(spans.holds[:, removed].any(1))
    last_read = dict(zip(spans.rows.tolist(), spans.places[:, 1].tolist(), strict=True))
    tries = max(map(len, added.values()), default=1)
    variants = [
        spliced(text, gone.get(row, []), [own[n % len(own)] for own in added.values()], last_read.get(row, 0))
        for row, text in enumerate(reading.texts)
        for n in range(tries)
    ]
    after = data.task.outcomes(reading.rewriter.logits(variants).double()).view(len(data), tries, -1)
    central = (after - after.mean(1, keepdim=True)).norm(dim=2).argmin(1)
    return WhatIf(
        classes=data.classes,
        originals=reading.texts,
        texts=[variants[row * tries + n] for row, n in enumerate(central.tolist())],
        before=data.task.outcomes(data.logits.double()).numpy(),
        after=after[torch.arange(len(data)), central].numpy(),
        low=after.amin(1).numpy(),
        high=after.amax(1).numpy(),
        is_score=data.task.is_score,
        mean=after.mean(1).numpy(),
    )
