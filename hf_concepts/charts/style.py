"""What every page and figure shares: colours, and text that is safe to show and fits its place."""

import html
import json
import re
from collections import Counter
from collections.abc import Iterable, Sequence

import regex

from ..modeling.records import Concept
from ..text.display import signed

# Okabe and Ito's, which colour-blind readers can tell apart.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442")
NEUTRAL = "#8a919c"  # the random control, and whatever is left when the colours run out

# What XML forbids, and the marks that would turn the text after them around.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff\u202d\u202e]")


def colours_for(names: Iterable[str]) -> dict[str, str]:
    """A colour for each name, in order. No colour is used twice, so the names past the last are grey."""
    return {name: COLOURS[place] if place < len(COLOURS) else NEUTRAL for place, name in enumerate(names)}


def class_colours(concepts: Sequence[Concept], classes: Sequence[str] = ()) -> dict[str, str]:
    """A colour for each class, the same before and after a checkpoint has sorted their names.

    Where there are too few colours, the classes with the most concepts get them.
    """
    counts = Counter(concept.label for concept in concepts if concept.label is not None)
    names = sorted({*classes, *counts, *(name for concept in concepts for name in concept.class_scores)})
    return colours_for(names if len(names) <= len(COLOURS) else sorted(names, key=lambda name: -counts[name]))


def printable(text: str) -> str:
    return _UNPRINTABLE.sub("\ufffd", text)


def clipped(text: object, length: int) -> str:
    """Text on one line, cut to `length` characters."""
    line = " ".join(str(text).split())
    return line if len(line) <= length else line[: length - 1].rstrip() + "…"


def columns(text: str) -> int:
    """Roughly how many Latin letters wide a text is."""
    return len(text) + len(regex.findall(r"[\p{ea=W}\p{ea=F}]", text))


def fitted(text: str, width: int) -> str:
    """Text cut to about `width` Latin letters, for a figure, where nothing wraps."""
    return next(cut for length in range(width, 0, -1) if columns(cut := clipped(text, length)) <= width)


def percent(share: float | None) -> str:
    """A share as text that never rounds to all or nothing."""
    if share is None:
        return "n/a"
    if 0 < share < 0.0005:
        return "<0.1%"
    return ">99.9%" if 0.9995 <= share < 1 else f"{share:.0%}" if share in (0, 1) else f"{share:.1%}"


def counted(count: int, noun: str = "") -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}" if noun else f"{count:,}"


def points(change: float, is_score: bool = False) -> str:
    """`signed`, with a true minus."""
    return signed(change, is_score).replace("-", "−")


def as_json(value: object) -> str:
    """JSON that may stand as the text of an HTML element."""
    return printable(html.escape(json.dumps(value, ensure_ascii=False, separators=(",", ":")), quote=False))
