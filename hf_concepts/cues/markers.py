"""Words and patterns that may move a class: a regression proposes them, and a trial puts them in and takes them out."""

import random
import textwrap
from collections import Counter
from collections.abc import Sequence
from itertools import cycle

import numpy as np
import regex
from scipy import sparse
from sklearn.feature_extraction import DictVectorizer
from sklearn.linear_model import Ridge

from ..data.arrays import Array
from ..naming.keywords import terms
from ..text.edits import deleted
from ..text.pairs import Span, Text, joined, part_at, sides, with_sides
from ..text.places import anywhere, like
from ..text.terms import MAX_PATTERN, Terms
from ..text.words import pieces
from .trial import Moves, Trial

MIN_TEXTS = 3  # that hold a pattern
_READ = 5000  # characters of a text
_PENALTY = 5.0  # a word in so many texts keeps half its weight
_SHARED = 0.4  # how far a word's weight spreads to words like it
_FIXED, _LONGEST = 0.8, 40  # a phrase takes in the word that so many of its texts have beside it, up to so many
_PARTS = regex.compile(r"[\p{L}\p{M}]+|\d+")  # of a code
_DIGITS = regex.compile(r"\d+")


def patterns(text: str) -> set[str]:
    """What could serve as a marker: words, phrases, numbers, punctuation, and codes with or without their digits."""
    text = text[:_READ].lower()
    found = {text[start:end] for start, end, _ in pieces(text)}
    found |= {part for word in found for part in _PARTS.findall(word)} | set(filter(str.isascii, text.split()))
    return found | {_DIGITS.sub("<number>", piece) for piece in found} | terms(text)


class Patterns:
    """Which `patterns` each of some texts holds. `holds` is sparse, `[texts, names]`."""

    def __init__(self, texts: Sequence[Text]) -> None:
        vectorizer = DictVectorizer(dtype=np.int32)
        self.holds = vectorizer.fit_transform(dict.fromkeys(patterns(joined(text)), 1) for text in texts).tocsc()
        self.names: list[str] = vectorizer.feature_names_
        self._column: dict[str, int] = vectorizer.vocabulary_

    def of(self, names: Sequence[str]) -> sparse.csc_array:
        return sparse.csc_array(self.holds[:, [self._column[name] for name in names]], dtype=float)

    def holders(self, *names: str) -> list[int]:
        return np.unique(self.of([name for name in names if name in self._column]).indices).tolist()

    def common(self, n_texts: int) -> list[str]:
        """Those that some of the first texts hold. Of two that always come together, the whole code stays."""
        holds = self.holds[:n_texts]
        counts = np.diff(holds.indptr)
        columns = np.flatnonzero((counts >= MIN_TEXTS) & (counts < n_texts)).tolist()
        columns.sort(key=lambda column: len(self.names[column].replace("<number>", "")))
        rows = {c: holds.indices[holds.indptr[c] : holds.indptr[c + 1]].tobytes() for c in columns}
        return list({rows[c]: self.names[c] for c in columns if len(self.names[c]) <= MAX_PATTERN}.values())

    def weights(self, names: Sequence[str], targets: Array, vectors: Array | None = None) -> Array:
        """What each pattern adds to the first texts' `targets`, `[names, classes]`, by ridge regression.

        With the patterns' `vectors`, a rare word borrows from those like it, as one country does from the others.
        """
        inputs = self.of(names)[: len(targets)]
        spread = np.zeros((len(names), 0)) if vectors is None else _SHARED * vectors
        found = Ridge(_PENALTY).fit(sparse.hstack([inputs, sparse.csc_array(inputs @ spread)]), targets).coef_.T
        found = found.reshape(-1, targets.shape[1])
        return np.asarray(found[: len(names)] + spread @ found[len(names) :])


def whole_phrase(pattern: str, holders: Sequence[Text]) -> list[str]:
    """The fixed wording that a pattern stands in, such as a whole footer, cut into terms."""
    term, around = Terms(pattern), []
    for text in holders[:30]:
        for start, end, _ in term.find(text)[:1]:
            whole, (low, high) = joined(text), part_at(text, start)
            before, after = pieces(whole, low, start)[::-1][:_LONGEST], pieces(whole, end, high)[:_LONGEST]
            around.append(([whole[a:start] for a, _, _ in before], [whole[end:b] for _, b, _ in after]))
    grown = []
    for side in (0, 1):
        seen = Counter(_DIGITS.sub("<number>", words.lower()) for own in around for words in own[side])
        fixed = (words for words, count in seen.items() if count >= max(MIN_TEXTS + 1, _FIXED * len(around)))
        grown.append(max(fixed, key=len, default=""))
    phrase = pattern.join(grown)
    phrase = pattern if phrase.strip(" .,") == pattern else " ".join(phrase.split()).strip(" .,") or pattern
    return textwrap.wrap(phrase, MAX_PATTERN, break_on_hyphens=False)


def spans_in(text: Text, words: Terms) -> list[Span]:
    """Where a text holds the terms. Those that follow one another are one span, and a sentence has its stop."""
    spans: list[Span] = []
    for start, end, _ in words.find(text):
        follows = spans and joined(text)[spans[-1][1] : start] in (" ", "")
        start = spans.pop()[0] if follows else start
        is_sentence = joined(text)[end : end + 2] in (".", ". ") and joined(text)[:start].rstrip()[-1:] in ".!?"
        spans.append((start, end + is_sentence))
    return spans


def put_in(
    trial: Trial,
    words: Terms,
    holders: list[int],
    hosts: Sequence[int],
    count: int,
    n_words: int,
    both: bool = False,
    less: Terms | None = None,
) -> Moves:
    """The terms, as their `holders` write and place them, put into other texts that are cut to `n_words`.

    With `both`, each side of a pair takes them. The words `less` are left out of them.
    """
    seen = [(trial.texts[row], span) for row in holders[:count] for span in spans_in(trial.texts[row], words)[:1]]
    models = cycle(seen)

    def cut(text: Text) -> Text:  # in the same way for any terms, so that it is read once without them
        return anywhere(text, rng := random.Random(joined(text))).cut(n_words, rng).text

    def filled(text: Text) -> Text:
        other, span = next(models)
        said = joined(other)[slice(*span)]
        said = said if less is None else joined(deleted(said, spans_in(said, less)))
        if both:
            return with_sides(text, [joined(like(side, other, span).filled(said)) for side in sides(cut(text))])
        return like(cut(text), other, span).filled(said)

    return trial.moves((row for row in hosts if seen and not words.find(trial.texts[row])), count, filled, cut)


def taken_out(trial: Trial, words: Terms, rows: Sequence[int], count: int) -> Moves:
    """What the terms add to texts that hold them, against the same texts without."""
    return trial.moves(rows, count, lambda text: deleted(text, spans_in(text, words))).backwards()
