"""The families of like words that go with each class, and how much each has to do with it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.cluster import AgglomerativeClustering

from ...data.arrays import Array
from ...naming.keywords import terms
from ..markers import MIN_TEXTS, Patterns
from ..trial import Trial
from .meaning import Meanings, unit

_VOCABULARY = 2000  # words that are embedded
_LEADING = 100  # patterns of each class that are sorted into families
_ALIKE = 0.3  # the mean cosine within a family
_FIXED = 0.5  # a word in so many of a family's texts is part of its wording, and no context


@dataclass(frozen=True)
class Family:
    """Like patterns that go with the class `column`, the weightiest first, and the rows that hold one.

    Attributes:
        weight: What one of them adds to the class in the regression.
        named, at_home, feeling: Its cosine with the class's description, with the other words of its own texts, and
            with the nearest word of feeling.
    """

    column: int
    patterns: list[str]
    rows: list[int]
    weight: float
    named: float
    at_home: float
    feeling: float


def families(trial: Trial, held: Patterns, classes: Sequence[str], encoder: Any) -> tuple[list[Family], Meanings]:
    """The families of the proposing texts, the surest first."""
    n, counts = trial.n_proposing, dict(zip(held.names, np.diff(held.holds.indptr).tolist(), strict=True))
    words = [name for name in held.names if name.isalpha() and terms(name) and counts[name] < len(trial.texts)]
    words = [word for word in words if f"{word}'t" not in counts and f"{word}’t" not in counts]
    words = sorted(words, key=lambda word: -counts[word])[:_VOCABULARY]
    names = [*words, *(name for name in held.common(n) if not any(map(str.isalpha, name)) or _is_code(name))]
    meanings = Meanings(encoder, words, classes)
    if not names or n < MIN_TEXTS:
        return [], meanings
    vectors = np.pad(meanings.words, ((0, len(names) - len(words)), (0, 0)))
    holds, weights = held.of(names), held.weights(names, trial.outcomes[:n], vectors)
    sizes, usual = holds[:n].sum(0), holds.mean(0)
    leans = holds[:n].T @ (trial.outcomes[:n] - trial.outcomes[:n].mean(0))
    found = []
    for column in range(len(classes)):
        own = np.where((leans[:, column] >= 0) & (weights[:, column] >= 0.8 * weights.max(1)), weights[:, column], 0)
        for members in _alike(own, sizes, vectors):
            mass = own[members] * sizes[members]
            centre, rows = unit(mass @ vectors[members]), np.unique(holds[:, members].indices)
            beside = holds[rows].mean(0)
            beside = np.where(beside > _FIXED, 0, np.sqrt(beside) - np.sqrt(usual)).clip(0) ** 2
            beside[members] = 0
            family = Family(
                column,
                [names[index] for index in members],
                rows.tolist(),
                weight=float(mass.sum() / sizes[members].sum()),
                named=float(meanings.classes[column] @ centre),
                at_home=float(unit(beside @ vectors) @ centre),
                feeling=float(mass @ (vectors[members] @ meanings.feelings.T).max(1) / mass.sum()),
            )
            found.append(family)
    found = [family for family in found if len(family.rows) >= MIN_TEXTS]
    return sorted(found, key=lambda family: -family.weight * len(family.rows) ** 0.5), meanings


def _alike(weights: Array, sizes: Array, vectors: Array) -> Iterator[Array]:
    """The leading patterns in groups. A group of three or more takes in the rarer words that are like it."""
    merit = weights * np.sqrt(sizes)
    leading = np.argsort(-merit, kind="stable")[: min(_LEADING, int((merit > 0).sum()))]
    groups = np.zeros(len(leading))
    if len(leading) > 1:
        clustering = AgglomerativeClustering(
            None, metric="precomputed", linkage="average", distance_threshold=1 - _ALIKE
        )
        groups = clustering.fit_predict(1 - vectors[leading] @ vectors[leading].T)
    for group in np.unique(groups):
        members = leading[groups == group]
        least = 0.4 * weights[members[0]]
        if len(members := members[weights[members] >= least]) >= 3:
            near = vectors @ vectors[members].mean(0) >= _ALIKE
            members = np.union1d(members, np.flatnonzero(near & (weights >= least)))
        yield members[np.argsort(-(weights * sizes)[members], kind="stable")]


def _is_code(name: str) -> bool:
    """Of patterns with letters: whether it is markup, a tag or a code, and no word with its punctuation."""
    bare = name.strip(".,!?;:\"'“”()").replace("'", "").replace("’", "").replace(" ", "")
    return not bare.isalpha()
