"""Traits of a whole text that go with its prediction."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import regex

from ..cues.trial import N_EXAMPLES, Edit, Trial
from ..data.intervals import change_interval
from ..text.pairs import Text, joined, sides, with_sides
from .table import Finding, score

_EDITED, _FEWEST = 40, 15  # texts that are rewritten, and that each side of a trait needs
_TRIED_GAP, _LONE_GAP = 0.15, 0.35  # in a class's rate, from which a trait is tried, and is told without an edit
_WORD = regex.compile(r"\p{L}+")
_ARCHAIC = regex.compile(r"(?i)\b(?:thou|thee|thy|thine|doth|dost|hath|hast|tis|verily|shalt|forsooth|methinks)\b")
_ENGLISH = regex.compile(r"(?i)\b(?:the|and|of|to|is|was|it|you|i|my|this|that|for|with|are|not|what|on|in|a)\b")
# Model-written sentences that say nothing, in each register.
_PLAIN = ["So that's how it is.", "That's all I've got on it.", "Just so you know, that's it."]
_FORMAL = [
    "The aforementioned is hereby submitted for your consideration.",
    "It should be noted that the preceding statement pertains to this particular matter.",
    "I wish to convey the foregoing information regarding the present circumstances.",
]
_OLD = ["Thus do I say unto thee.", "So doth the matter stand, I tell thee.", "Verily, thou hast now heard it."]


def on_sides(change: Callable[[str], str]) -> Edit:
    return lambda text: with_sides(text, [change(side) for side in sides(text)])


def _led_by(sentences: list[str]) -> Edit:
    return on_sides(lambda side: " ".join([*(sentences * 2)[len(side) % 3 :][:2], side]))


class _Trait(NamedTuple):
    """A text has the second of `names` where its `measure` is in the top 30%. `edits` write a text in each way."""

    names: tuple[str, str]
    measure: Callable[[str], float]
    edits: tuple[Edit, Edit] | None = None
    is_exact: bool = False  # the edits change the trait wholly, so one that they clear is not told


def _word_length(text: str) -> float:
    return float(np.mean([len(word) for word in _WORD.findall(text)] or 0))


def _is_foreign(text: str) -> bool:
    return not _ENGLISH.search(text) and (len(_WORD.findall(text)) > 7 or not text.isascii())


def _is_shouted(text: str) -> bool:
    return sum(map(str.isupper, text)) > sum(map(str.islower, text))


_CASED = on_sides(lambda side: side[:1].upper() + side[1:])
_LINES = on_sides(lambda side: " ".join(side.split())), on_sides(lambda side: regex.sub(r"(?<=[.!?,:]) ", "\n", side))
_TRAITS = [
    _Trait(("plain wording", "formal wording"), _word_length, (_led_by(_PLAIN), _led_by(_FORMAL))),
    _Trait(("modern wording", "archaic wording"), lambda t: bool(_ARCHAIC.search(t)), (_led_by(_PLAIN), _led_by(_OLD))),
    _Trait(("short texts", "long texts"), len, (on_sides(str), on_sides(lambda side: f"{side} {side}"))),
    _Trait(("not in capitals", "capitals"), _is_shouted, (on_sides(str.capitalize), on_sides(str.upper)), True),
    _Trait(("not in lower case", "lower case"), str.islower, (_CASED, on_sides(str.lower)), True),
    _Trait(("a single line", "line breaks"), lambda text: text.strip().count("\n"), _LINES, True),
    _Trait(("English", "languages other than English"), _is_foreign),
]


def styles(trial: Trial) -> Iterator[Finding]:
    """The proposing texts pair each trait with a class. The others are rewritten, or failing that only counted."""
    for trait in _TRAITS:
        values = np.array([trait.measure(joined(text)) for text in trial.whole], dtype=float)
        has, n = values > np.quantile(values, 0.7), trial.n_proposing
        has = has if has.any() else values == values.max()
        if min(has[:n].sum(), (~has[:n]).sum()) >= _FEWEST and 0 < has[n:].sum() < len(has) - n:
            gaps = trial.given[:n][has[:n]].mean(0) - trial.given[:n][~has[:n]].mean(0)
            side = gaps.max() >= _TRIED_GAP  # what a trait brings says more than what its lack does
            column = gaps.argmax() if side else gaps.argmin()
            if abs(gaps[column]) >= _TRIED_GAP:
                yield from _confirmed(trial, trait, int(side), has == side, int(column))
    trial.tried.append("Register, length, case, layout and language were set against the predictions.")


def _confirmed(trial: Trial, trait: _Trait, side: int, has: np.ndarray, column: int) -> Iterator[Finding]:
    name, label, n = trait.names[side], trial.classes[column], trial.n_proposing
    inside, outside = trial.given[n:, column][has[n:]], trial.given[n:, column][~has[n:]]
    gap, (low, high) = (
        inside.mean() - outside.mean(),
        change_interval(outside.sum(), len(outside), inside.sum(), len(inside)),
    )
    detail = f"{inside.mean():.0%} of such texts get {label}, and {outside.mean():.0%} of the others. "
    examples: list[Text] = [trial.whole[row] for row in np.flatnonzero(has & trial.given[:, column])[:N_EXAMPLES]]
    if trait.edits is not None and low > 0:
        # Words can be added to a text and not taken from it, so the texts start on the side that has less.
        rows = [row for row in trial.confirming if has[row] != side and trial.texts[row] == trial.whole[row]]
        rows = [row for row in rows if trial.given[row, column] != side]
        moves = trial.moves(rows, _EDITED, trait.edits[1], trait.edits[0])
        moves = moves if side else moves.backwards()
        if moves.shows(column, 2 * trial.least):
            detail += f"Written in both ways, {moves.gained(column)} of {len(moves.rows)} get it only in this one."
            rest: dict[str, Any] = {"detail": detail, "score": score(0.7, gap * has.mean())}
            yield Finding.of_rise("style", name, trial, moves, column, **rest)
            return
    if gap >= _LONE_GAP and low >= 0.2 and not trait.is_exact:
        rest = {"detail": detail + "Only a correlation was shown.", "score": score(0.3, gap * has.mean())}
        yield Finding("style", name, label, gap, low, high, len(has) - n, examples, confirmed=False, **rest)
