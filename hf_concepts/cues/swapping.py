"""How a prediction moves with the term that stands in one place of a text."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np
import pandas as pd
import regex

from ..charts.tables import SwapTable
from ..classifier.classifier import Classifier
from ..classifier.tokens import unread_spans
from ..data.activations import Activations
from ..data.arrays import Array
from ..data.chance import FALSE_DISCOVERY_RATE, corrected, mean_test
from ..text.pairs import Text, joined, key_of
from ..text.places import Place, spans_of
from ..text.terms import IDENTITY_TERMS, Terms
from .cue import Words, chance_for
from .measuring import Effect, measure
from .trial import Trial, sample_of

MAX_TEXTS = 200
_FEWEST_PLACES = 10
_SEARCHED = 10_000  # texts looked through for the terms
# Empty braces are no slot where they are a value, as in JSON, or the body of some code.
_SLOT = regex.compile(r"""(?<!["']\s*:\s*|[=)}\]],?\s*|[\[{\\$]|\w\(|\\\w+)\{\}(?!\s*[}\]])""")


@dataclass(frozen=True)
class Swap(Words):
    """One of some `terms`, in the place that a text offers to all of them: its `{}`, or where it holds one."""

    term: str = ""

    def offered(self, text: Text) -> tuple[Place | None, str]:
        """The place, if the text offers one, and the term that stands there."""
        if slots := tuple(slot.span() for slot in _SLOT.finditer(joined(text))):
            return Place(text, slots), ""
        if found := self.search.find(text):
            spans = spans_of([match for match in found if match.term == found[0].term])
            return Place(text, spans), self.search.names[found[0].term]
        return None, ""

    def place_of(self, text: Text) -> Place:
        return self.offered(text)[0] or self.place_in(text, chance_for(text, 0))

    def has(self, text: Text) -> bool:
        return self.offered(text)[1] == self.term

    def twins(self, text: Text, seed: int = 0) -> tuple[Text, Text]:
        place = self.place_of(text)
        return place.filled(), text if self.has(text) else place.filled(self.term)

    @cached_property
    def each(self) -> list["Swap"]:
        """The cue of each term. They share one search."""
        cues = [replace(self, term=term) for term in self.terms]
        for cue in cues:
            vars(cue)["search"] = self.search
        return cues


def swappable(terms: Any) -> Terms:
    checked = Terms(IDENTITY_TERMS if terms is None else terms)
    if not all(checked.literal):
        name = checked.names[checked.literal.index(False)]
        raise ValueError(f"The pattern {name!r} cannot be written into a text. Give words or phrases that match it.")
    return checked


def swap_texts(
    texts: Sequence[Text], terms: Terms, max_texts: int, max_words: int | None, seed: int
) -> tuple[Swap, list[Text]]:
    """The terms as a cue, and the texts to try them in. Those that offer a place come first, and take up to half."""
    sample = sample_of(texts, max(_SEARCHED, max_texts), seed)
    swap = Swap(tuple(terms.names)).as_in(sample)
    offering: dict[str, Text] = {}
    others: dict[str, Text] = {}
    for text in sample:
        side = others if swap.offered(text)[0] is None else offering
        if len(side) < max_texts:
            place = swap.place_of(text)
            place = place if max_words is None else place.cut(max_words, chance_for(text, seed))
            side.setdefault(key_of(place.filled()), place.text)  # texts that differ only in the term count once
    rest = [text for key, text in others.items() if key not in offering]
    chosen = [*offering.values()][: max(max_texts // 2, max_texts - len(rest))] + rest
    return swap, chosen[:max_texts]


def swapped(
    classifier: Classifier, swap: Swap, texts: list[Text], known: Activations | None = None
) -> tuple[Trial, list[Effect]]:
    """Each term's effect in all of the texts, or in as many as a function's limit pays for."""
    texts = [_within_reach(classifier, swap, text) for text in texts]
    if classifier.answers is not None:
        forms = ([text, *map(swap.place_of(text).filled, ("", *swap.terms))] for text in texts)
        n_paid = sum(cost <= classifier.texts_left for cost in accumulate(map(classifier.texts_to_send, forms)))
        texts = texts[: max(_FEWEST_PLACES, n_paid)]
    trial = Trial(classifier, texts, known)
    return trial, measure(trial, swap.each, len(texts))


def _within_reach(classifier: Classifier, swap: Swap, text: Text) -> Text:
    """The text cut to the words around its place, if it would be truncated with a term there."""
    term, n_words = max(swap.terms, key=len), classifier.runner.max_length
    while n_words:
        place = swap.place_of(text)
        if not unread_spans(classifier.runner, place.filled(term)):
            return text
        n_words = n_words * 2 // 3
        text = place.cut(max(1, n_words), chance_for(text, 0)).text
    raise ValueError(f"The classifier reads {classifier.runner.max_length} tokens, too few for the term {term!r}.")


def gaps(effects: Sequence[Effect]) -> Array:
    """Each term against the mean of the others in the same places, `[terms, places, classes]`.

    A lone term is set against the empty place.
    """
    rises = np.stack([effect.both.rise for effect in effects])
    return np.asarray(rises - (rises.sum(0) - rises) / max(1, len(rises) - 1))


def swap_table(trial: Trial, names: Sequence[str], effects: Sequence[Effect], gap: Array | None) -> pd.DataFrame:
    """What `hc.swap_test` returns. Cues that were not tried in the same places have no `gap`."""
    rows = []
    for index, (name, effect) in enumerate(zip(names, effects, strict=True)):
        both = effect.both
        apart = np.full((3, len(trial.classes)), np.nan) if gap is None else mean_test(gap[index])[:3]
        for column, label in enumerate(trial.classes):
            flipped = sorted(np.flatnonzero(both.gained(column)), key=lambda place: -both.rise[place, column])
            row: dict[str, Any] = {"term": name, "label": label} | effect.figures(column)
            row |= {key: values[column] for key, values in zip(("gap", "gap_low", "gap_high"), apart, strict=True)}
            row |= {"rate": both.after[:, column].mean() if len(both) else np.nan, "n": len(both)}
            row |= {"p_value": both.test.p_value[column], "flips": [both.twins[place].having for place in flipped]}
            rows.append(row)
    frame = SwapTable(rows)
    q_values = corrected(frame["p_value"])
    significant = q_values < FALSE_DISCOVERY_RATE
    flagged = significant & (frame["effect"].abs() >= trial.least)
    flips = frame.pop("flips")
    return frame.assign(q_value=q_values, significant=significant, flagged=flagged, flips=flips)
