"""The clauses of a text. Stored checkpoints were fitted on these, so a text of prose must keep its cuts."""

from itertools import pairwise

import regex

from .pairs import Span, Text, joined, open_parts, sides
from .words import URL_OR_TAG, rough_words

MAX_WORDS = 40  # of a clause; a longer run without punctuation is cut evenly
MAX_PAIR_CLAUSES = 4  # of each side of a pair or a chat, since each is read beside the whole of the others

_BLOCKS = "br|hr|p|div|ul|ol|li|d[ltd]|h[1-6]|table|thead|tbody|t[rdh]|blockquote|pre|html|head|title|body|section"
_MARKUP = rf"</?(?:{_BLOCKS})(?:\s[^<>]{{0,300}}+|/)?>"
_TURNS = "but|although|though|however|yet|whereas|while|except|aber|sondern|mais|pero|però|maar|но"
_ABBREVIATIONS = "Mr|Mrs|Ms|Dr|St|Jr|Inc|Corp|Co|Gov|Sen|No|vs|Jan|Feb|Aug|Sept|Oct|Nov|Dec"
_SHORTENED = rf"\b(?:\p{{Lu}}|\p{{L}}\.\p{{L}}|{_ABBREVIATIONS})\.|[#]\d+;|\b(?:quot|amp|lt|gt);"
# Each match ends where a clause may begin.
_BREAK = regex.compile(
    rf"""(?V1x)
    (?! {_MARKUP}) (?:{URL_OR_TAG}) (*SKIP)(*FAIL)
    | (?<![\p{{Terminal_Punctuation}}…]) [\p{{Terminal_Punctuation}}…]++ (?<!{_SHORTENED}) ["'”’»)\]]* (?=\s|<)
    | [。！？；，、]++ [」』）”]* | (?<=\p{{Ll}}{{2}}) (?:[.!?]++(?=\p{{Lu}}\p{{Ll}}) | ,(?=\p{{L}}{{2}}))
    | \.{{2,}}+ | … | \s[-–]++(?=\s) | -{{2,}}+ | — | \n | {_MARKUP}
    | (?<=[\p{{Thai}}\p{{Lao}}\p{{Khmer}}])\s
    | \s(?=(?i:{_TURNS})\s)
    | (?P<addition>(?<=\w)\s(?=(?i:and|&)\s))
    """
)
_STATES = regex.compile(r"(?i)\b(?:is|are|was|were|has|have|had|will|would|I|we|they|he|she|\w+n['’]t)\b")
_OPENS = regex.compile(r"(?i)\S+\s+(?:the|our|my|their)\s+\w+\s+\w")
_PADDING = regex.compile(rf"(?:\s|{_MARKUP})*+")
_PADDING_BACK = regex.compile(rf"(?r)(?:\s|{_MARKUP})*+")


def clauses(text: Text) -> list[Span]:
    """The things that a text says, in order, each with its closing punctuation. A blank text has none.

    It is cut at punctuation in any script, before a word of contrast, and before an "and" that joins two
    statements. A lone word stays with its neighbour.
    """
    whole, found = joined(text), []
    for low, high in open_parts(text):
        own = _clauses(whole[low:high])
        if len(sides(text)) > 1:
            own = _evenly(own, MAX_PAIR_CLAUSES)
        found += [(start + low, end + low) for start, end in own]
    return found


def _clauses(text: str) -> list[Span]:
    breaks = {0: ""} | {match.end(): match.lastgroup or "" for match in _BREAK.finditer(text)} | {len(text): ""}
    spans: list[Span] = []
    sizes: list[int] = []
    for start, end in pairwise(breaks):
        first = _PADDING.match(text, start, end).end()
        last = _PADDING_BACK.match(text, first, end).start()
        if first == last:
            continue
        size = len(rough_words(text, first, last))
        leads_on = size < 2 and spans and text[spans[-1][1] - 1] in ".!?" and end < len(text)
        goes_on = spans and breaks[start] == "addition" and not _two_statements(text, spans[-1], (first, last))
        if spans and not leads_on and (goes_on or size < 2 or sizes[-1] < 2):
            spans[-1], sizes[-1] = (spans[-1][0], last), sizes[-1] + size
        else:
            spans.append((first, last))
            sizes.append(size)
    return [piece for span, size in zip(spans, sizes, strict=True) for piece in _cut(text, span, size)]


def _two_statements(text: str, before: Span, after: Span) -> bool:
    """True of "it was good and the room was warm", and not of "food and drinks were good"."""
    recent = max(before[0], before[1] - 300), before[1]
    return bool(_STATES.search(text, *recent) and (_STATES.search(text, *after) or _OPENS.match(text, *after)))


def _cut(text: str, span: Span, size: int) -> list[Span]:
    if size <= MAX_WORDS:
        return [span]
    words = rough_words(text, *span)
    starts = [span[0], *(start for start, _ in _evenly(words, -(-size // MAX_WORDS))[1:]), span[1]]
    return [(start, start + len(text[start:end].rstrip())) for start, end in pairwise(starts)]


def _evenly(spans: list[Span], most: int) -> list[Span]:
    """Neighbours joined, so that there are at most `most`."""
    bounds = sorted({len(spans) * part // most for part in range(most + 1)})
    return [(spans[first][0], spans[last - 1][1]) for first, last in pairwise(bounds)]
