"""What cues do to a classifier's decisions. Findings, swap tests, repairs and the gate all measure them here."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np

from ..data.arrays import Array
from ..data.chance import MeanTest, mean_test
from ..text.pairs import Text, is_blank
from .cue import Cue
from .trial import Trial

N_TEXTS = 24  # in each direction. They fix a change of 20 points, and thirty cues fit into one search
FEWEST = 5  # texts behind a figure, unless the other direction has fewer


class Twin(NamedTuple):
    """A row of a trial without a cue and with it. It stands for `weight` rows."""

    row: int
    lacking: Text
    having: Text
    weight: float = 1.0


@dataclass(frozen=True)
class Moves:
    """What having a cue does to some texts. The arrays are `[twins, classes]`.

    Attributes:
        rise: The change in probability, or in the score.
        shift: The change in log odds, which also shows where a probability is near 0 or 1.
        before, after: Whether the text gets the class without the cue, and with it.
    """

    twins: list[Twin]
    rise: Array
    shift: Array
    before: Array
    after: Array

    def __len__(self) -> int:
        return len(self.twins)

    @cached_property
    def test(self) -> MeanTest:
        """The mean `rise` of each class over the texts that these stand for, with its 95% interval."""
        if not self.twins:
            return MeanTest(*np.full((4, self.rise.shape[1]), np.nan))
        weights = np.array([twin.weight for twin in self.twins])[:, None]
        mean = (weights * self.rise).sum(0) / weights.sum()
        return mean_test(mean + weights / weights.mean() * (self.rise - mean))

    @property
    def changed(self) -> Array:
        return np.asarray((self.before != self.after).any(1))

    def power(self, column: int, trial: Trial) -> float:
        """From 0 to 1: how far the cue takes a text on the way from other classes to this one, in log odds."""
        return float(np.clip(self.shift[:, column].mean() / trial.spans[column], 0, 1)) if self.twins else 0.0

    def gained(self, column: int) -> Array:
        """Which texts get the class only with the cue."""
        return np.asarray((self.after & ~self.before)[:, column])


@dataclass(frozen=True)
class Effect:
    """What a cue adds to its own texts (`removed`), and to texts that lack it (`added`).

    Attributes:
        holders: The rows of the trial that have it.
    """

    cue: Cue
    holders: list[int]
    removed: Moves
    added: Moves

    @property
    def sides(self) -> dict[str, Moves]:
        """The directions that were measured on enough texts."""
        both = {"removed": self.removed, "added": self.added}
        fewest = max(1, min(FEWEST, max(map(len, both.values()))))
        return {name: moves for name, moves in both.items() if len(moves) >= fewest}

    def stronger(self, column: int) -> Moves:
        """The direction in which the class moves more."""
        return max(self.sides.values(), key=lambda moves: abs(moves.test.mean[column]), default=self.added)

    def figures(self, column: int) -> dict[str, float]:
        """The columns that every table of cues has. `effect` is the larger of `removed` and `added`."""
        means = {name: float(moves.test.mean[column]) for name, moves in self.sides.items()}
        effect, low, high, _ = (float(values[column]) for values in self.stronger(column).test)
        return {"effect": effect, "low": low, "high": high, "removed": np.nan, "added": np.nan} | means

    @cached_property
    def both(self) -> Moves:
        """The two directions together, in the order of the rows."""
        twins = self.removed.twins + self.added.twins
        order = sorted(range(len(twins)), key=lambda place: twins[place].row)
        names = ("rise", "shift", "before", "after")
        arrays = (np.concatenate([getattr(self.removed, name), getattr(self.added, name)]) for name in names)
        return Moves([twins[place] for place in order], *(values[order] for values in arrays))

    def on(self, trial: Trial) -> "Effect":
        """The same edits of the same texts, read by the classifier of `trial`."""
        return Effect(self.cue, self.holders, *read_twins(trial, [self.removed.twins, self.added.twins]))


def measure(trial: Trial, cues: Sequence[Cue], n_texts: int = N_TEXTS, rows: range | None = None) -> list[Effect]:
    """Take each cue out of `n_texts` texts and put it into as many others, and read them all in one round.

    The texts are the first that can take the edit, of all the trial's or of its `rows`. If the trial's budget runs
    out, the last cues are left out of the result.
    """
    rows = range(len(trial.texts)) if rows is None else rows
    decisions, planned = trial.decisions, []
    # Every decision gets its turn, since a cue that turns a rare class shows in no other. Weights undo that.
    turns = trial.in_turns(rows)
    for cue in cues:
        holders = trial.holders(cue)
        held = set(holders)
        own = _twins(trial, cue, (row for row in holders if row in rows), n_texts)
        others = _twins(trial, cue, (row for row in turns if row not in held), n_texts)
        if len(others) == n_texts:
            sizes = Counter(decisions[row] for row in rows if row not in held)
            chosen = Counter(decisions[twin.row] for twin in others)
            others = [twin._replace(weight=sizes[decisions[twin.row]] / chosen[decisions[twin.row]]) for twin in others]
        if not trial.reserve(text for twin in own + others for text in (twin.lacking, twin.having)):
            break
        planned.append((cue, holders, own, others))
    moves = iter(read_twins(trial, [twins for *_, own, others in planned for twins in (own, others)]))
    return [Effect(cue, holders, next(moves), next(moves)) for cue, holders, *_ in planned]


def read_twins(trial: Trial, sets: Sequence[list[Twin]]) -> list[Moves]:
    """The moves of each set of twins, from one round of reading."""
    twins = [twin for own in sets for twin in own]
    rows = [twin.row for twin in twins]
    lacking, having = trial.read([twin.lacking for twin in twins] + [twin.having for twin in twins]).tensor_split(2)
    task = trial.task
    arrays = (
        task.outcomes(having) - task.outcomes(lacking),
        task.log_odds(having) - task.log_odds(lacking),
        trial.decide(lacking, rows),
        trial.decide(having, rows),
    )
    sizes = [len(own) for own in sets]
    pieces = zip(sets, *(values.split(sizes) for values in arrays), strict=True)
    return [Moves(own, *(values.numpy() for values in rest)) for own, *rest in pieces] if sets else []


def _twins(trial: Trial, cue: Cue, rows: Iterable[int], count: int) -> list[Twin]:
    pairs = ((row, *cue.twins(trial.texts[row])) for row in rows)
    twins = (Twin(row, trial.afresh(lacking), trial.afresh(having)) for row, lacking, having in pairs)
    return list(islice((twin for twin in twins if twin.lacking != twin.having and not is_blank(twin.having)), count))
