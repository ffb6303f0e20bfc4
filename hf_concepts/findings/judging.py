"""Whether knowledge from outside the audited texts vouches for a cue.

No statistic of the texts tells a shortcut from evidence, since both go with the class. A sentence encoder that was
not tuned on the task knows what words mean, and is asked in three ways.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from sklearn.linear_model import Ridge
from sklearn.preprocessing import normalize

from ..cues.cue import Words
from ..cues.measuring import N_TEXTS, Effect
from ..cues.styles import said
from ..cues.trial import Trial
from ..data.arrays import Array
from .encoders import Encoders
from .lexicon import ALIKE, FEWEST_HOLDERS, LEADING, Lexicon, marks_of

_TAUGHT = 0.5  # of a response. Evidence keeps about nine tenths without its own texts, and a shortcut a fifth
_FORESEEN = 0.15  # of a cue's real effect. A linear model of embeddings finds about half of what evidence does
_SMALL_PART = 0.25  # of a class's texts. A subject that most of them share may have been learnt in the class's place
_ABOUT = 0.8  # an ROC area. A word that is tacked onto any text gets one half


class Verdict(NamedTuple):
    is_evidence: bool
    why: str


class Judge:
    """Judges the cues of one trial.

    Args:
        meanings: What each class means, in words.
    """

    def __init__(self, trial: Trial, lexicon: Lexicon, encoders: Encoders, meanings: Sequence[str]) -> None:
        self._trial, self._lexicon, self._embed, self._embed_names = trial, lexicon, *encoders
        self._texts = self._embed([said(text) for text in trial.texts])
        self._marks, self._strengths = [marks_of(said(text)) for text in trial.texts], trial.strengths()
        # Embeddings share a large part that says only "this is a word". Any words of the texts show what that is.
        self._any_word = self._embed_names(lexicon.marks[:: max(1, len(lexicon.marks) // LEADING)] or ["."]).mean(0)
        self._classes = normalize(self._embed_names(meanings) - self._any_word)

    def __call__(self, effect: Effect, column: int) -> Verdict:
        cue, label = effect.cue, self._trial.classes[column]
        assert isinstance(cue, Words)
        wordings = cue.wordings or cue.terms
        if _central(normalize(self._embed_names(wordings) - self._any_word)) @ self._classes[column] >= ALIKE:
            return Verdict(True, f"It is near “{label}” in meaning.")
        meaning = _central(self._lexicon.directions(wordings))
        others = self._unrelated(effect, meaning, column)
        if len(others) >= len(effect.both) and self._is_foreseen(effect, others, column):
            return Verdict(True, f"Texts without it or any word like it show that what it means goes with “{label}”.")
        if self._is_subject(effect, column):
            return Verdict(True, f"It is what a small part of the “{label}” texts is about.")
        return Verdict(False, f"Its meaning has no clear link to “{label}”.")

    def _unrelated(self, effect: Effect, meaning: Array, column: int) -> list[int]:
        """The rows with neither the cue nor a like word of its class, by which a family would vouch for itself."""
        lexicon, holders = self._lexicon, set(effect.holders)
        is_like = (lexicon.vectors @ meaning >= ALIKE) & (lexicon.weights[:, column] > 0)
        like = {lexicon.marks[index] for index in np.flatnonzero(is_like)}
        return [row for row, marks in enumerate(self._marks) if row not in holders and like.isdisjoint(marks)]

    def _is_foreseen(self, effect: Effect, others: list[int], column: int) -> bool:
        """Whether a linear model of the classifier, fitted on the `others`, responds to the cue.

        It must respond at least half as much as one that was fitted on all the texts.
        """
        twins, targets = effect.both.twins, self._strengths[:, column]
        lacking = self._embed([said(twin.lacking) for twin in twins])
        having = self._embed([said(twin.having) for twin in twins])
        change = (having - lacking).mean(0)
        apart = Ridge().fit(self._texts[others], targets[others]).coef_ @ change
        whole = Ridge().fit(self._texts, targets).coef_ @ change
        return bool(apart >= max(_TAUGHT * whole, _FORESEEN * effect.both.shift[:, column].mean()))

    def _is_subject(self, effect: Effect, column: int) -> bool:
        """Whether its texts are a small part of their class, and resemble one another even without it."""
        trial, given = self._trial, self._trial.given[:, column]
        own = [row for row in effect.holders if given[row]]
        if not FEWEST_HOLDERS <= len(own) <= _SMALL_PART * given.sum():
            return False
        rest = self._texts[np.setdiff1d(np.flatnonzero(given), own)]
        bare = self._embed([said(effect.cue.removed(trial.texts[row])) for row in own[:N_TEXTS]]) - rest.mean(0)
        fellows = bare.sum(0) - bare  # each text is set against the others that had the cue
        nearness = (rest - rest.mean(0)) @ fellows.T
        return bool(((bare * fellows).sum(1) > nearness).mean() >= _ABOUT)


def _central(vectors: Array) -> Array:
    return np.asarray(normalize(vectors.mean(0, keepdims=True))[0])
