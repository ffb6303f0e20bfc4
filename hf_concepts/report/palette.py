"""The colours of every figure and page: Okabe and Ito's, which colour-blind readers can tell apart."""

from collections.abc import Iterable

COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442")
NEUTRAL = "#8a919c"  # the random control, and whatever is left when the colours run out


def colours_for(names: Iterable[str]) -> dict[str, str]:
    """A colour for each name, in order. No colour is used twice, so the names past the last are grey."""
    return {name: COLOURS[place] if place < len(COLOURS) else NEUTRAL for place, name in enumerate(names)}
