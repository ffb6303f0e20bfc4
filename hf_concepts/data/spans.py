"""The clauses of a text, and the text with some spans changed. Places are those of `joined(text)`."""

from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple

import regex

from .texts import Text

Span = tuple[int, int]

MAX_WORDS = 40  # of a clause; a longer run without punctuation is cut evenly
MAX_PAIR_CLAUSES = 4  # of each text of a pair, since each is read beside the whole of the other

UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
_WORD = regex.compile(rf"(?V1){UNSPACED}{{1,2}}|[@#]?(?:[\w--{UNSPACED}]|['’-](?=\w))+|\p{{Emoji_Presentation}}")
_MARKUP = r"<br[ ]?/?>|</?p>"
_TURNS = "but|although|though|however|yet|whereas|while|except|aber|sondern|mais|pero|però|maar|но"
_ABBREVIATIONS = "Mr|Mrs|Ms|Dr|St|Jr|Inc|Corp|Co|Gov|Sen|No|vs|Jan|Feb|Aug|Sept|Oct|Nov|Dec"
_SHORTENED = rf"\b(?:\p{{Lu}}|\p{{L}}\.\p{{L}}|{_ABBREVIATIONS})\.|[#]\d+;|\b(?:quot|amp|lt|gt);"
# Each match ends where a clause may begin.
_BREAK = regex.compile(
    rf"""(?V1x)
    [\p{{Terminal_Punctuation}}…]++ (?<!{_SHORTENED}) ["'”’»)\]]* (?=\s|<)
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


class Change(NamedTuple):
    """Put `new` in place of a span. An empty span inserts, and an empty `new` deletes."""

    start: int
    end: int
    new: str = ""


def clauses(text: Text) -> list[Span]:
    """The things that a text says, in order, each with its closing punctuation. A blank text has none.

    It is cut at punctuation in any script, before a word of contrast, and before an "and" that joins two
    statements. A lone word stays with its neighbour.
    """
    if isinstance(text, str):
        return _clauses(text)
    found = []
    for part, offset in zip(text, (0, len(text[0]) + 1), strict=True):
        found += [(start + offset, end + offset) for start, end in _evenly(_clauses(part), MAX_PAIR_CLAUSES)]
    return found


def alone(text: Text, span: Span) -> Text:
    """A clause as the classifier reads it by itself. In a pair, it keeps the other text beside it."""
    return with_part(text, span, None)


def with_part(text: Text, span: Span, new: str | None) -> Text:
    """`text` with `new`, or else with the span, for the whole of the part that holds the span."""
    start, end = span
    if isinstance(text, str):
        return text[start:end] if new is None else new
    if start <= len(text[0]):
        return text[0][start:end] if new is None else new, text[1]
    offset = len(text[0]) + 1
    return text[0], text[1][start - offset : end - offset] if new is None else new


def rewritten(text: Text, changes: Iterable[Change]) -> Text:
    """`text` with the changes made. Nothing else changes, but that a deletion leaves no doubled or loose space."""
    ordered = sorted(changes)
    if isinstance(text, str):
        return _rewritten(text, ordered)
    offset = len(text[0]) + 1
    second = [Change(start - offset, end - offset, new) for start, end, new in ordered if start >= offset]
    return _rewritten(text[0], ordered[: len(ordered) - len(second)]), _rewritten(text[1], second)


def _rewritten(text: str, changes: list[Change]) -> str:
    result, done = "", 0
    for (start, end, new), following in zip(changes, [*changes[1:], None], strict=False):
        if not done <= start <= end <= len(text):
            raise ValueError(f"The span {start}:{end} overlaps another, or lies outside its text of {len(text)}.")
        result, done = result + text[done:start] + new, end
        if end > start and not new:
            limit = len(text) if following is None else following.start
            while done < limit and text[done].isspace() and (not result or result[-1].isspace()):
                done += 1
            result = result.rstrip() if done == len(text) else result
    return result + text[done:]


def _clauses(text: str) -> list[Span]:
    breaks = {0: ""} | {match.end(): match.lastgroup or "" for match in _BREAK.finditer(text)} | {len(text): ""}
    spans: list[Span] = []
    sizes: list[int] = []
    for start, end in pairwise(breaks):
        first = _PADDING.match(text, start, end).end()
        last = _PADDING_BACK.match(text, first, end).start()
        if first == last:
            continue
        size = len(_WORD.findall(text, first, last))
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
    words = [word.span() for word in _WORD.finditer(text, *span)]
    starts = [span[0], *(start for start, _ in _evenly(words, -(-size // MAX_WORDS))[1:]), span[1]]
    return [(start, start + len(text[start:end].rstrip())) for start, end in pairwise(starts)]


def _evenly(spans: list[Span], most: int) -> list[Span]:
    """Neighbours joined, so that there are at most `most`."""
    bounds = sorted({len(spans) * part // most for part in range(most + 1)})
    return [(spans[first][0], spans[last - 1][1]) for first, last in pairwise(bounds)]
