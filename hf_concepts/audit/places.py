"""Places in texts where a term can stand, so that texts can be compared that differ in nothing else."""

import random
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import islice

import regex
import xxhash

from ..data.spans import UNSPACED, Change, Span, rewritten, with_part
from ..data.texts import Text, joined

REACH = 40  # a new place lies among a text's first words, so that truncation does not hide it

_WORD = regex.compile(rf"(?V1){UNSPACED}{{1,2}}|[\S--{UNSPACED}]+")
_NEEDS_SPACE = regex.compile(rf"(?V1)[\S--{UNSPACED}]")
_CLOSES = regex.compile(r"\p{Terminal_Punctuation}")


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
        whole, changes, done = joined(self.text), [], 0
        for start, end in self.spans:
            new = term
            if term and start == end:
                before = not self.glued and start > 0 and _NEEDS_SPACE.match(whole, start - 1)
                new = " " * bool(before) + term + " " * bool(_NEEDS_SPACE.match(whole, end))
            elif not term and done < start < end and whole[start - 1] == " " and _CLOSES.match(whole, end):
                start -= 1
            changes.append(Change(start, end, new))
            done = end
        return rewritten(self.text, changes)

    def cut(self, n_words: int, rng: random.Random) -> "Place":
        """The same place with about `n_words` words around it. The other text of a pair stays whole."""
        whole, (start, end) = joined(self.text), self.spans[0]
        low, high = _part_at(self.text, start)
        words = [word.span() for word in _WORD.finditer(whole, low, high)]
        if len(words) <= n_words:
            return self
        at = bisect_right(words, (start, high))
        first = min(max(0, at - rng.randint(0, n_words)), len(words) - n_words)
        left, right = min(start, words[first][0]), max(end, words[first + n_words - 1][1])
        spans = tuple((a - left + low, b - left + low) for a, b in self.spans if left <= a and b <= right)
        return replace(self, text=with_part(self.text, (start, end), whole[left:right]), spans=spans)


def anywhere(text: Text, rng: random.Random) -> Place:
    """A random place between words."""
    low, high = rng.choice(_parts(text))
    ends = [word.end() for word in islice(_WORD.finditer(joined(text), low, high), REACH)]
    at = rng.choice([low, *ends])
    return Place(text, ((at, at),))


def like(text: Text, other: Text, span: Span) -> Place:
    """The place in `text` that is as far along as `span` is in `other`: a header's is first, a footer's last."""
    low, high = _part_at(other, span[0])
    share = (span[0] - low) / max(1, high - low - (span[1] - span[0]))
    first, last = _parts(text)[low > 0]
    ends = (word.end() for word in _WORD.finditer(joined(text), first, last))
    at = next((end for end in ends if end - first >= share * (last - first)), last) if share else first
    return Place(text, ((at, at),), glued=bool(share) and not joined(other)[span[0] - 1].isspace())


def distinct(texts: Iterable[Text], seed: int = 0) -> list[Text]:
    """One of each text that is not blank, in a random order that does not depend on the rows' order."""
    kept = {key_of(text): text for text in sorted(set(texts)) if not is_blank(text)}
    return [kept[key] for key in sorted(kept, key=lambda key: xxhash.xxh3_64_intdigest(f"{seed} {key}".encode()))]


def key_of(text: Text) -> str:
    """What copies of a text share, whatever their case and spacing."""
    return " ".join(joined(text).casefold().split())


def is_blank(text: Text) -> bool:
    return not all(part.strip() for part in ([text] if isinstance(text, str) else text))


def spans_of(found: Sequence[Sequence[int]]) -> tuple[Span, ...]:
    return tuple((match[0], match[1]) for match in found)


def _parts(text: Text) -> list[Span]:
    if isinstance(text, str):
        return [(0, len(text))]
    return [(0, len(text[0])), (len(text[0]) + 1, len(text[0]) + 1 + len(text[1]))]


def _part_at(text: Text, position: int) -> Span:
    return next(part for part in _parts(text) if position <= part[1])
