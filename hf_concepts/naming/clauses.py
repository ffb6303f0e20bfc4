"""Names made from a concept's clauses, and how well a name picks those out."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from sklearn.metrics import average_precision_score

from ..modeling.membership import Array
from ..modeling.reading import Reading
from ..modeling.records import Concept
from .keywords import Vocabulary, terms

_FEWEST = 5  # clauses of a concept, to score its name
_CANDIDATES = 30
_ONE_SIDED = 0.85  # a word with this share of its clauses on the concept's side says which way it points
_WORDS = 4
_WORTH = 0.2  # a word must be in this share of as many clauses as the first


def clause_keywords(reading: Reading, sides: Array) -> tuple[list[dict[str, float]], list[str]]:
    """Each concept's keywords, and a name such as "service: slow, poor". `sides` is as in `name_scores`.

    Words are taken for how well they pick out the concept's clauses from the others on its side. Those that
    occur on the other side too name the subject, and come before the colon.
    """
    first = list({text.casefold(): index for index, text in enumerate(reading.texts)}.values())
    vocabulary, concepts = Vocabulary([reading.texts[index] for index in first]), reading.concepts.numpy()[first]
    holders: dict[str, list[int]] = {}
    for index, document in enumerate(vocabulary.documents):
        for term in document:
            holders.setdefault(term, []).append(index)
    keywords, names = [], []
    for concept, side in enumerate(sides[first].T):
        own = concepts == concept
        keywords.append(vocabulary.keywords(np.flatnonzero(own).tolist()))
        counts = Counter(term for index in np.flatnonzero(own) for term in vocabulary.documents[index])
        common = sorted((term for term in counts if counts[term] > 1), key=lambda term: (-counts[term], term))
        found = {term: np.array(holders[term]) for term in common[: 5 * _CANDIDATES] if " " not in term}
        words = _telling(found, own, side | own)
        pointed = [word for word in words if side[found[word]].mean() >= max(_ONE_SIDED, (1 + side.mean()) / 2)]
        parts = [[word for word in words if word not in pointed][:3], pointed[:3]]
        names.append(": ".join(", ".join(map(vocabulary.shown, part)) for part in parts if part))
    return keywords, names


def _telling(holders: dict[str, Array], own: Array, side: Array) -> list[str]:
    """The words that are common in `own` and rare in the rest of the side, the best first and one form of each."""
    hits = {word: int(own[rows].sum()) for word, rows in holders.items()}
    merit = {word: hits[word] ** 2 / side[rows].sum() for word, rows in holders.items()}
    chosen: list[str] = []
    for word in sorted(merit, key=lambda word: -merit[word])[:_CANDIDATES]:
        specific = hits[word] / side[holders[word]].sum() > 2 * own.sum() / side.sum() or own.sum() > side.sum() / 3
        if specific and word[:4] not in {other[:4] for other in chosen}:
            chosen.append(word)
    return chosen[:_WORDS]


def name_scores(concepts: Sequence[Concept], reading: Reading, sides: Array) -> list[float | None]:
    """The average precision with which a name's words find the concept's clauses among those on its side.

    `sides` `[clauses, concepts]` says whether a clause read alone gets the concept's class. Earlier words of a
    name count for more. None for a concept with too few clauses.
    """
    documents = [{_singular(term) for term in terms(text)} for text in reading.texts]
    scores: list[float | None] = []
    for concept, side in zip(concepts, sides.T, strict=True):
        own = reading.concepts.numpy() == concept.index
        rows = np.flatnonzero(side | own)
        words = [_singular(term) for part in concept.name.replace(":", ",").split(",") for term in sorted(terms(part))]
        found = [sum(1 / place for place, word in enumerate(words, 2) if word in documents[row]) for row in rows]
        scores.append(float(average_precision_score(own[rows], found)) if own.sum() >= _FEWEST else None)
    return scores


def _singular(term: str) -> str:
    return term.removesuffix("s") if len(term) > 4 else term
