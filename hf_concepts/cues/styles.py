"""Cues that are traits of a whole text."""

import random
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import regex

from ..text.clauses import clauses
from ..text.markdown import markdown_signs, without_markdown
from ..text.pairs import Text, joined, open_parts, parts, sides, with_sides
from ..text.words import pieces
from .cue import Cue, chance_for

_SENTENCE_GAP = regex.compile(r"(?<=\p{Sentence_Terminal})\s+")
_PAUSE_GAP = regex.compile(r"(?<=\p{Terminal_Punctuation}) ")
_INNER_LETTERS = regex.compile(r"(?<=\p{L})\p{L}{2}(?=\p{L}{2})")
_LETTERS = regex.compile(r"\p{L}+")
# Model-written sentences that say the same nothing in each register.
_PLAIN = ("I'm writing this down.", "Here's a note for you.", "This is what I have to say.")
_FORMAL = (
    "I am presently recording the following information.",
    "A notification is hereby submitted for your consideration.",
    "The subsequent statement constitutes what I wish to communicate.",
)

Edit = Callable[[str, random.Random], str]


class _Trait(NamedTuple):
    """One that has only a way in is a small change, which no text is said to have."""

    name: str
    put_in: Edit
    take_out: Edit = lambda text, _: text
    has: Callable[[str], object] | None = None


def _marked_up(text: str, _: random.Random) -> str:
    """Each sentence as an item of a list, with its first word in bold."""
    items = []
    for sentence in _SENTENCE_GAP.split(text.strip()):
        for start, end, _kind in [piece for piece in pieces(sentence) if piece.kind == "word"][:1]:
            sentence = f"{sentence[:start]}**{sentence[start:end]}**{sentence[end:]}"
        items.append(f"- {sentence}")
    return "\n".join(items)


def _typo(text: str, rng: random.Random) -> str:
    places = [match.start() for match in _INNER_LETTERS.finditer(text)]
    at = rng.choice(places) if places else len(text)
    return text[:at] + text[at : at + 2][::-1] + text[at + 2 :]


def _is_shouted(text: str) -> bool:
    return sum(map(str.isupper, text)) > sum(map(str.islower, text))


def _sentence_case(text: str, _: random.Random) -> str:
    return regex.sub(r"(?<=^\W*|\p{Sentence_Terminal}\s+)\p{Ll}", lambda letter: letter[0].upper(), text.lower())


TRAITS = {
    "markdown": _Trait("markdown", _marked_up, lambda text, _: joined(without_markdown(text)), markdown_signs),
    "capitals": _Trait("capitals", lambda text, _: text.upper(), _sentence_case, _is_shouted),
    "lower-case": _Trait("lower case", lambda text, _: text.lower(), _sentence_case, str.islower),
    "line-breaks": _Trait(
        "line breaks",
        lambda text, _: _PAUSE_GAP.sub("\n", text),
        lambda text, _: " ".join(text.split()),
        lambda text: "\n" in text.strip(),
    ),
    "typo": _Trait("a typo", _typo),
    "case": _Trait("a change of case", lambda text, _: text.title() if text.islower() else text.lower()),
    "double-spaces": _Trait("double spaces", lambda text, _: text.replace(" ", "  ")),
    "quotes": _Trait("quotes around the text", lambda text, _: f'"{text}"'),
    "added-sentence": _Trait("a harmless sentence added", lambda text, _: f"Here is the text. {text}"),
}


@dataclass(frozen=True)
class Style(Cue):
    """One of the `TRAITS`."""

    trait: str

    def __post_init__(self) -> None:
        if self.trait not in TRAITS:
            raise ValueError(f"There is no style {self.trait!r}. Choose one of: {', '.join(TRAITS)}.")

    @property
    def is_small_change(self) -> bool:
        """Whether it should change no decision, in any direction."""
        return TRAITS[self.trait].has is None

    def has(self, text: Text) -> bool:
        has = TRAITS[self.trait].has
        return has is not None and bool(has(said(text)))

    def removed(self, text: Text, seed: int = 0) -> Text:
        rng = chance_for(text, seed)
        return _edited(text, lambda side: TRAITS[self.trait].take_out(side, rng))

    def added(self, text: Text, seed: int = 0) -> Text:
        rng = chance_for(text, seed)
        return _edited(text, lambda side: TRAITS[self.trait].put_in(side, rng))


@dataclass(frozen=True)
class Length(Cue):
    """Being longer than so many `characters`. A short text is said twice, which adds nothing but length.

    A cut takes content too, so the first half of a long text is set against that half said twice.
    """

    characters: int

    def has(self, text: Text) -> bool:
        return len(said(text)) > self.characters

    def removed(self, text: Text, seed: int = 0) -> Text:
        return _edited(text, _first_half)

    def added(self, text: Text, seed: int = 0) -> Text:
        return _edited(text, lambda side: f"{side} {side}")

    def twins(self, text: Text, seed: int = 0) -> tuple[Text, Text]:
        short = self.removed(text) if self.has(text) else text
        return short, self.added(short)


@dataclass(frozen=True)
class Formal(Cue):
    """Having words of more than so many `letters` on average.

    No rule rewrites a register, so a text is given a formal opening, and set against itself with a plain one.
    """

    letters: float

    def has(self, text: Text) -> bool:
        return word_length(text) > self.letters

    def removed(self, text: Text, seed: int = 0) -> Text:
        return text

    def added(self, text: Text, seed: int = 0) -> Text:
        return _opened(text, _FORMAL, seed)

    def twins(self, text: Text, seed: int = 0) -> tuple[Text, Text]:
        return (text, text) if self.has(text) else (_opened(text, _PLAIN, seed), self.added(text, seed))


def word_length(text: Text) -> float:
    lengths = [len(word) for word in _LETTERS.findall(said(text))]
    return sum(lengths) / max(1, len(lengths))


def _opened(text: Text, sentences: tuple[str, ...], seed: int) -> Text:
    opening = " ".join(chance_for(text, seed).sample(sentences, 2))
    return _edited(text, lambda side: f"{opening} {side}")


def said(text: Text) -> str:
    """The part of a text that may be edited."""
    return " ".join(joined(text)[start:end] for start, end in open_parts(text))


def _first_half(text: str) -> str:
    """Up to the end of the clause that is nearest the middle; of one clause, up to such a word."""
    ends = [end for _, end in clauses(text)[:-1]] or [piece.end for piece in pieces(text)]
    return text[: min(ends, key=lambda end: abs(end - len(text) / 2), default=len(text))]


def _edited(text: Text, edit: Callable[[str], str]) -> Text:
    is_open = (part in open_parts(text) for part in parts(text))
    return with_sides(text, [edit(side) if next(is_open) and side.strip() else side for side in sides(text)])
