"""Whether knowledge from outside the audited texts vouches for a cue."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from sklearn.linear_model import Ridge

from ..cues.measuring import Effect
from ..cues.styles import said
from ..cues.trial import Trial
from .lexicon import Embed, Lexicon


class Verdict(NamedTuple):
    is_evidence: bool
    why: str
    not_alone: bool = False


class Judge:
    def __init__(self, trial: Trial, lexicon: Lexicon, embed: Embed, meanings: Sequence[str]) -> None:
        self._trial, self._lexicon, self._embed = trial, lexicon, embed
        self._texts = embed([said(text) for text in trial.texts])

    def __call__(self, effect: Effect, column: int) -> Verdict:
        twins, targets = effect.both.twins, self._trial.task.log_odds(self._trial.logits)[:, column].numpy()
        change = self._embed([said(twin.having) for twin in twins]) - self._embed([said(t.lacking) for t in twins])
        others = np.setdiff1d(np.arange(len(targets)), effect.holders)
        if len(others) > 1:
            rows = (others, slice(None))
            apart, whole = (Ridge().fit(self._texts[own], targets[own]).coef_ @ change.mean(0) for own in rows)
            if apart >= whole / 2 > 0:
                return Verdict(True, "Texts without it teach a general sentence encoder the same.")
        return Verdict(False, "Nothing outside its own texts links it to its class.")
