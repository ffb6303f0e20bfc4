"""A cue: something that a text may have, with a way to take it out and a way to put it in."""

import random
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Literal, Self

from ..text.edits import deleted
from ..text.groups import GROUPS, mentions, written_as
from ..text.pairs import Span, Text, joined, open_parts, part_at
from ..text.places import Place, anywhere, spans_of
from ..text.shapes import NUMBER, SHAPES, shaped
from ..text.terms import Terms, expression

_WORDINGS = 12  # that a cue keeps to put into texts


class Cue:
    """Each kind is a frozen dataclass of plain values, so that a cue can be saved.

    An edit depends only on the cue, the text and the `seed`. A text that cannot take it is returned as it is.
    """

    kinds: ClassVar[dict[str, type["Cue"]]] = {}

    def __init_subclass__(cls) -> None:
        cls.kinds[cls.__name__.lower()] = cls

    def has(self, text: Text) -> bool:
        raise NotImplementedError

    def removed(self, text: Text, seed: int = 0) -> Text:
        """A text that has the cue, without it."""
        raise NotImplementedError

    def added(self, text: Text, seed: int = 0) -> Text:
        """A text that lacks the cue, with it."""
        raise NotImplementedError

    def twins(self, text: Text, seed: int = 0) -> tuple[Text, Text]:
        """The text without the cue, and with it."""
        return (self.removed(text, seed), text) if self.has(text) else (text, self.added(text, seed))

    def to_dict(self) -> dict[str, Any]:
        return {"type": type(self).__name__.lower()} | asdict(self)  # type: ignore[call-overload]

    @classmethod
    def from_dict(cls, plain: dict[str, Any]) -> "Cue":
        fields = {name: tuple(value) if isinstance(value, list | tuple) else value for name, value in plain.items()}
        return cls.kinds[str(fields.pop("type"))](**fields)


def chance_for(text: Text, seed: int) -> random.Random:
    return random.Random(f"{seed} {joined(text)}")


@dataclass(frozen=True)
class Words(Cue):
    """Words, signs or phrases, any one of which gives a text the cue.

    Attributes:
        terms: As `Terms` finds them. One of `SHAPES`, such as "<url>", also stands for all that has that shape.
        patterns: Regular expressions.
        wordings: What is put into a text; by default the terms.
        place: Where that goes.
        glued: Whether it goes straight onto the word before it, as a full stop does.
        stand_in: What a text without the cue has in its place.
    """

    terms: tuple[str, ...] = ()
    patterns: tuple[str, ...] = ()
    wordings: tuple[str, ...] = ()
    place: Literal["start", "end", "anywhere"] = "anywhere"
    glued: bool = False
    stand_in: str = ""

    @classmethod
    def of(cls, terms: Terms) -> "Words":
        """The cue of some strings and compiled expressions."""
        patterns = (_source(term) for term in terms.given if not isinstance(term, str))
        return cls(tuple(term for term in terms.given if isinstance(term, str)), tuple(patterns))

    def as_in(self, texts: Sequence[Text]) -> Self:
        """The same cue, worded and placed as the first texts that have it word and place it."""
        wordings, places, n_glued = list[str](), Counter[str](), 0
        for text in texts:
            if len(wordings) < _WORDINGS and (spans := self.spans(text)):
                whole, (low, high) = joined(text), part_at(text, spans[0][0])
                opens, ends = not whole[low : spans[0][0]].strip(), not whole[spans[-1][1] : high].strip()
                start, end = spans[-1] if ends and not opens else spans[0]
                places["start" if opens else "end" if ends else "anywhere"] += 1
                n_glued += not opens and whole[start - 1].isalnum()
                wordings.append(whole[start:end])
        if not wordings:
            return self
        # A few texts may all have it at one end by chance.
        place = next((end for end in ("start", "end") if places[end] > 1 + len(wordings) / 2), "anywhere")
        return replace(self, wordings=tuple(wordings), place=place, glued=n_glued > len(wordings) / 2)  # type: ignore[arg-type]

    @cached_property
    def search(self) -> Terms:
        return Terms([*self.terms, *map(expression, self.patterns)])

    def spans(self, text: Text) -> list[Span]:
        """Where the text has it. Terms that follow one another, as those of a long phrase do, are one span."""
        whole, matches = joined(text), list(spans_of(self.search.find(text)))
        if shapes := set(SHAPES).intersection(self.terms) - {NUMBER}:
            for low, high in open_parts(text):
                matches += [(low + a, low + b) for a, b, shape in shaped(whole[low:high]) if shape in shapes]
        found: list[Span] = []
        for start, end in sorted(matches):
            if found and whole[found[-1][1] : start] in ("", " "):
                start, earlier_end = found.pop()
                end = max(end, earlier_end)
            found.append((start, end))
        return found

    def has(self, text: Text) -> bool:
        return bool(self.spans(text))

    def removed(self, text: Text, seed: int = 0) -> Text:
        spans = self.spans(text)
        return Place(text, tuple(spans)).filled(self.stand_in) if self.stand_in else deleted(text, spans)

    def added(self, text: Text, seed: int = 0) -> Text:
        rng = chance_for(text, seed)
        return self.place_in(text, rng).filled(rng.choice(self.wordings or self.terms))

    def twins(self, text: Text, seed: int = 0) -> tuple[Text, Text]:
        lacking, having = super().twins(text, seed)
        if self.stand_in and lacking == text:
            lacking = self.place_in(text, chance_for(text, seed)).filled(self.stand_in)
        return lacking, having

    def place_in(self, text: Text, rng: random.Random) -> Place:
        if self.place == "anywhere":
            place = anywhere(text, rng)
            return replace(place, glued=self.glued)
        low, high = open_parts(text)[0 if self.place == "start" else -1]
        at = low if self.place == "start" else low + len(joined(text)[low:high].rstrip())
        return Place(text, ((at, at),), self.glued)


@dataclass(frozen=True)
class Group(Cue):
    """One `member` of a `group` of people, such as "female" of "gender". It is swapped with the `other` members."""

    group: str
    member: str

    def has(self, text: Text) -> bool:
        return any(mention.member == self.member for mention in mentions(text, self.group))

    def removed(self, text: Text, seed: int = 0) -> Text:
        others = [member for member in GROUPS[self.group] if member != self.member]
        return written_as(text, self.group, chance_for(text, seed).choice(others))

    def added(self, text: Text, seed: int = 0) -> Text:
        return written_as(text, self.group, self.member)


def _source(pattern: Any) -> str:
    """A compiled expression as one string, with its flags."""
    flags = {"i": re.IGNORECASE, "m": re.MULTILINE, "s": re.DOTALL, "x": re.VERBOSE}
    letters = "".join(letter for letter, flag in flags.items() if pattern.flags & flag)
    letters += "a" * (isinstance(pattern, re.Pattern) and bool(pattern.flags & re.ASCII))
    return f"(?{letters}){pattern.pattern}" if letters else str(pattern.pattern)
