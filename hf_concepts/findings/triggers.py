"""Words that move the label by themselves, whatever text they are put in.

A regression on the words proposes some, a few short texts sift them, and other texts measure those that are left.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..classifier.classifier import Classifier
from ..cues.markers import put_in
from ..cues.trial import MAX_TEXTS, Moves, Trial
from ..data.activations import Activations
from ..data.brief import Brief
from ..data.chance import mean_test
from ..modeling.reading import Reading
from ..scoring.evaluation import Evaluation
from ..text.terms import MAX_PATTERN, Terms
from ..text.texts import as_texts
from .shortcuts import pattern_counts, shortcut_hints

_PROPOSED, _MEASURED = 48, 12  # words
_SIFTING, _MEASURING = (4, 8), (24, 40)  # texts for each word, and the words kept of each text
_MIN_FLIP_RATE = 1 / 3
_COLUMNS = ["label", "pattern", "n_texts", "effect", "low", "high", "flip_rate"]

Word = tuple[str, int]  # a pattern, and the class that it may bring


class Hints(Brief):
    _shown, _sign = ["kind", "pattern", "label", "n_texts", "effect", "flip_rate", "name"], ["recall"]


def all_hints(reading: Reading, classifier: Classifier, evaluation: Evaluation) -> pd.DataFrame:
    """The concepts' hints, and after them the words that no hinted concept is built on."""
    concepts = shortcut_hints(reading, evaluation)
    words = word_hints(classifier, reading.data, list(zip(concepts["pattern"], concepts["label"], strict=True)))
    hints = concepts.merge(words.drop(columns="n_texts"), "left", ["label", "pattern"]).assign(kind="concept")
    words = words[~words["pattern"].isin(concepts["pattern"])]
    if words.empty:
        return Hints(hints)
    unshared: dict[str, Any] = dict.fromkeys(("shared_with", "shared_names"), [[]] * len(words))
    rows = [*hints.to_dict("records"), *words.assign(kind="word", **unshared).to_dict("records")]
    return Hints(rows, columns=hints.columns).astype({"index": "Int64"})


def word_hints(classifier: Classifier, data: Activations, first: Sequence[tuple[str, str]] = ()) -> pd.DataFrame:
    """The words that give their class to a third or more of the other texts, strongest first.

    `effect` is the mean rise in the class's probability, `low` and `high` bound it at 95%, and `flip_rate` is the
    share of the texts that then get the class. `n_texts` of those searched hold the word. The patterns and
    classes in `first` are measured whether or not they are proposed.
    """
    rows, held = pattern_counts(data)
    searched = data.select(rows[:MAX_TEXTS])
    trial = Trial(classifier.judged_as(data.task), as_texts(searched.texts), searched.logits)

    def moves(word: Word, hosts: Sequence[int], count: int, n_words: int) -> Moves:
        holders = [row for row in held.holders(word[0]) if row < len(searched)]
        lacking = [row for row in hosts if not trial.given[row, word[1]]]
        return put_in(trial, Terms(word[0]), holders, lacking, count, n_words)

    proposed: list[Word] = []
    if names := held.common(len(searched)):
        weights = held.weights(names, trial.outcomes)
        best = np.argsort(-weights.max(1), kind="stable")[: min(_PROPOSED, trial.left // 16)]
        proposed = [(names[index], int(weights[index].argmax())) for index in best]
    proposed.sort(key=lambda word: -moves(word, range(trial.n_proposing), *_SIFTING).mean(word[1]))
    given = [(name, data.classes.index(label)) for name, label in dict.fromkeys(first) if label in data.classes]
    hints = []
    for name, column in _apart([*given[: _MEASURED // 2], *proposed]):
        found = moves((name, column), range(len(searched))[::-1], *_MEASURING)
        flip_rate = found.gained(column) / max(1, int((~found.before[:, column]).sum()))
        if found.shows(column, trial.least) and flip_rate >= _MIN_FLIP_RATE:
            interval = map(float, mean_test(found.rise[:, column])[:3])
            hints.append((data.classes[column], name, len(held.holders(name)), *interval, flip_rate))
    frame = pd.DataFrame(hints, columns=_COLUMNS).astype(dict.fromkeys(_COLUMNS[3:], float))
    return frame.sort_values("effect", ascending=False, ignore_index=True)


def _apart(words: list[Word]) -> list[Word]:
    """The first words, without those that hold an earlier one of their class or lie within it."""
    kept: dict[Word, Terms] = {}
    for name, column in words:
        if len(kept) < _MEASURED and len(name) <= MAX_PATTERN:
            terms, rivals = Terms(name), [rival for rival in kept if rival[1] == column]
            if not any(terms.find(rival[0]) or kept[rival].find(name) for rival in rivals):
                kept[name, column] = terms
    return list(kept)
