"""Texts with and without a term, from which a classifier can learn to ignore it, and what it should say of each."""

import random
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import cycle, islice
from typing import NamedTuple

import torch
from torch import Tensor

from ..classifier.rewriting import Rewriter
from ..text.groups import FIRST_NAMES, GENDER, GROUPS, mentions, swapped, written_as
from ..text.pairs import Span, Text, is_blank, joined
from ..text.places import Place, anywhere, like, spans_of
from ..text.terms import MAX_PATTERN, Terms
from ..text.texts import distinct

_CUT_SHARE = 2 / 3  # a term weighs most in a short text, and a short one is quick to train on
_CUT_WORDS = (3, 12)
_SLOT_SHARE, _ENOUGH_SLOTS = 0.6, 500
_NAMED_SHARE, _CONTEXT_WORDS = 0.25, (8, 40)
_FEWEST_HOSTS, _MOST_TOGETHER = 100, 3
_EVIDENCE = (0.2, 0.5)  # a class's probability without the terms, over which they come to count in full


class Twin(NamedTuple):
    """A text with a term and without it, or as said of two members of a group."""

    having: Text
    lacking: Text
    term: int = 0


class Lesson(NamedTuple):
    """`text` is to get `firmness` times the `Teacher.logits` of `source`, and to keep the states of any `reference`."""

    text: Text
    source: Text
    reference: Text | None
    firmness: float = 1.0


class TwinMaker:
    """Learns from some texts how the terms are written and where they stand.

    Args:
        stand_in: What takes a term's place in the text that lacks it.
        not_alone: Whether the terms may count beside other evidence, which a cut would take from their texts.
        cuts: Whether most twins are excerpts.
    """

    def __init__(
        self, terms: Terms, texts: Sequence[Text], stand_in: str, seed: int, not_alone: bool = False, cuts: bool = True
    ) -> None:
        self._cut_share = _CUT_SHARE * cuts
        self.terms, self.stand_in, self.seed, self.not_alone = terms, stand_in, seed, not_alone
        self._found = {text: terms.find(text) for text in distinct(texts, seed)}
        self._seen: dict[int, list[tuple[Text, Span]]] = defaultdict(list)
        for text, found in self._found.items():
            for start, end, term in found:
                self._seen[term].append((text, (start, end)))
        for index, name in enumerate(terms.names):
            if not terms.literal[index] and not self._seen[index]:
                raise ValueError(f"No text matches the pattern {name!r}. Check it, or pass texts that have it.")
        self._literal = [name for name, literal in zip(terms.names, terms.literal, strict=True) if literal]
        self._stand_ins = Terms(stand_in) if 0 < len(stand_in.strip()) <= MAX_PATTERN else None

    def other(self, text: Text) -> Text:
        """The text without the terms."""
        found = self._found[text] if text in self._found else self.terms.find(text)
        return Place(text, spans_of(found)).filled(self.stand_in) if found else text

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
        if self.not_alone:  # a short text is where the terms decide alone, and an excerpt does not read like one
            hosts = sorted(hosts, key=lambda text: len(joined(text)))[: max(_FEWEST_HOSTS, len(hosts) // 3)]
            rng.shuffle(hosts)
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
        if not self.not_alone and rng.random() < self._cut_share:
            place = place.cut(rng.randint(*_CUT_WORDS), rng)
        elif written and self.not_alone:
            place = place.cut(_CONTEXT_WORDS[1], rng)
        having = place.text if written is None else place.filled(written)
        if written and self.not_alone and self._literal:  # nor may several of them decide together
            for other in rng.choices(self._literal, k=rng.randrange(_MOST_TOGETHER)):
                having = anywhere(having, rng).filled(other)
        return Twin(having, place.filled(self.stand_in), term)


class GroupMaker:
    """Makes twins by swapping a group's members throughout a text. For gender, some texts are given a first name."""

    not_alone = False

    def __init__(self, group: str, texts: Sequence[Text], seed: int, cuts: bool = True) -> None:
        self.group, self.seed, self._cut_share = group, seed, _CUT_SHARE * cuts
        if not (said := [joined(text)[own.start : own.end] for text in texts for own in mentions(text, group)]):
            raise ValueError(f"No text speaks of {group}. Pass texts that do.")
        listed = [name for names in FIRST_NAMES.values() for name in names]
        # The classifier knows best the names that such texts hold most.
        self._names = listed, sorted(filter(set(listed).__contains__, said)) or listed

    def other(self, text: Text) -> Text:
        return swapped(text, self.group, random.Random(joined(text)))

    def twins(self, texts: Sequence[Text], count: int) -> list[Twin]:
        rng, rows, made = random.Random(self.seed), distinct(texts, self.seed), []
        found = list(islice(((text, own) for text in rows if (own := mentions(text, self.group))), count))
        for text, own in islice(cycle(found), count):
            if self.group == GENDER and rng.random() < _NAMED_SHARE:
                place = anywhere(rng.choice(rows), rng).cut(rng.randint(*_CONTEXT_WORDS), rng)
                made.append(Twin(place.filled(rng.choice(rng.choice(self._names))), place.text))
                continue
            if rng.random() < self._cut_share:
                [mention] = rng.sample(own, 1)
                text = Place(text, (mention[:2],)).cut(rng.randint(*_CONTEXT_WORDS), rng).text
            made.append(Twin(text, swapped(text, self.group, rng)))
        return list(dict.fromkeys(made))


Maker = TwinMaker | GroupMaker


class Teacher:
    """What a repaired classifier should say, worked out from the original's logits."""

    def __init__(self, reader: Rewriter, makers: Sequence[Maker]) -> None:
        self._reader, self._task = reader, reader.classifier.task
        self._groups = [maker.group for maker in makers if isinstance(maker, GroupMaker)]
        self._ignored = [maker for maker in makers if isinstance(maker, TwinMaker) and not maker.not_alone]
        self._limited = [maker for maker in makers if maker.not_alone]

    def logits(self, texts: Sequence[Text]) -> Tensor:
        """Those without the ignored terms. Terms that are not to decide alone count as far as there is evidence."""
        having = self._even(texts := _without(texts, self._ignored))
        if not self._limited:
            return having
        lacking = self._even(_without(texts, self._limited))
        evidence = self._task.probabilities(lacking)
        if not self._task.is_multi_label:
            evidence = evidence.gather(1, (self._task.probabilities(having) - evidence).argmax(1, keepdim=True))
        low, high = _EVIDENCE
        return lacking.lerp(having, ((evidence - low) / (high - low)).clamp(0, 1))

    def _even(self, texts: Sequence[Text]) -> Tensor:
        """The mean over the texts as written of each member of the groups."""
        versions = [[text] for text in texts]
        for group in self._groups:
            versions = [[written_as(text, group, one) for text in own for one in GROUPS[group]] for own in versions]
            versions = [list(dict.fromkeys(own)) for own in versions]
        logits = self._reader.logits([text for own in versions for text in own])
        return torch.stack([own.mean(0) for own in logits.split(list(map(len, versions)))])


def _without(texts: Sequence[Text], makers: Sequence[Maker]) -> Sequence[Text]:
    for maker in makers:
        texts = [maker.other(text) for text in texts]
    return texts
