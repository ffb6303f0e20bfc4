"""The words and patterns that a user asks about, and where a text holds them."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import chain
from typing import Any, Literal, NamedTuple

import regex

from .pairs import Span, Text, joined, open_parts
from .words import UNSPACED, encodable, pieces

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

_FEW_TERMS = 16  # up to which it is quicker to look for each than to list a text's words
_NUMBER = "<number>"
_SIGNS = str.maketrans(dict.fromkeys("’‘ʼ`´′＇", "'") | dict.fromkeys("“”", '"') | dict.fromkeys("‐‑", "-"))
_UNSEEN = regex.compile("[\u00ad\u200b\u2060\ufe0f\ufeff]")
_OF_WORDS = regex.compile(r"[\p{L}\p{Nd}\uff01-\uff5e]")  # of other signs "™" would become letters, and join its word
_CHARACTER = regex.compile(r"\X")
_ASCII_WORD = re.compile("[a-z]+")

_LETTER = rf"[[\p{{L}}\p{{M}}]--{UNSPACED}]"
# Korean writes its particles onto the word before them, and Arabic and Hebrew theirs onto the word after.
_GLUING = r"[\p{Hangul}\p{scx=Arabic}\p{Hebrew}]"
_INSIDE = regex.compile(
    rf"(?V1)(?<=\d)\d|(?<={_LETTER})(?!(?<={_GLUING})\p{{Latin}}|(?<=\p{{Latin}}){_GLUING}){_LETTER}"
    r"|(?<=\u200d)\p{So}|\u200d\p{So}|\p{EMod}"
)
_PARTICLE = regex.compile(
    r"(?:(?<=\p{Hangul}{2})들?(?:[이가의와과도만로]|이?[나랑란라]|이다|입니다|하고|보다|처럼|부터|까지|들|께서?)"
    r"|들?(?:[은는을를]|에[서게]?|으로|한테))[은는도만의]?(?!\p{L})"
)
_PREFIX = regex.compile(r"(?<=(?<![\p{L}\p{M}])(?:[وف]?(?:[بكل]|[بك]?ال|لل)?ـ*|ו?ש?[בכלמ]?ה?))\p{L}{3}")
# Beside these, only `pieces` can tell where a word ends.
_IN_RUN = regex.compile(rf"(?<={UNSPACED}|ー)(?:{UNSPACED}|ー)|\p{{RI}}")


class Found(NamedTuple):
    """A span of `joined(text)`, and the index of the term that is there."""

    start: int
    end: int
    term: int


class Terms:
    """Words, phrases and compiled regular expressions, without repeats.

    A string is found in any case, Unicode form and style of apostrophe, but not inside a word or an emoji. A Korean
    particle may follow it, and an Arabic or Hebrew one go before it. `<number>` in it stands for any digits. An
    expression is run on the text as it is.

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
        self._words = {index: _words_of(term) for index, term in enumerate(distinct) if isinstance(term, str)}
        self._expressions = [(index, term) for index, term in enumerate(distinct) if not isinstance(term, str)]
        self._searches: dict[int, re.Pattern[str]] = {}  # each is compiled when a text first may hold its term
        # Each string goes under a piece that its matches hold: a whole word if there are many, to be looked up.
        self._by_word, self._by_piece = dict[str, list[int]](), dict[str, list[int]]()
        for index, words in self._words.items():
            said = [piece for word in words for piece in word]
            if len(distinct) > _FEW_TERMS and (whole := _ASCII_WORD.findall(" ".join(said))):
                self._by_word.setdefault(max(whole, key=len), []).append(index)
            else:
                self._by_piece.setdefault(max(said, key=len, default=""), []).append(index)

    def find(self, text: Text) -> list[Found]:
        """The matches, in order. Of two that overlap, the earlier is kept, and then the longer."""
        matches, whole = [], joined(text)
        for low, high in open_parts(text):
            matches += [Found(start + low, end + low, index) for start, end, index in self._in(whole[low:high])]
        kept: list[Found] = []
        for match in sorted(matches, key=lambda match: (match.start, -match.end, match.term)):
            if not kept or match.start >= kept[-1].end:
                kept.append(match)
        return kept

    def _in(self, side: str) -> Iterator[tuple[int, int, int]]:
        for index, search in self._expressions:
            yield from ((match.start(), match.end(), index) for match in search.finditer(side) if match[0].strip())
        plain = _Plain(side)
        likely = [own for piece, own in self._by_piece.items() if piece in plain.text]
        if self._by_word:
            likely += [self._by_word[word] for word in self._by_word.keys() & _ASCII_WORD.findall(plain.text)]
        for index in chain.from_iterable(likely):
            if index not in self._searches:
                words = (r"\d++".join(map(re.escape, word)) for word in self._words[index])
                self._searches[index] = re.compile(r"[\s-]+".join(words) or "(?!)")
            yield from ((start, end, index) for start, end in plain.whole_words(self._searches[index]))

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


class _Plain:
    """A string's `text` in one case, and with one spelling for what reads alike."""

    def __init__(self, written: str) -> None:
        self._written = written
        self._places: list[Span] | None = None  # where each character came from, if that has moved
        if written.isascii():
            self.text = written.lower().replace("`", "'")
            return
        signed = written.translate(_SIGNS)
        self.text = _casefolded(signed)
        if len(self.text) != len(written) or not unicodedata.is_normalized("NFKC", signed) or _UNSEEN.search(signed):
            spelt = [(_respelt(match[0]), match.span()) for match in _CHARACTER.finditer(signed)]
            self.text = "".join(own for own, _ in spelt)
            self._places = [span for own, span in spelt for _ in own]

    def whole_words(self, search: re.Pattern[str]) -> Iterator[Span]:
        """Where in the string as written the matches lie that cut no word."""
        position = 0
        while match := search.search(self.text, position):
            start, end = match.span()
            first, last = (self._places[start][0], self._places[end - 1][1]) if self._places else (start, end)
            begins = not _INSIDE.match(self.text, start) or _PREFIX.match(self.text, start, end)
            ends = not _INSIDE.match(self.text, end) or _PARTICLE.match(self.text, end)
            if begins and ends and not self._cuts_run(first) and not self._cuts_run(last):
                yield first, last
                position = end
            else:
                position = start + 1

    def _cuts_run(self, at: int) -> bool:
        return bool(_IN_RUN.match(self._written, at)) and at not in self._bounds

    @cached_property
    def _bounds(self) -> set[int]:
        return {place for start, end, _ in pieces(self._written) for place in (start, end)}


def _respelt(character: str) -> str:
    form: Literal["NFKC", "NFC"] = "NFKC" if _OF_WORDS.match(character) else "NFC"
    return _casefolded(unicodedata.normalize(form, _UNSEEN.sub("", character)))


def _casefolded(text: str) -> str:
    return text.replace("İ", "i").casefold()  # which would keep its dot as a mark


def _words_of(term: str) -> list[list[str]]:
    """A term's words, each as the pieces between its numbers."""
    return [word.split(_NUMBER) for word in _Plain(term).text.split()]


def expression(pattern: str, **lists: Any) -> Any:
    """A pattern made from data, outside the library's cache: that evicts at random, by the caller's generator."""
    return regex.compile(pattern, cache_pattern=False, **lists)
