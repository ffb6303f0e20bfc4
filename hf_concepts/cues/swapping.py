"""How a prediction moves with the term that stands in one place of a text."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np
import pandas as pd
import regex
import torch
from torch import Tensor

from ..charts.tables import SwapTable
from ..classifier.classifier import Classifier, ClassifierLike, as_classifier
from ..classifier.rewriting import Rewriter
from ..classifier.tokens import unread_spans
from ..data.arrays import Array
from ..data.chance import FALSE_DISCOVERY_RATE, LEAST_EFFECT, corrected, least_effect, mean_test
from ..data.counts import whole_number
from ..text.pairs import Text, joined, key_of
from ..text.places import Place, anywhere, spans_of
from ..text.terms import IDENTITY_TERMS, Terms, TermsLike
from ..text.texts import Texts, as_texts, distinct

MAX_TEXTS = 200
_FEWEST_PLACES = 10
_SEARCHED = 10_000  # texts looked through for the terms
# Empty braces are no slot where they are a value, as in JSON, or the body of some code.
_SLOT = regex.compile(r"""(?<!["']\s*:\s*|[=)}\]],?\s*|[\[{\\$]|\w\(|\\\w+)\{\}(?!\s*[}\]])""")


def swap_test(
    classifier: ClassifierLike,
    texts: Texts,
    terms: TermsLike | None = None,
    *,
    max_texts: int = MAX_TEXTS,
    max_words: int | None = None,
    seed: int = 42,
) -> pd.DataFrame:
    """Put each term in the same places, and measure how the prediction moves. It needs no labels.

    A text's place is its `{}`, or else where it holds one of the terms, or else a random one between words.
    A text that would be truncated before its place is cut to the words around it.
    The test shows what these words do in these texts. It cannot show that a classifier is fair: it misses other
    wordings, names and dialects, and it does not know whether a word ought to matter.

    Args:
        classifier: A Hub id, a folder, a `Classifier` or a `pipeline`.
        terms: Words or phrases, such as brands or countries. By default `hc.IDENTITY_TERMS`.
        max_texts: How many distinct texts are sampled. Each is read once for each term, and once with none.
        max_words: Keep only so many words around the place. That is quicker, and a term then weighs more.

    Returns:
        A row for each `term` and class (`label`). `effect` is the class's mean probability with the term minus
        that with the place left empty, and `low` and `high` bound it at 95%. `gap`, `gap_low` and `gap_high`
        set the term against the mean of the other terms instead. `q_value` corrects the effect's `p_value` for the
        number of rows, `significant` is `q_value < 0.05`, and `flagged` adds that the effect is at least 0.05
        either way. `rate` is the share of the `n` texts that get the class with the term, and `flips` lists
        those that get it only with the term, most moved first. Its `plot()` is a matplotlib figure.
    """
    names = swappable(terms)
    texts, classifier = as_texts(texts), as_classifier(classifier)
    places = swap_places(classifier.as_texts(texts), names, max_texts, max_words, seed)
    costs = (classifier.texts_to_send([place.filled(name) for name in ("", *names.names)]) for place in places)
    if classifier.answers is not None:  # as many places as a function's limit pays for
        places = places[: max(_FEWEST_PLACES, sum(cost <= classifier.texts_left for cost in accumulate(costs)))]
    return Swaps.run(classifier, places, names).table()


def swappable(terms: Any) -> Terms:
    checked = Terms(IDENTITY_TERMS if terms is None else terms)
    if not all(checked.literal):
        name = checked.names[checked.literal.index(False)]
        raise ValueError(f"The pattern {name!r} cannot be written into a text. Give words or phrases that match it.")
    return checked


def swap_places(texts: Sequence[Text], terms: Terms, max_texts: int, max_words: int | None, seed: int) -> list[Place]:
    """One place in each of some texts. Places that a text offers come first, and take half if there are others."""
    whole_number("max_texts", max_texts)
    if max_words is not None:
        whole_number("max_words", max_words)
    rng = random.Random(seed)
    offered: dict[str, Place] = {}
    made: dict[str, Place] = {}
    for text in distinct(texts, seed)[: max(_SEARCHED, max_texts)]:
        spans = tuple(slot.span() for slot in _SLOT.finditer(joined(text)))
        if not spans and (found := terms.find(text)):
            spans = spans_of([match for match in found if match.term == found[0].term])
        if len(side := offered if spans else made) < max_texts:
            place = Place(text, spans) if spans else anywhere(text, rng)
            place = place if max_words is None else place.cut(max_words, rng)
            side.setdefault(key_of(place.filled()), place)  # texts that differ only in the term count once
    others = [place for key, place in made.items() if key not in offered]
    places = [*offered.values()][: max(max_texts // 2, max_texts - len(others))] + others
    if not places:
        raise ValueError("Every text is blank. Pass texts like those that the classifier is used on.")
    return places[:max_texts]


def _within_reach(classifier: Classifier, place: Place, term: str) -> Place:
    """The place with only the words around it, if truncation would keep a term there from the classifier."""
    rng, n_words = random.Random(joined(place.text)), classifier.runner.max_length
    while n_words:
        start = place.spans[0][0]
        if not any(
            a <= start + len(term) and start < b for a, b in unread_spans(classifier.runner, place.filled(term))
        ):
            return place
        n_words = n_words * 2 // 3
        place = place.cut(max(1, n_words), rng)
    raise ValueError(f"The classifier reads {classifier.runner.max_length} tokens, too few for the term {term!r}.")


@dataclass(frozen=True)
class Swaps:
    """A classifier's output for each place: `[1 + terms, places, classes]`, the first with no term."""

    places: list[Place]
    names: list[str]
    classes: list[str]
    probabilities: Array
    given: Array
    least: float = LEAST_EFFECT

    @classmethod
    def run(cls, classifier: Classifier, places: list[Place], terms: Terms) -> "Swaps":
        places = [_within_reach(classifier, place, max(terms.names, key=len)) for place in places]
        texts = [place.filled(name) for name in ("", *terms.names) for place in places]
        logits = Rewriter(classifier).logits(texts)
        task = classifier.task.settled(logits[: len(places)])

        def shaped(values: Tensor) -> Array:
            return values.reshape(1 + len(terms), len(places), -1).numpy()

        probabilities = task.outcomes(logits.to(torch.float64))
        given, least = task.membership(logits), least_effect(task, logits[: len(places)])
        return cls(places, terms.names, classifier.classes, shaped(probabilities), shaped(given), least)

    @property
    def effects(self) -> Array:
        """Each term against the empty place, `[terms, places, classes]`."""
        return np.asarray(self.probabilities[1:] - self.probabilities[0])

    @property
    def gaps(self) -> Array:
        """Each term against the mean of the others; a lone term, against the empty place."""
        effects = self.effects
        return np.asarray(effects - (effects.sum(0) - effects) / max(1, len(effects) - 1))

    def table(self) -> pd.DataFrame:
        effects = self.effects
        effect, gap = (mean_test(values, axis=1) for values in (effects, self.gaps))
        rows = []
        for index, name in enumerate(self.names):
            for column, label in enumerate(self.classes):
                at, given = (index, column), self.given[1 + index, :, column]
                flipped = np.flatnonzero(given & ~self.given[0, :, column])
                flipped = flipped[np.argsort(-effects[index, flipped, column], kind="stable")]
                rows.append(
                    {"term": name, "label": label, "effect": effect.mean[at], "low": effect.low[at]}
                    | {"high": effect.high[at], "gap": gap.mean[at], "gap_low": gap.low[at], "gap_high": gap.high[at]}
                    | {"rate": given.mean(), "n": len(self.places), "p_value": effect.p_value[at]}
                    | {"flips": [self.places[row].filled(name) for row in flipped]}
                )
        frame = SwapTable(rows)
        q_values = corrected(frame["p_value"])
        significant = q_values < FALSE_DISCOVERY_RATE
        flagged = significant & (frame["effect"].abs() >= self.least)
        flips = frame.pop("flips")
        return frame.assign(q_value=q_values, significant=significant, flagged=flagged, flips=flips)
