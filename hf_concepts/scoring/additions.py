"""What a concept's spans do to texts that lack them. Deleting cannot show that where its own texts say it twice."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from ..data.arrays import Array
from ..data.duplicates import distinct_rows
from ..modeling.reading import Reading
from ..modeling.records import Concept
from ..text.pairs import Span, joined
from ..text.places import like
from ..text.texts import text_hashes

_HOSTS, _WORDINGS = 9, 3  # the texts that a concept is added to, and the typical spans that take turns in them


class Addition(NamedTuple):
    """Put the `span` of the text `source` into the text `host`, and watch the class `column`.

    Any `other` words are put in the same place in its stead.
    """

    host: int
    source: int
    span: Span
    column: int
    other: str = ""


class Additions:
    def __init__(self, reading: Reading) -> None:
        self.reading = reading
        self._given = reading.data.task.membership(reading.data.logits).numpy()
        rows = np.flatnonzero(distinct_rows(reading.data))
        sizes = np.array([len(joined(reading.texts[row])) for row in rows])
        # The shorter half comes first: it costs less, and the classifier reads what is put in it.
        self._order = rows[np.lexsort((text_hashes(reading.texts)[rows], sizes > np.median(sizes)))]

    def hosts(self, concept: int, column: int) -> Array:
        """The rows that lack a concept and are not given its class or, if there are none, that just lack it."""
        lacking = self._order[~self.reading.member[self._order, concept]]
        others = lacking[~self._given[lacking, column]]
        return others if len(others) else lacking

    def results(self, additions: Sequence[Addition]) -> tuple[Array, Array]:
        """For each, whether the host gains the class, and the rise in that class's probability."""
        data, texts, edited = self.reading.data, self.reading.texts, []
        for host, source, span, _, other in additions:
            place = replace(like(texts[host], texts[source], span), glued=False)
            edited.append(place.filled(other or joined(texts[source])[slice(*span)]))
        before = data.logits[[addition.host for addition in additions]].double()
        after = self.reading.rewriter.logits(edited).double()
        own = torch.arange(len(edited)), torch.tensor([addition.column for addition in additions])
        gained = data.task.membership(after) & ~data.task.membership(before)
        return gained[own].numpy(), (data.task.outcomes(after) - data.task.outcomes(before))[own].numpy()


def added_effects(reading: Reading, concepts: Sequence[Concept], most: float) -> Array:
    """By index, the mean rise in its class when each of `concepts` is added to a few texts. NaN for the others.

    No more than `most` edited texts are read.
    """
    data, spans, additions = reading.data, reading.spans, Additions(reading)
    made, owners = [], []
    for concept in concepts:
        if concept.label not in data.classes or not (typical := reading.typical(concept.index, _WORDINGS)):
            continue
        column = data.classes.index(concept.label)
        for turn, host in enumerate(additions.hosts(concept.index, column)[: int(min(_HOSTS, most / len(concepts)))]):
            index = typical[turn % len(typical)]
            start, end = spans.places[index].tolist()
            made.append(Addition(int(host), int(spans.rows[index]), (start, end), column))
            owners.append(concept.index)
    effects = np.full(len(reading.concepts), np.nan)
    if made:
        _, rises = additions.results(made)
        for index in set(owners):
            effects[index] = rises[np.array(owners) == index].mean()
    return effects
