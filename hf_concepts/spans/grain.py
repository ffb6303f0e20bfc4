"""Whether a span is a word or a clause, by how the classifier's use is spread over a few texts."""

from collections.abc import Sequence
from statistics import mean, median, median_low

from torch import Tensor

from .spelling import Side

_PEAK, _PEAK_IN_SIDE = 4.0, 2.5  # the strongest word's use, beside the middling one of its clause
_UNUSED, _MANY = 1 / 3, 5.5  # words under this share of the strongest one's use are idle, and so many are too many
_ONE_CLAUSE = 0.8


def grain_of(texts: Sequence[tuple[list[Side], Tensor]]) -> str:
    """Words, where one word stands far above its clause, and that clause holds much else or is a whole side.

    A short clause is kept, since its idle words say what the strong one is said of. So is one that is the whole
    text: its span is its core in any case. Each of `texts` comes with its tokens' use.
    """
    peaks, idle, whole, lone = [], [], [], []
    for sides, use in texts:
        clauses = [
            ([float(use[word.start : word.stop].max()) for word in side.words if word.start in clause], side)
            for side in sides
            for clause in side.clauses
        ]
        words, side = max(clauses, key=lambda clause: max(clause[0], default=0))
        if words:
            peaks.append(max(words) / max(median_low(words), 1e-30))
            idle.append(sum(word < _UNUSED * max(words) for word in words))
            whole.append(len(side.clauses) == 1 < len(clauses))
            lone.append(len(clauses) == 1)
    if not peaks or mean(lone) > _ONE_CLAUSE:
        return "clause"
    if mean(whole) > 0.5:
        return "word" if median(peaks) >= _PEAK_IN_SIDE else "clause"
    return "word" if median(peaks) >= _PEAK and mean(idle) >= _MANY else "clause"
