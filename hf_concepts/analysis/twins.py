"""Each text twice: with a marker, and without it."""

import random
from collections.abc import Sequence
from typing import Any

import regex

from ..data.texts import Text

MIN_MARKED = 8
MAX_PATTERN = 60  # characters

_SPACED = r"[[\p{L}\p{M}]--[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]]"
_WORD_END = regex.compile(r"\s|\Z")


def matcher(pattern: str) -> Any:
    """A hint's pattern as an expression that finds it, in any case and with a space beside it, but not in a word."""
    if not isinstance(pattern, str) or not 0 < len(pattern.strip()) <= MAX_PATTERN:
        raise ValueError(f"The pattern is {pattern!r:.80}. Give 1 to {MAX_PATTERN} characters, as `shortcuts` does.")
    body = r"[\s-]+".join(r"\d++".join(map(regex.escape, word.split("<number>"))) for word in pattern.split())
    edge = rf"(?!(?<={_SPACED}){_SPACED}|(?<=\d)\d)"
    return regex.compile(rf"(?V1i)\A{edge}{body}{edge} ?| ?{edge}{body}{edge}")


def twins(texts: Sequence[Text], pattern: str, limit: int) -> tuple[list[Text], list[Text]]:
    """Up to `limit` distinct texts with the pattern, and the same without it.

    A text that has the pattern loses it. Any other gets it at the place where one of the former has it.
    """
    find, rng = matcher(pattern), random.Random(0)
    rows = [[text] if isinstance(text, str) else list(text) for text in dict.fromkeys(texts)]
    rng.shuffle(rows)
    found = [next(((side, m) for side, part in enumerate(row) if (m := find.search(part))), None) for row in rows]
    if len(seen := [place for place in found if place]) < MIN_MARKED:
        raise ValueError(
            f"Only {len(seen)} of the texts hold {pattern!r}, and it takes {MIN_MARKED} to see where it goes. "
            "Check the pattern, or pass more texts that have it."
        )
    marked, unmarked = [], []
    for row, place in zip(rows[:limit], found, strict=False):
        having, lacking = [*row], [find.sub("", part) for part in row]
        if place is None:
            side, match = rng.choice(seen)
            having[side] = _inserted(row[side], match)
        if all(part.strip() for part in lacking):
            marked.append(_text(having))
            unmarked.append(_text(lacking))
    return marked, unmarked


def _inserted(text: str, match: Any) -> str:
    """`text` with the match at the end of a word, as far along as in the match's own text."""
    share = match.start() / max(1, len(match.string) - len(match[0]))
    end = _WORD_END.search(text, round(share * len(text)))
    place = end.start() if end and share else 0
    return f"{text[:place]}{match[0]}{text[place:]}"


def _text(parts: list[str]) -> Text:
    return parts[0] if len(parts) == 1 else (parts[0], parts[1])
