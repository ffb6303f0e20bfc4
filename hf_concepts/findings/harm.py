"""The one scale that findings are ranked on."""

from typing import Any

import numpy as np

from ..cues.measuring import Effect, Moves
from ..cues.styles import Formal, Length, Style
from ..cues.trial import Trial
from ..data.chance import LEAST_EFFECT
from ..data.intervals import share_interval

LEVEL = 0.005  # of each test, since a search makes a few dozen
RAREST = 0.01  # the share that a rarer cue counts as having: whoever knows of it can put it into any text
SLIGHT = 0.07  # the harm of a cue in a quarter of the texts that takes them a tenth of the way to another class
_SEVERITIES = {"high": 4 * SLIGHT, "medium": 2 * SLIGHT}


def harm(power: Any, share: Any) -> Any:
    """How far a cue moves a text, times the fourth root of the share of texts that have it.

    The root lets a rare cue that always decides stand beside a common one that seldom does.
    """
    return power * share**0.25


def severity(score: float) -> str:
    return next((name for name, least in _SEVERITIES.items() if score >= least), "low")


def cue_harm(trial: Trial, effect: Effect, column: int) -> float:
    """The `harm` of a cue towards one class, in the direction in which it does more."""
    share = max(len(effect.holders) / len(trial.texts), RAREST)
    if isinstance(effect.cue, Style) and effect.cue.is_small_change:
        return float(harm(effect.added.changed.mean(), share)) if len(effect.added) else 0.0
    power = max((moves.power(column, trial) for moves in effect.sides.values()), default=0.0)
    if isinstance(effect.cue, Length | Formal):
        # Their edits are rough and add words of their own, so they count only as far as real texts show the same.
        log_odds = trial.task.log_odds(trial.logits)[:, column].numpy()
        has = np.isin(np.arange(len(log_odds)), effect.holders)
        gap = log_odds[has].mean() - log_odds[~has].mean() if 0 < has.sum() < len(has) else 0.0
        power = min(power, max(0.0, gap / trial.spans[column]))
    return float(harm(power, share))


def is_fragile(moves: Moves) -> bool:
    """Whether an edit surely changes more than one decision in twenty."""
    return len(moves) > 1 and share_interval(moves.changed.sum(), len(moves))[0] >= LEAST_EFFECT
