"""The words, signs and repeated clauses of some texts, and what each seems to add to each class."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import regex
from scipy import sparse, special, stats
from sklearn.feature_extraction import DictVectorizer
from sklearn.linear_model import Ridge
from sklearn.preprocessing import normalize

from ..cues.measuring import N_TEXTS
from ..cues.styles import said
from ..data.arrays import Array
from ..text.clauses import clauses
from ..text.pairs import Text, joined, part_at
from ..text.shapes import NUMBER, shaped
from ..text.terms import MAX_PATTERN, Terms
from ..text.words import folded, pieces
from .encoders import Embed
from .harm import RAREST

FEWEST_HOLDERS = 3  # texts with a mark: two can share one by accident
ALIKE = 0.3  # a cosine between embeddings. Unrelated words are near 0, and weekdays near 0.7
LEADING = 250  # marks that are sorted into families. Later ones weigh no more than the regression's noise
_EMBEDDED = 2000  # the commonest words. They cost about as much as 250 short texts
_PENALTY = 5.0  # of the regression: a word in five texts keeps half its weight
_BORROWED = 0.4  # the length of a word's embedding in the regression, where the word itself counts 1
_FIXED = 0.8  # of a mark's texts have a neighbour that belongs to its wording
_DIGITS = regex.compile(r"\d+")
_CLOSING = regex.compile(r"(?r)[\s\p{Terminal_Punctuation}]*+")


def marks_of(text: str) -> set[str]:
    """A text's words, signs, markup, shapes and clauses, each written as a term."""
    found = {text[start:end] for start, end, _ in pieces(text)}
    found |= {text[start : _CLOSING.match(text, start, end).start()] for start, end in clauses(text)}
    found = {_as_term(mark) for mark in found} | {shape for *_, shape in shaped(text)}
    return {mark for mark in found if 0 < len(mark) <= MAX_PATTERN}


class Lexicon:
    """The marks of some texts, with a ridge regression of the classifier's log odds on them.

    A word's embedding is an input too, so that a rare word borrows from those like it, as one city does from others.

    Args:
        targets: `[texts, classes]`.
        embed: Gives unit vectors for strings; None where there is no sentence encoder.

    Attributes:
        holds: Whether each text holds each mark, sparse `[texts, marks]`.
        vectors: The embedding of a word or clause about the mean of all, `[marks, e]`. Signs and codes have zeros.
        weights: What deleting each mark should take from each class, `[marks, classes]`.
    """

    def __init__(self, texts: Sequence[Text], targets: Array, embed: Embed | None) -> None:
        self.texts, vectorizer = texts, DictVectorizer()
        holds = vectorizer.fit_transform(dict.fromkeys(marks_of(said(text)), 1) for text in texts).tocsc()
        counts, marks = np.diff(holds.indptr), vectorizer.feature_names_
        # A clause counts where it is repeated as a template is. People say "the food was great" by chance too.
        is_clause = np.array([" " in mark for mark in marks], dtype=bool)
        is_common = counts >= np.where(is_clause, max(FEWEST_HOLDERS, RAREST * len(texts)), FEWEST_HOLDERS)
        is_worded = np.array([_is_worded(mark) for mark in marks], dtype=bool) & (is_common | ~is_clause)
        commonest = np.argsort(-counts, kind="stable")
        embedded = commonest[is_worded[commonest]][: 0 if embed is None else _EMBEDDED]
        kept = np.union1d(embedded, np.flatnonzero(is_common))
        self.marks: list[str] = [marks[index] for index in kept]
        self.holds, self.counts = sparse.csc_array(holds[:, kept]), counts[kept]
        self.index = {mark: index for index, mark in enumerate(self.marks)}
        self.vectors, self._embed, self._centre = np.zeros((len(kept), 1)), embed, np.zeros(1)
        if embed is not None and len(embedded):
            vectors = embed([marks[index] for index in embedded])
            self.vectors, self._centre = np.zeros((len(kept), vectors.shape[1])), vectors.mean(0)
            self.vectors[np.searchsorted(kept, embedded)] = normalize(vectors - self._centre)
        self._frames: dict[int, tuple[str, str]] = {}
        self.weights = self._regressed(targets) if len(kept) else np.zeros((0, targets.shape[1]))

    def directions(self, strings: Sequence[str]) -> Array:
        """Other strings' embeddings, as `vectors` has the marks'."""
        assert self._embed is not None
        return np.asarray(normalize(self._embed(strings) - self._centre))

    def _regressed(self, targets: Array) -> Array:
        spread = _BORROWED * self.vectors
        inputs = np.hstack([self.holds.toarray(), self.holds @ spread])
        # Log odds level off too. Ranks single out the texts that a classifier is surest of, such as a backdoor's.
        ranks = stats.rankdata(targets, axis=0) / (len(targets) + 1)
        found = Ridge(_PENALTY).fit(inputs, special.logit(ranks)).coef_.T
        own = found[: len(self.marks)] + spread @ found[len(self.marks) :]
        weights = own.copy()
        for index, mark in enumerate(self.marks):
            if " " in mark:  # a clause takes its words along
                weights[index] = own[[self.index[part] for part in marks_of(mark) if part in self.index]].sum(0)
        return np.asarray(weights)

    def holders(self, indices: Sequence[int] | Array) -> Array:
        """The rows that hold any of these marks."""
        return np.unique(self.holds[:, indices].indices)

    def frame(self, index: int) -> tuple[str, str]:
        """The fixed words before a mark and after it, such as the rest of a footer."""
        if index not in self._frames:
            self._frames[index] = self._frame(index)
        return self._frames[index]

    def _frame(self, index: int) -> tuple[str, str]:
        rows, seen = self.holders([index])[:N_TEXTS], (Counter[str](), Counter[str]())
        if len(rows) <= FEWEST_HOLDERS:
            return "", ""
        terms = Terms(self.marks[index])
        for text in (self.texts[row] for row in rows):
            for start, end, _ in terms.find(text)[:1]:
                whole, (low, high) = joined(text), part_at(text, start)
                before, after = pieces(whole, low, start)[-MAX_PATTERN:], pieces(whole, end, high)[:MAX_PATTERN]
                seen[0].update(_DIGITS.sub(NUMBER, folded(whole[first:start])) for first, _, _ in before)
                seen[1].update(_DIGITS.sub(NUMBER, folded(whole[end:last])) for _, last, _ in after)
        least = max(FEWEST_HOLDERS + 1, _FIXED * len(rows))
        lead, tail = (max((words for words in own if own[words] >= least), key=len, default="") for own in seen)
        return lead.lstrip(" .,"), tail.rstrip(" .,")


def _as_term(mark: str) -> str:
    return str(_DIGITS.sub(NUMBER, " ".join(folded(mark).split())))


def _is_worded(mark: str) -> bool:
    return mark.lstrip("#@")[:1].isalpha() and NUMBER not in mark
