"""The one way to delete, replace and insert. Whatever measures the effect of an edit makes it here."""

from collections.abc import Iterable
from typing import NamedTuple

import regex

from .pairs import Span, Text, joined, open_parts, part_at, parts, sides, with_sides
from .words import UNSPACED

_SLACK = 12  # characters of markup that may follow a text's last clause
_TURNS = "but|although|though|however|yet|whereas|while|except"
_OPENING = regex.compile(rf"(?i)(?:[\s\p{{Pd}}]|(?:and|{_TURNS}|&)[,\s])++")
_LINK = regex.compile(r"(?i) *+(?:and|&|(?P<turn>but|however|yet|whereas|although|though)),? ++(?=\S)")
_PAUSE = regex.compile(r" *+[,;，、；]++")
_CLOSES = regex.compile(r"\p{Terminal_Punctuation}++(?![\w--" + UNSPACED + "])", regex.V1)
_STOP = regex.compile(r"[\p{Sentence_Terminal}…]")
_SPACE = regex.compile(r"\s*+")
_NEEDS_SPACE = regex.compile(rf"(?V1)[\S--{UNSPACED}--[。！？，、；]]")
# These are matched backwards from a position.
_SPACE_BEFORE = regex.compile(r"(?r)\s*+")
_PAUSE_BEFORE = regex.compile(r"(?r)(?:[,;，、；]|\s\p{Pd})++\s*+")
_CLOSING = regex.compile(r"(?r)[\s\p{Terminal_Punctuation}\p{Pd}…]*+")
_ENDED = regex.compile(r"(?r)(?:^|[\p{Sentence_Terminal}…\n>]['\"”’»)\]]{0,3})[^\S\n]*+")


class Change(NamedTuple):
    """Put `new` in place of a span. An empty span inserts, and an empty `new` deletes."""

    start: int
    end: int
    new: str = ""

    @property
    def deletes(self) -> bool:
        return self.start < self.end and not self.new


def deleted(text: Text, spans: Iterable[Span]) -> Text:
    """`text` without these spans: see `rewritten`."""
    return rewritten(text, [Change(start, end) for start, end in spans])


def rewritten(text: Text, changes: Iterable[Change]) -> Text:
    """`text` with the changes made. Nothing else changes, but that a deletion closes its gap as a person would.

    It leaves no doubled or loose space or comma. A sentence that loses its last clause keeps its full stop.
    One that loses its first loses a "but" after it too: that spoke of the clause, and a classifier reads much into it.
    """
    bounds, own = parts(text), [list[Change]() for _ in sides(text)]
    for start, end, new in sorted(changes):
        side = sum(start >= low for low, _ in bounds[1:])
        low = bounds[side][0]
        own[side].append(Change(start - low, end - low, new))
    return with_sides(text, list(map(_rewritten, sides(text), own)))


def insertion(text: Text, at: int, new: str, glued: bool = False) -> Change:
    """The change that puts words between others, with the spaces that takes. If `glued`, there is none before."""
    whole = joined(text)
    before = not glued and at > 0 and _NEEDS_SPACE.match(whole, at - 1)
    after = _NEEDS_SPACE.match(whole, at) and not _CLOSES.match(whole, at)
    return Change(at, at, " " * bool(before) + new + " " * bool(after))


def spliced(text: Text, gone: list[Span], new: list[str], last_read: int) -> Text:
    """`text` without the clauses `gone`, and with the `new` ones in the first one's place, or else at its end.

    They go to its start if the classifier stops reading at `last_read`, before the end.
    """
    if not new:
        return deleted(text, gone)
    whole = joined(text)
    comma, stop, space = (", ", ".", " ") if _NEEDS_SPACE.match(new[0][-1:]) else ("，", "。", "")
    said = comma.join([new[0], *map(_lowered, new[1:])])
    if gone:
        low, high = part_at(text, min(gone)[0])
        first, *_ = _runs(whole, [Change(*span) for span in sorted(gone) if span[1] <= high])
        put = _replaced(whole[:high], low, first, said)
        return rewritten(text, [put, *(Change(max(a, put.end), b) for a, b in gone if b > put.end)])
    end = max(len(whole.rstrip()), low := parts(text)[-1][0])
    if 0 < last_read < end - _SLACK:
        start = open_parts(text)[0][0]
        return rewritten(text, [Change(start, start, _capitalised(said) + stop + space)])
    lead = ("" if _ENDED.match(whole, 0, end) else stop) + space * (end > low)
    return rewritten(text, [Change(end, end, lead + _capitalised(said) + stop)])


def core(clause: str) -> str:
    """A clause without what ties it to its neighbours."""
    start = lead.end() if (lead := _OPENING.match(clause)) else 0
    return clause[start : _CLOSING.match(clause, start).start()]


def _rewritten(text: str, changes: list[Change]) -> str:
    runs, result, done = _runs(text, changes), [], 0
    for run, following in zip(runs, [*runs[1:], None], strict=False):
        start, end, new = _closed(text, run, done, following.start if following else len(text)) if run.deletes else run
        result += [text[done:start], new]
        done = end
    return "".join(result) + text[done:]


def _runs(text: str, changes: list[Change]) -> list[Change]:
    """The changes, with neighbouring deletions as one."""
    runs: list[Change] = []
    for change in changes:
        if not (done := runs[-1].end if runs else 0) <= change.start <= change.end <= len(text):
            raise ValueError(
                f"The span {change.start}:{change.end} overlaps another, or lies outside its text of {len(text)}."
            )
        if runs and runs[-1].deletes and change.deletes and not text[done : change.start].strip():
            change = Change(runs.pop().start, change.end)
        runs.append(change)
    return runs


def _closed(text: str, run: Change, low: int, high: int) -> Change:
    """A deletion with what would be left loose beside it, between `low` and `high`."""
    start, end, _ = run
    closing, pause = _CLOSING.match(text, start, end)[0], _PAUSE_BEFORE.match(text, low, start)
    if _ENDED.match(text, 0, start):
        end = comma.end() if (comma := _PAUSE.match(text, end, high)) else end
        link = _LINK.match(text, end, high)
        end = link.end() if link and (link["turn"] or closing or len(text[start:end].split()) > 2) else end
    elif 0 < len(closing) < end - start and _STOP.search(closing) and (pause or _OPENING.match(text, start, end)):
        return Change((pause or _SPACE_BEFORE.match(text, low, start)).start(), end, closing)
    before, after = _SPACE_BEFORE.match(text, low, start), _SPACE.match(text, end, high)
    if _CLOSES.match(text, after.end(), high):
        return Change((pause or before).start(), end)
    if before.start() == 0 or after.end() == len(text):
        return Change(before.start(), after.end())
    # Of the spaces on the two sides one stays, and a line break sooner than a space.
    return Change(before.start(), after.end(), max(before[0], after[0], key=lambda s: (s.count("\n"), bool(s))))


def _replaced(text: str, low: int, run: Change, said: str) -> Change:
    start, end, _ = run
    said = _capitalised(said) if _ENDED.match(text, 0, start) else _lowered(said)
    if text[low:start].rstrip()[-1:].isalnum() and (lead := _OPENING.match(text, start, end)):
        said = ("and " if any(map(str.isalpha, lead[0])) else lead[0]) + said
    said += _CLOSING.match(text, start, end)[0]
    if (link := _LINK.match(text, end)) and link["turn"]:
        return Change(start, link.end(), said + (" " if _ENDED.match(text, 0, end) else " and "))
    return Change(start, end, said)


def _capitalised(words: str) -> str:
    return words[:1].upper() + words[1:]


def _lowered(words: str) -> str:
    """Without the capital of a sentence's start, unless the first word is "I" or an abbreviation."""
    return words[:1].lower() + words[1:] if words[1:2].islower() or words.startswith("A ") else words
