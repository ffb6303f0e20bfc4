"""Texts with and without a term, from which a classifier can learn to ignore it."""

import random
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import cycle, islice
from typing import NamedTuple

from ..text.pairs import Span, Text, is_blank, joined
from ..text.places import Place, anywhere, like, spans_of
from ..text.terms import MAX_PATTERN, Terms
from ..text.texts import distinct

_CUT_SHARE = 2 / 3  # a term weighs most in a short text, and a short one is quick to train on
_CUT_WORDS = (3, 12)
_SLOT_SHARE, _ENOUGH_SLOTS = 0.6, 500


class Twin(NamedTuple):
    having: Text
    lacking: Text
    term: int


class TwinMaker:
    """Learns from some texts how the terms are written and where they stand.

    Args:
        stand_in: What takes a term's place in the text that lacks it.
    """

    def __init__(self, terms: Terms, texts: Sequence[Text], stand_in: str, seed: int) -> None:
        self.terms, self.stand_in, self.seed = terms, stand_in, seed
        self._found = {text: terms.find(text) for text in distinct(texts, seed)}
        self._seen: dict[int, list[tuple[Text, Span]]] = defaultdict(list)
        for text, found in self._found.items():
            for start, end, term in found:
                self._seen[term].append((text, (start, end)))
        for index, name in enumerate(terms.names):
            if not terms.literal[index] and not self._seen[index]:
                raise ValueError(f"No text matches the pattern {name!r}. Check it, or pass texts that have it.")
        self._stand_ins = Terms(stand_in) if 0 < len(stand_in.strip()) <= MAX_PATTERN else None

    def holds(self, text: Text) -> bool:
        return bool(self._found[text] if text in self._found else self.terms.find(text))

    def uses(self, texts: Sequence[Text]) -> dict[str, int]:
        """How often the texts hold each term that is no pattern."""
        counts = Counter(match.term for text in texts for match in self.terms.find(text))
        return {name: counts[index] for index, name in enumerate(self.terms.names) if self.terms.literal[index]}

    def twins(self, texts: Sequence[Text], count: int) -> list[Twin]:
        """About `count` twins. Up to half are texts that hold a term; the rest get the terms in turn."""
        rng, rows = random.Random(self.seed), distinct(texts, self.seed)
        found = {text: self._found[text] if text in self._found else self.terms.find(text) for text in rows}
        holders = [text for text in rows if found[text]][: count // 2]
        made = [self._twin(Place(text, spans_of(found[text])), None, found[text][0].term, rng) for text in holders]
        hosts = [text for text in rows if not found[text]]
        hosts = hosts or [Place(text, spans_of(found[text])).filled() for text in rows]
        slots = self._slots(hosts)
        for number, text in enumerate(islice(cycle(hosts), count - len(made))):
            slot = rng.choice(slots) if rng.random() < min(_SLOT_SHARE, len(slots) / _ENOUGH_SLOTS) else None
            made.append(self._planted(text, number % len(self.terms), rng, slot))
        return [twin for twin in dict.fromkeys(made) if not is_blank(twin.lacking)]

    def _slots(self, texts: Sequence[Text]) -> list[Place]:
        """Where the stand-in itself stands. A term there is part of its sentence, as it is nowhere at random."""
        if self._stand_ins is None:
            return []
        return [Place(text, spans_of([match])) for text in texts for match in self._stand_ins.find(text)]

    def _planted(self, text: Text, term: int, rng: random.Random, slot: Place | None) -> Twin:
        """In the slot, or else half the time as some text has the term, and otherwise anywhere."""
        name = self.terms.names[term]
        place, written = anywhere(text, rng), rng.choice([name, name, name.lower(), name.capitalize()])
        if self._seen[term]:
            other, (start, end) = rng.choice(self._seen[term])
            if (as_seen := rng.random() < 0.5) or not self.terms.literal[term]:
                written = joined(other)[start:end]
            if as_seen:
                place = like(text, other, (start, end))
        return self._twin(slot or place, written, term, rng)

    def _twin(self, place: Place, written: str | None, term: int, rng: random.Random) -> Twin:
        if rng.random() < _CUT_SHARE:
            place = place.cut(rng.randint(*_CUT_WORDS), rng)
        return Twin(place.text if written is None else place.filled(written), place.filled(self.stand_in), term)
