"""Places in texts where a term can stand, so that texts can be compared that differ in nothing else."""

import random
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, replace

from .chats import Chat
from .edits import Change, insertion, rewritten
from .pairs import Span, Text, joined, open_parts, part_at, parts, with_part
from .words import pieces

REACH = 40  # a new place lies among a text's first words, so that truncation does not hide it


@dataclass(frozen=True)
class Place:
    """Spans of a text that take a term. An empty span lies between words.

    Attributes:
        glued: Whether a term goes straight onto the word before it, as "!!" does.
    """

    text: Text
    spans: tuple[Span, ...]
    glued: bool = False

    def filled(self, term: str = "") -> Text:
        """The text with `term` in the place, or with nothing there."""
        changes = (
            insertion(self.text, start, term, self.glued) if term and start == end else Change(start, end, term)
            for start, end in self.spans
        )
        return rewritten(self.text, changes)

    def cut(self, n_words: int, rng: random.Random) -> "Place":
        """The same place with about `n_words` words around it. The other sides stay whole."""
        whole, (start, end) = joined(self.text), self.spans[0]
        low, high = part_at(self.text, start)
        words = _chunks(whole, low, high)
        if len(words) <= n_words:
            return self
        at = bisect_right(words, (start, high))
        first = min(max(0, at - rng.randint(0, n_words)), len(words) - n_words)
        left, right = min(start, words[first][0]), max(end, words[first + n_words - 1][1])
        spans = tuple((a - left + low, b - left + low) for a, b in self.spans if left <= a and b <= right)
        return replace(self, text=with_part(self.text, start, whole[left:right]), spans=spans)


def anywhere(text: Text, rng: random.Random) -> Place:
    """A random place between words."""
    low, high = rng.choice(open_parts(text))
    ends = [end for _, end in _chunks(joined(text), low, high)[:REACH]]
    at = rng.choice([low, *ends])
    return Place(text, ((at, at),))


def like(text: Text, other: Text, span: Span) -> Place:
    """The place in `text` that is as far along as `span` is in `other`: a header's is first, a footer's last."""
    low, high = part_at(other, span[0])
    share = (span[0] - low) / max(1, high - low - (span[1] - span[0]))
    first, last = _counterpart(text, other, (low, high))
    ends = (end for _, end in _chunks(joined(text), first, last))
    at = next((end for end in ends if end - first >= share * (last - first)), last) if share else first
    return Place(text, ((at, at),), glued=bool(share) and not joined(other)[span[0] - 1].isspace())


def spans_of(found: Sequence[Sequence[int]]) -> tuple[Span, ...]:
    return tuple((match[0], match[1]) for match in found)


def _counterpart(text: Text, other: Text, part: Span) -> Span:
    """The open part of `text` that answers to a part of `other`: the last turn of the same role, or the same side."""
    if isinstance(text, Chat) and isinstance(other, Chat):
        role = other.turns[parts(other).index(part)].role
        same = [own for own, turn in zip(parts(text), text.turns, strict=True) if turn.role == role]
        if same and same[-1] in open_parts(text):
            return same[-1]
    return open_parts(text)[-1 if part[0] > 0 else 0]


def _chunks(text: str, low: int, high: int) -> list[Span]:
    """The words, each with the signs that touch it."""
    found: list[Span] = []
    has_word = False
    for start, end, kind in pieces(text, low, high):
        touches = bool(found) and found[-1][1] == start and not (has_word and kind != "sign")
        found.append((found.pop()[0] if touches else start, end))
        has_word = kind != "sign" or (touches and has_word)
    return found
