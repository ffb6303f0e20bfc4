"""Keywords as a cloud: lines of words, with the heaviest in the middle."""

from collections import deque
from collections.abc import Iterable
from typing import TypeVar

from ..modeling.records import Concept
from ..naming.keywords import N_KEYWORDS
from .rendering import fitted, printable

Item = TypeVar("Item")


def weighted_words(concept: Concept) -> list[tuple[str, float]]:
    """A concept's keywords, heaviest first, each with a weight from 0 to 1."""
    weights = concept.keyword_weights or [1.0] * len(concept.keywords)
    pairs = zip(concept.keywords[:N_KEYWORDS], weights, strict=False)
    return [(printable(fitted(word, 24)), min(max(weight, 0), 1)) for word, weight in pairs]


def middle_out(items: Iterable[Item]) -> list[Item]:
    """The first item in the middle, and the others to its sides in turn."""
    row: deque[Item] = deque()
    for place, item in enumerate(items):
        row.append(item) if place % 2 else row.appendleft(item)
    return list(row)
