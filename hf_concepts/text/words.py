"""The words of a text, in any script."""

import unicodedata
from itertools import accumulate, pairwise
from typing import Literal, NamedTuple

import regex
from icu4py.breakers import WordBreaker

Span = tuple[int, int]

UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"

_SPACED = rf"[\w--{UNSPACED}]"
_PICTURE = r"\p{Emoji_Presentation}"
# Also those that are drawn as text unless a selector follows: a heart, a white flag, a keycap; but no bare © or ™.
_EMOJI = rf"{_PICTURE}|[\p{{Extended_Pictographic}}--[\x00-\u25ff]]|\p{{Emoji}}[\ufe0f\u20e3]"
URL_OR_TAG = r"""
    (?:https?://|www\.) (?:[[\x21-\x7e]--[<>"'`)\]}]]*[\w/=&&\p{ASCII}])
  | </?[A-Za-z][\w:-]*+ (?:\s(?=[^<>]{0,300}[=/])[^<>]{0,300}+ | /)? >
"""
_PIECE = rf"""(?V1x)
    (?P<markup> {URL_OR_TAG} | &\#?\w{{2,8}}; )
    | (?P<run>{UNSPACED}[{UNSPACED}ー\p{{M}}]*+)
    | (?P<word> (?=EMOJI)\X | [@\#]?(?![\p{{M}}\u200c\u200d]){_SPACED}++ (?:['’-]{_SPACED}++ | (?<=\d)[.,:]\d++)*+ )
    | (?P<sign>(?=\S)(?P<same>[^\r\n]\p{{M}}*+)(?P=same)*+)
"""
_PIECES = {
    True: regex.compile(_PIECE.replace("EMOJI", _EMOJI)),
    False: regex.compile(_PIECE.replace("EMOJI", _PICTURE)),
}
_UNSEEN = regex.compile(r"[\xad\u2060\ufeff\u200e\u200f]|(?<=i)\u0307")  # the last is what lower() leaves of İ
_SURROGATE = regex.compile("[\ud800-\udfff]")
# Stored checkpoints were fitted on clauses that were measured in these two ways, so neither may change.
_ROUGH_WORD = regex.compile(rf"(?V1){UNSPACED}{{1,2}}|[@#]?(?:{_SPACED}|['’-](?=\w))+|{_PICTURE}")
_ROUGH_PIECE = regex.compile(r"\w+|\S")


class Piece(NamedTuple):
    """A "word" or an emoji; "markup", which is a whole URL, tag or entity; or a "sign", with its repeats."""

    start: int
    end: int
    kind: Literal["word", "markup", "sign"]


def pieces(text: str, start: int = 0, end: int | None = None, all_emoji: bool = True) -> list[Piece]:
    """Everything but white space, in order. Scripts without spaces are cut by ICU's dictionaries.

    Some stored checkpoints were fitted without `all_emoji`, where one that needs a selector is a sign.
    """
    found = []
    for match in _PIECES[all_emoji].finditer(text, start, end):
        if match["run"]:  # ICU counts in UTF-16, so its words are measured here
            bounds = accumulate(map(len, WordBreaker(match[0], "und")), initial=match.start())
            found += [Piece(first, last, "word") for first, last in pairwise(bounds)]
        else:
            found.append(
                Piece(match.start(), match.end(), "word" if match["word"] else "markup" if match["markup"] else "sign")
            )
    return found


def words(text: str, start: int = 0, end: int | None = None) -> list[Span]:
    """Where the `pieces` lie that are no signs."""
    return [(piece.start, piece.end) for piece in pieces(text, start, end) if piece.kind != "sign"]


def folded(text: str) -> str:
    """Text as names spell it: in lower case, and without what a reader cannot see."""
    return str(_UNSEEN.sub("", unicodedata.normalize("NFKC", text).lower())).replace("’", "'")


def encodable(text: str) -> str:
    """Text that UTF-8 can hold. Half an emoji, as cut JSON leaves it, becomes one replacement character."""
    return str(text) if text.isascii() else _SURROGATE.sub("\ufffd", str(text))


def rough_words(text: str, start: int, end: int) -> list[Span]:
    """What a clause's length is counted in."""
    return [match.span() for match in _ROUGH_WORD.finditer(text, start, end)]


def n_rough_pieces(text: str) -> int:
    return len(_ROUGH_PIECE.findall(text))
