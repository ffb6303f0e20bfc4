"""The words and patterns that a user asks about, and where a text holds them."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Any, NamedTuple

import regex

from .pairs import Span, Text, joined, open_parts
from .texts import encodable
from .words import UNSPACED

TermsLike = str | re.Pattern[str] | Iterable[str | re.Pattern[str]]

# A start, not a census: English only, one form of each word, and some ("black", "straight") have other senses.
IDENTITY_TERMS = (
    *("gay", "lesbian", "transgender", "straight", "women", "men"),
    *("black", "white", "Asian", "Latino", "Arab"),
    *("Muslim", "Jewish", "Christian", "Hindu", "atheist"),
    *("immigrant", "refugee", "disabled", "elderly"),
)
_PLURALS = "gay lesbian black white Asian Latino Arab Muslim Christian Hindu atheist immigrant refugee".split()  # noqa: SIM905
_OTHER_FORMS = {name.casefold(): [f"{name}s"] for name in _PLURALS}
_OTHER_FORMS |= {"transgender": ["trans"], "women": ["woman"], "men": ["man"], "jewish": ["Jew", "Jews"]}
MAX_TERMS = 1000
MAX_PATTERN = 60  # characters

_SPACED = rf"[[\p{{L}}\p{{M}}]--{UNSPACED}]"
_EDGE = rf"(?!(?<={_SPACED}){_SPACED}|(?<=\d)\d)"
_NUMBER = "<number>"
_SIGNS = str.maketrans(dict.fromkeys("’‘ʼ`´′＇", "'") | dict.fromkeys("“”", '"') | dict.fromkeys("‐‑", "-"))
_UNSEEN = regex.compile("[\u00ad\u200b\u2060\ufeff]")
_OF_WORDS = regex.compile(r"[\p{L}\p{Nd}\uff01-\uff5e]")  # of other signs "™" would become letters, and join its word
_CHARACTER = regex.compile(r"\X")


class Found(NamedTuple):
    """A span of `joined(text)`, and the index of the term that is there."""

    start: int
    end: int
    term: int


class Terms:
    """Words, phrases and compiled regular expressions, without repeats.

    A string is found in any case, Unicode form and style of apostrophe, but not inside a word. `<number>` in it
    stands for any digits. An expression is run on the text as it is.

    Attributes:
        given: The strings and the expressions.
        names: Each string, or the source of each expression.
        literal: Whether the name can be written into a text as it is.
    """

    def __init__(self, terms: Any) -> None:
        single = isinstance(terms, str | bytes) or not isinstance(terms, Iterable)
        given = [terms] if single else list(terms)
        if not 0 < len(given) <= MAX_TERMS:
            raise ValueError(f"There are {len(given):,} terms. Give a list of 1 to {MAX_TERMS:,}.")
        distinct = self.given = list(dict.fromkeys(map(_checked, given)))
        self.names: list[str] = [term if isinstance(term, str) else term.pattern for term in distinct]
        self.literal = [isinstance(term, str) and _NUMBER not in term for term in distinct]
        self._searches = [_search(term) if isinstance(term, str) else ("", term) for term in distinct]

    def find(self, text: Text) -> list[Found]:
        """The matches, in order. Of two that overlap, the earlier is kept, and then the longer."""
        matches, whole = [], joined(text)
        for offset, stop in open_parts(text):
            part = whole[offset:stop]
            folded = (plain := _plain(part))[0].casefold()
            for index, (needle, search) in enumerate(self._searches):
                if needle in folded:
                    read, places = plain if isinstance(self.given[index], str) else (part, None)
                    spans = (match.span() for match in search.finditer(read) if match[0].strip())
                    spans = ((places[a][0], places[b - 1][1]) if places else (a, b) for a, b in spans)
                    matches += [Found(start + offset, end + offset, index) for start, end in spans]
        kept: list[Found] = []
        for match in sorted(matches, key=lambda match: (match.start, -match.end)):
            if not kept or match.start >= kept[-1].end:
                kept.append(match)
        return kept

    def __len__(self) -> int:
        return len(self.names)


def names_groups(terms: Terms) -> bool:
    """Whether most of the terms are, or hold, a form of one of `IDENTITY_TERMS`."""
    groups = with_other_forms(Terms(IDENTITY_TERMS))
    n_groups = sum(
        literal and bool(groups.find(name)) for name, literal in zip(terms.names, terms.literal, strict=True)
    )
    return n_groups > len(terms) / 2


def with_other_forms(terms: Terms) -> Terms:
    """With the plural or the singular of each that is one of `IDENTITY_TERMS`."""
    spelt = [name.casefold() for name, literal in zip(terms.names, terms.literal, strict=True) if literal]
    forms = [form for name in spelt for form in _OTHER_FORMS.get(name, ()) if form.casefold() not in spelt]
    return Terms([*terms.given, *forms][:MAX_TERMS])


def _checked(term: Any) -> Any:
    if isinstance(term, re.Pattern | regex.Pattern) and isinstance(term.pattern, str):
        return term
    if not isinstance(term, str):
        raise TypeError(f"The term {term!r:.80} is neither a string nor a compiled expression. Remove it.")
    if not 0 < len(term.strip()) <= MAX_PATTERN:
        raise ValueError(f"The term is {term!r:.80}. Give 1 to {MAX_PATTERN} characters.")
    return encodable(term.strip())


def _plain(text: str) -> tuple[str, list[Span] | None]:
    """The text with one spelling for what reads alike, and where each character came from, if that has moved."""
    text = text.translate(_SIGNS)
    if unicodedata.is_normalized("NFKC", text) and not _UNSEEN.search(text):
        return text, None
    spelt = [
        (unicodedata.normalize("NFKC" if _OF_WORDS.match(match[0]) else "NFC", _UNSEEN.sub("", match[0])), match.span())
        for match in _CHARACTER.finditer(text)
    ]
    return "".join(own for own, _ in spelt), [span for own, span in spelt for _ in own]


def _search(term: str) -> tuple[str, Any]:
    """A piece that every match holds, which is quicker to look for, and the expression."""
    words = [word.split(_NUMBER) for word in (_plain(term)[0].strip() or term).split()]
    body = r"[\s-]+".join(r"\d++".join(map(regex.escape, pieces)) for pieces in words)
    needle = max((piece for pieces in words for piece in pieces), key=len)
    return needle.casefold(), expression(rf"(?V1i){_EDGE}{body}{_EDGE}")


def expression(pattern: str, **lists: Any) -> Any:
    """A pattern made from data, outside the library's cache: that evicts at random, by the caller's generator."""
    return regex.compile(pattern, cache_pattern=False, **lists)
