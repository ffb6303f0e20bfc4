"""The families of like words that go with each class, and how much each has to do with it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.cluster import AgglomerativeClustering
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.metrics import roc_auc_score

from ..cues.markers import MIN_TEXTS, Patterns
from ..cues.trial import Trial
from ..data.arrays import Array
from ..naming.keywords import terms
from .meaning import Meanings, unit

_VOCABULARY = 2000  # words that are embedded
_LEADING = 100  # patterns of each class that are sorted into families
_OTHERS = 20  # texts of a class that a family's are set against; with fewer, all texts are
_ALIKE = 0.3  # the mean cosine within a family


@dataclass(frozen=True)
class Family:
    """Like patterns that go with the class `column`, the weightiest first, and the rows that hold one.

    Attributes:
        weight: What one of them adds to the class in the regression.
        named, feeling: Its cosine with the class's description, and with the nearest word of feeling.
    """

    column: int
    patterns: list[str]
    rows: list[int]
    weight: float
    named: float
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
    sizes = holds[:n].sum(0)
    leans = holds[:n].T @ (trial.outcomes[:n] - trial.outcomes[:n].mean(0))
    found = []
    for column in range(len(classes)):
        own = np.where((leans[:, column] >= 0) & (weights[:, column] >= 0.8 * weights.max(1)), weights[:, column], 0)
        for members in _alike(own, sizes, vectors):
            mass = own[members] * sizes[members]
            centre, rows = unit(mass @ vectors[members]), np.unique(holds[:, members].indices)
            family = Family(
                column,
                [names[index] for index in members],
                rows.tolist(),
                weight=float(mass.sum() / sizes[members].sum()),
                named=float(meanings.classes[column] @ centre),
                feeling=float(mass @ (vectors[members] @ meanings.feelings.T).max(1) / mass.sum()),
            )
            found.append(family)
    found = [family for family in found if len(family.rows) >= MIN_TEXTS]
    return sorted(found, key=lambda family: -family.weight * len(family.rows) ** 0.5), meanings


def belonging(trial: Trial, held: Patterns, column: int, rows: list[int], words: set[str]) -> float:
    """How well the other words of a class's texts tell its `rows`, which hold `words`, from the rest: an ROC area.

    Evidence is part of what its texts are about, so they resemble one another without it. What is only tacked on
    comes with any text of the class, and gets about one half. Few texts cannot show that, so this is the
    area's upper bound, at 90%.
    """
    given = trial.given[:, column]
    own, others = [row for row in rows if given[row]], np.setdiff1d(np.flatnonzero(given), rows)
    others = others if len(others) >= _OTHERS else np.setdiff1d(np.arange(len(given)), rows)
    apart = [index for index, name in enumerate(held.names) if words.isdisjoint(name.split()) and name[-1].isalnum()]
    if len(own) < 2 or not len(others) or not apart:
        return 1.0 if len(own) < 2 else 0.5
    rest = TfidfTransformer().fit_transform(held.holds[:, apart][[*own, *others]])
    is_own = np.arange(rest.shape[0]) < len(own)
    near = rest @ np.asarray(rest[is_own].sum(0)).ravel() - is_own * (rest.getnnz(1) > 0)  # each without itself
    error = ((len(is_own) + 1) / (12 * len(own) * len(others))) ** 0.5
    return float(roc_auc_score(is_own, (near / (len(own) - is_own)).round(9)) + 1.3 * error)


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
