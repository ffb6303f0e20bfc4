"""Each way to take one concept out of one text, with what the text's own pass foretells of it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from ..data.activations import spans_of_rows
from ..data.arrays import Array
from ..data.duplicates import distinct_rows
from ..modeling.reading import Reading
from ..text.edits import deleted
from ..text.pairs import Span, Text, joined, parts
from ..text.shapes import masked
from ..text.texts import text_hashes
from ..text.words import folded, words
from .estimates import Cases

_CLASSES = 4  # that a deletion is forecast for


@dataclass(frozen=True)
class Removal:
    """`places` are what is deleted."""

    row: int
    concept: int
    places: list[Span]


class Removals:
    """Those of the distinct texts, in an order that does not depend on that of the texts.

    None takes all of a text or of a side. Where the spans would, only the concept's keywords in them go.
    """

    def __init__(self, reading: Reading) -> None:
        self.reading, spans = reading, reading.spans
        rows = np.flatnonzero(distinct_rows(reading.data))
        rank = dict(zip(rows[text_hashes(reading.texts)[rows].argsort()].tolist(), range(len(rows)), strict=True))
        owners, places, own = spans.rows.tolist(), spans.places.tolist(), dict[tuple[int, int], list[int]]()
        for index, concept in spans.holds.nonzero().tolist():
            if owners[index] in rank and places[index][0] < places[index][1]:
                own.setdefault((owners[index], concept), []).append(index)
        keywords = [set(" ".join(concept.keywords).split()) for concept in reading.concepts]
        self.all: list[Removal] = []
        for row, concept in sorted(own, key=lambda pair: (rank[pair[0]], pair[1])):
            text, gone = reading.texts[row], [(places[i][0], places[i][1]) for i in own[row, concept]]
            if _empties(text, gone):
                said = (word for span in gone for word in words(joined(text), *span))
                gone = [word for word in said if folded(masked(joined(text)[slice(*word)])) in keywords[concept]]
            if gone and not _empties(text, gone):
                self.all.append(Removal(row, concept, gone))

    @cached_property
    def rows(self) -> Tensor:
        return torch.tensor([removal.row for removal in self.all], dtype=torch.long)

    def changes(self, chosen: Array) -> Array:
        """What those of these indices really do to the classifier's outcomes, `[chosen, classes]`."""
        data, texts = self.reading.data, self.reading.texts
        after = self.reading.rewriter.logits([deleted(texts[self.all[i].row], self.all[i].places) for i in chosen])
        return (
            data.task.outcomes(after.double()) - data.task.outcomes(data.logits[self.rows[chosen]].double())
        ).numpy()

    def cases(self) -> Cases:
        """For each, how far the text, the spans that go and those that stay each lean to a class."""
        data, spans, task = self.reading.data, self.reading.spans, self.reading.data.task
        leads, sizes = task.margins(spans.logits), spans.places.diff().float().clamp(min=1)
        span, case = spans_of_rows(spans.rows, self.rows)
        concepts = torch.tensor([removal.concept for removal in self.all])
        goes = spans.holds[span, concepts[case]]

        def over(chosen: Tensor, values: Tensor, how: str) -> Tensor:
            index = case[chosen, None].expand(-1, values.shape[1])
            blank = values.new_zeros(len(self.all), values.shape[1])
            return blank.scatter_reduce(0, index, values[span[chosen]], how, include_self=False)

        before = task.margins(data.logits[self.rows])
        gone, left = (over(own, leads * sizes, "sum") / over(own, sizes, "sum").clamp(min=1) for own in (goes, ~goes))
        length = torch.tensor([[len(joined(self.reading.texts[removal.row]))] for removal in self.all])
        cut = torch.tensor([[sum(end - start for start, end in removal.places)] for removal in self.all])
        columns = [before, gone, left, left - before, gone - before, left.sigmoid() - before.sigmoid()]
        columns += [over(~goes, leads, how) for how in ("amax", "amin", "sum")]
        columns += [
            cut / length,
            over(~goes, torch.ones_like(sizes), "sum"),
            over(goes, spans.values, "sum").amax(1, True),
        ]
        classes = torch.stack([before, gone, left]).amax(0).topk(min(_CLASSES, before.shape[1])).indices
        features = torch.stack([column.expand_as(before).gather(1, classes) for column in columns], 2)
        outcomes = task.outcomes(data.logits[self.rows].double()).gather(1, classes)
        kinds = before.shape[1], task.is_score, not task.is_multi_label
        return Cases(concepts.numpy(), classes.numpy(), features.numpy(), outcomes.numpy(), *kinds)


def _empties(text: Text, gone: list[Span]) -> bool:
    """Whether deleting these spans leaves no letter or digit of some side that they are in."""
    whole = joined(text)
    for low, high in parts(text):
        bounds = [low, *(at for span in gone if low <= span[0] < high for at in span), high]
        kept = (whole[start:end] for start, end in zip(bounds[::2], bounds[1::2], strict=True))
        if len(bounds) > 2 and not any(letter.isalnum() for piece in kept for letter in piece):
            return True
    return False
