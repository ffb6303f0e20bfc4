"""Whether knowledge from outside the audited texts vouches for a cue.

No statistic of the texts tells a shortcut from evidence, since both go with the class. A sentence encoder that was
not tuned on the task knows what words mean, and is asked in two ways.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from sklearn.linear_model import Ridge

from ..cues.cue import Words
from ..cues.measuring import Effect
from ..cues.styles import said
from ..cues.trial import Trial
from ..data.arrays import Array
from .lexicon import ALIKE, Embed, Lexicon, marks_of

# It reads 50 languages. An encoder of paraphrases also sets "great" near "positive", as one for search does not.
ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_FORESEEN = 0.15  # the least share of a cue's real effect. A linear model of embeddings finds about half of evidence's


class Verdict(NamedTuple):
    is_evidence: bool
    why: str


class Judge:
    """Judges the cues of one trial.

    Args:
        meanings: What each class means, in words.
    """

    def __init__(self, trial: Trial, lexicon: Lexicon, embed: Embed, meanings: Sequence[str]) -> None:
        self._trial, self._lexicon, self._embed = trial, lexicon, embed
        self._texts = embed([said(text) for text in trial.texts])
        self._marks = [marks_of(said(text)) for text in trial.texts]
        self._strengths, self._classes = trial.strengths(), lexicon.directions(meanings)

    def __call__(self, effect: Effect, column: int) -> Verdict:
        cue, label = effect.cue, self._trial.classes[column]
        assert isinstance(cue, Words)
        meaning = self._lexicon.directions(cue.wordings or cue.terms).mean(0)
        meaning /= max(np.linalg.norm(meaning), 1e-9)
        if meaning @ self._classes[column] >= ALIKE:
            return Verdict(True, f"It is near “{label}” in meaning.")
        others = self._unrelated(effect, meaning, column)
        if len(others) < len(effect.both):
            return Verdict(False, "Nearly every text has it, so no others can show that it is evidence.")
        if self._is_foreseen(effect, others, column):
            return Verdict(True, f"Texts without it or any word like it show that what it means goes with “{label}”.")
        return Verdict(False, f"Nothing but the texts that have it links it to “{label}”.")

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
        lacking, having = (self._embed([said(twin[side]) for twin in twins]) for side in (1, 2))
        change = (having - lacking).mean(0)
        apart = Ridge().fit(self._texts[others], targets[others]).coef_ @ change
        whole = Ridge().fit(self._texts, targets).coef_ @ change
        return bool(apart >= max(whole / 2, _FORESEEN * effect.both.shift[:, column].mean()))
