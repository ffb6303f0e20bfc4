"""Words that move the label by themselves, whatever text they are put in.

A regression on the words proposes some, a few short texts sift them, and other texts measure those that are left.
"""

import random
from collections.abc import Sequence
from itertools import cycle, islice
from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import Ridge

from ..classifier.classifier import Classifier
from ..classifier.rewriting import Rewriter
from ..data.activations import Activations
from ..data.arrays import Array
from ..data.chance import FALSE_DISCOVERY_RATE, corrected, least_effect, mean_test
from ..modeling.reading import Reading
from ..scoring.evaluation import Evaluation
from ..text.pairs import Text, is_blank, joined
from ..text.places import anywhere, like
from ..text.terms import MAX_PATTERN, Terms
from ..text.texts import as_texts
from .shortcuts import pattern_counts, shortcut_hints

_PROPOSED, _MEASURED = 48, 12  # words
_SIFTING, _MEASURING = (4, 8), (24, 40)  # texts for each word, and the words kept of each text
_MIN_TEXTS = 3  # that hold a word
_MIN_FLIP_RATE = 1 / 3
_PENALTY = 5.0  # a word in so many texts keeps half its weight
_COLUMNS = ["label", "pattern", "n_texts", "effect", "low", "high", "flip_rate"]

Word = tuple[str, int]  # a pattern, and the class that it may bring


def all_hints(reading: Reading, classifier: Classifier, evaluation: Evaluation) -> pd.DataFrame:
    """The concepts' hints, and after them the words that no hinted concept is built on."""
    concepts = shortcut_hints(reading, evaluation)
    words = word_hints(classifier, reading.data, list(zip(concepts["pattern"], concepts["label"], strict=True)))
    hints = concepts.merge(words.drop(columns="n_texts"), "left", ["label", "pattern"]).assign(kind="concept")
    words = words[~words["pattern"].isin(concepts["pattern"])]
    if words.empty:
        return hints
    unshared: dict[str, Any] = dict.fromkeys(("shared_with", "shared_names"), [[]] * len(words))
    rows = [*hints.to_dict("records"), *words.assign(kind="word", **unshared).to_dict("records")]
    return pd.DataFrame(rows, columns=hints.columns).astype({"index": "Int64"})


def word_hints(classifier: Classifier, data: Activations, first: Sequence[tuple[str, str]] = ()) -> pd.DataFrame:
    """The words that give their class to a third or more of the other texts, strongest first.

    `effect` is the mean rise in the class's probability, `low` and `high` bound it at 95%, and `flip_rate` is the
    share of the texts that then get the class. `n_texts` of those searched hold the word. The patterns and
    classes in `first` are measured whether or not they are proposed.
    """
    rows, holds, names = pattern_counts(data)
    trial = _Trial(classifier, data.select(rows), holds, names)
    given = [(name, data.classes.index(label)) for name, label in dict.fromkeys(first) if label in data.classes]
    sifted = trial.moves(trial.proposed(), *_SIFTING)
    ranked = sorted(sifted, key=lambda word: -sifted[word][0].mean())
    measured = trial.moves(_apart([*given[: _MEASURED // 2], *ranked]), *_MEASURING, skip=_SIFTING[0])
    hints = []
    for (name, column), (moves, flips) in measured.items():
        effect, low, high, p_value = map(float, mean_test(moves))
        hints.append((data.classes[column], name, len(trial.holders(name)), effect, low, high, flips.mean(), p_value))
    frame = pd.DataFrame(hints, columns=[*_COLUMNS, "p_value"]).astype(dict.fromkeys(_COLUMNS[3:], float))
    real = (corrected(frame["p_value"]) < FALSE_DISCOVERY_RATE) & (
        frame["effect"] >= least_effect(data.task, data.logits)
    )
    frame = frame[real & (frame["flip_rate"] >= _MIN_FLIP_RATE)]
    return frame[_COLUMNS].sort_values("effect", ascending=False, ignore_index=True)


class _Trial:
    """Puts the patterns of some distinct texts into others of them. `holds` is sparse, `[n, patterns]`."""

    def __init__(self, classifier: Classifier, data: Activations, holds: Any, names: list[str]) -> None:
        self._data, self._texts, self._reader = data, as_texts(data.texts), Rewriter(classifier, data)
        self._holds, self._names = holds, names
        self._column = {name: column for column, name in enumerate(names)}
        self._given = data.task.membership(data.logits).numpy()

    def holders(self, name: str) -> Array:
        column, holds = self._column.get(name), self._holds
        return np.asarray([] if column is None else holds.indices[holds.indptr[column] : holds.indptr[column + 1]], int)

    def proposed(self) -> list[Word]:
        """The patterns with the largest weights in a regression of the probabilities on all of them."""
        counts = np.diff(self._holds.indptr)
        common = (
            self._names[column] for column in np.flatnonzero((counts >= _MIN_TEXTS) & (counts < len(self._texts)))
        )
        # Of patterns that always come together, the whole code tells more than its parts or its shape.
        ordered = sorted(
            (name for name in common if len(name) <= MAX_PATTERN), key=lambda n: len(n.replace("<number>", ""))
        )
        names = list({self.holders(name).tobytes(): name for name in ordered}.values())
        if not names:
            return []
        inputs = self._holds[:, [self._column[name] for name in names]].astype(float)
        targets = self._data.task.outcomes(self._data.logits).double().numpy()
        weights = Ridge(_PENALTY).fit(inputs, targets).coef_.reshape(-1, len(names))
        best = np.argsort(-weights.max(0), kind="stable")[:_PROPOSED]
        return [(names[index], int(weights[:, index].argmax())) for index in best]

    def moves(self, words: list[Word], count: int, n_words: int, skip: int = 0) -> dict[Word, tuple[Array, Array]]:
        """For texts without a word or its class: the rise in the class's probability, and whether they get it."""
        twins, task, found = {word: self._twins(word, count, n_words, skip) for word in words}, self._data.task, {}
        self._reader.logits([text for sides in twins.values() for side in sides for text in side])  # in full batches
        for (name, column), sides in twins.items():
            before, after = map(self._reader.logits, sides)
            if len(before) and (lacking := ~task.membership(before)[:, column]).any():
                rise = (task.outcomes(after) - task.outcomes(before))[lacking, column]
                found[name, column] = rise.double().numpy(), task.membership(after)[lacking, column].numpy()
        return found

    def _twins(self, word: Word, count: int, n_words: int, skip: int) -> tuple[list[Text], list[Text]]:
        (name, column), texts = word, self._texts
        holders, terms = self.holders(name), Terms(name)
        seen = [(texts[row], found[0]) for row in holders[:count] if (found := terms.find(texts[row]))]
        if not seen:
            return [], []
        free = ~self._given[:, column]
        free[holders] = False
        rows = islice((row for row in np.flatnonzero(free).tolist() if not is_blank(texts[row])), skip, skip + count)
        # A text is cut in the same way for every word, so that it is read once without one.
        hosts = list(dict.fromkeys(_cut(texts[row], n_words, random.Random(row)) for row in rows))
        return hosts, [
            like(host, other, (start, end)).filled(joined(other)[start:end])
            for host, (other, (start, end, _)) in zip(hosts, cycle(seen))
        ]


def _cut(text: Text, n_words: int, rng: random.Random) -> Text:
    return anywhere(text, rng).cut(n_words, rng).text


def _apart(words: list[Word]) -> list[Word]:
    """The first words, without those that hold an earlier one of their class or lie within it."""
    kept: dict[Word, Terms] = {}
    for name, column in words:
        if len(kept) < _MEASURED and len(name) <= MAX_PATTERN:
            terms, rivals = Terms(name), [rival for rival in kept if rival[1] == column]
            if not any(terms.find(rival[0]) or kept[rival].find(name) for rival in rivals):
                kept[name, column] = terms
    return list(kept)
