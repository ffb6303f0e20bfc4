"""Texts and decisions as plain data, for the macros of `templates/finding.html`. The app shows them too."""

from collections.abc import Sequence
from difflib import SequenceMatcher
from itertools import accumulate, groupby, pairwise
from typing import Any, NamedTuple

import pandas as pd
import regex
from torch import Tensor

from ..charts.style import clipped, percent
from ..classifier.rewriting import Rewriter
from ..data.task import Task
from ..findings.table import Findings, rows_of
from ..text.chats import Chat
from ..text.pairs import Reply, Span, Text, joined, parts, turn_at
from .sample import LONGEST

_EXAMPLES, _EXCERPT = 2, 240  # of a finding, and the characters of each
_TOKEN = regex.compile(r"\s+|[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]|\w+|.")
_PLAIN = (None, "")

Record = dict[str, Any]


class Mark(NamedTuple):
    """A span that has a concept, or that is "for" or "against" the prediction, "unread" or "changed"."""

    start: int
    end: int
    concept: int | None = None
    side: str = ""


def records(frame: pd.DataFrame) -> list[Record]:
    """Rows of plain values, with None for NaN."""
    return list(frame.astype(object).where(frame.notna(), None).to_dict("records"))


def finding_rows(table: Findings, rewriter: Rewriter, task: Task) -> list[Record]:
    """The rows of a table, each with the `twins` of its first examples."""
    rows = records(pd.DataFrame(table))
    pairs = [list(zip(row["examples"][:_EXAMPLES], row["edited"] or row["examples"], strict=False)) for row in rows]
    rewriter.logits([text for own in pairs for pair in own for text in pair])  # in one round
    for row, own, finding in zip(rows, pairs, rows_of(table), strict=True):
        row["examples"] = [twins(rewriter, task, *pair) for pair in own]
        row["has_edit"] = finding.mendable is not None
        del row["cue"], row["edited"]
    return rows


def twins(rewriter: Rewriter, task: Task, text: Text, edited: Text) -> list[Record]:
    """A text and, if it differs, its edited form: each around what was changed, and with the classifier's answer."""
    texts, found = list(dict.fromkeys([text, edited])), []
    tokens = [_TOKEN.findall(joined(own)[:LONGEST]) for own in (text, edited)]
    steps = SequenceMatcher(None, tokens[0], tokens[1], autojunk=False).get_opcodes()
    changes = [step[1:] for step in steps if step[0] != "equal"]
    for side, (own, logits) in enumerate(zip(texts, rewriter.logits(texts), strict=True)):
        places = [0, *accumulate(map(len, tokens[side]))]
        spans = [(places[change[2 * side]], places[change[2 * side + 1]]) for change in changes]
        marks = [Mark(*_trimmed(joined(own), *span), side="changed") for span in spans]
        shown = excerpt(own, marks, _EXCERPT, marks[0][:2] if marks else None)
        found.append(shown | {"answer": answer(logits, task, rewriter.classifier.classes)})
    return found


def answer(logits: Tensor, task: Task, classes: Sequence[str]) -> str:
    """What a classifier says of one text, as in "spam (97.1%)" and "score 0.42"."""
    if task.is_score:
        return f"score {logits.item():.4g}"
    given, probabilities = task.membership(logits[None])[0], task.probabilities(logits[None])[0].tolist()
    said = [f"{clipped(classes[at], 40)} ({percent(probabilities[at])})" for at in given.nonzero()[:, 0].tolist()]
    return clipped(" + ".join(said), 200) or "no label"


def captions(text: Text) -> list[str]:
    """What each part of a text is called. A single text's has no name."""
    if isinstance(text, Reply) or (isinstance(text, Chat) and text.is_pair):
        return ["prompt", "answer"]
    if isinstance(text, Chat):
        return [clipped(turn.role, 20) for turn in text.turns]
    return [""] if isinstance(text, str) else ["1st", "2nd"]


def excerpt(text: Text, marks: Sequence[Mark], length: int, focus: tuple[int, ...] | None, n_parts: int = 2) -> Record:
    """The `pieces` and `captions` of up to `n_parts` sides or turns, which end with the one in `focus` or the last."""
    end = len(parts(text)) if focus is None else max(turn_at(text, focus[0]) + 1, n_parts)
    kept = slice(max(end - n_parts, 0), end)
    return {"parts": pieces(text, marks, length, focus, kept), "captions": captions(text)[kept]}


def pieces(
    text: Text, marks: Sequence[Mark], length: int, focus: tuple[int, ...] | None = None, kept: slice = slice(None)
) -> list[list[Any]]:
    """Each part of a text as strings and as marked pieces `[words, concept, side]`, cut to `length` in all."""
    whole, places, found = joined(text), parts(text)[kept], []
    room = _room([last - first for first, last in places], length)
    for first, last in places:
        inside = focus if focus and first <= focus[0] <= last else (first, first)
        start, end = _window(whole, first, last, inside, room)
        shown = [mark for mark in marks if mark.start < end and mark.end > start]
        cuts = sorted({start, end, *(min(max(place, start), end) for mark in shown for place in mark[:2])})
        own = [("… " * (start > first), _PLAIN), *((whole[a:b], _looks(shown, (a, b))) for a, b in pairwise(cuts))]
        runs = groupby([*own, (" …" * (end < last), _PLAIN)], key=lambda piece: piece[1])
        said = [("".join(words for words, _ in run), looks) for looks, run in runs]
        found.append([words if looks == _PLAIN else [words, *looks] for words, looks in said if words])
    return found


def _room(sizes: list[int], length: int) -> int:
    """The most characters of one part. Short parts leave what they do not need to the long ones."""
    for n_whole, size in enumerate(sorted(sizes)):
        if size > (share := length // (len(sizes) - n_whole)):
            return share
        length -= size
    return max(sizes)


def _looks(marks: Sequence[Mark], span: Span) -> tuple[int | None, str]:
    """The concept and the side of the marks that cover a span."""
    over = [mark for mark in marks if mark.start <= span[0] and span[1] <= mark.end]
    return next((m.concept for m in over if m.concept is not None), None), next((m.side for m in over if m.side), "")


def _window(text: str, first: int, last: int, focus: tuple[int, ...], length: int) -> tuple[int, int]:
    """At most `length` characters between `first` and `last`, around `focus`, and cut at spaces if there are any."""
    start = max(first, min(focus[0] - max(length - focus[1] + focus[0], 0) // 2, last - length))
    end = min(last, start + length)
    if start > first:
        start = text.find(" ", start, min(start + 20, focus[0])) + 1 or start
    if end < last and (space := text.rfind(" ", max(end - 20, start), end + 1)) > start:
        end = space
    return start, end


def _trimmed(text: str, start: int, end: int) -> Span:
    """A span without the spaces at its ends, unless it has nothing else."""
    said = text[start:end]
    return (end - len(said.lstrip()), start + len(said.rstrip())) if said.strip() else (start, end)
