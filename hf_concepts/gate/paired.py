"""Paired tests of two classifiers on the same texts. Those of decisions are exact."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from scipy import special, stats

from ..data.arrays import Array
from ..data.chance import mean_test

FEWEST_CHANGES = 5  # with fewer, no test reaches 5%, so none is made
_POWER = 0.8
_TAIL = 1e-15  # of a binomial distribution, which a sum leaves out


class Changes(NamedTuple):
    """How many distinct texts lost something, and how many gained it."""

    lost: int
    won: int

    @property
    def total(self) -> int:
        return self.lost + self.won


class PValues(NamedTuple):
    """Two one-sided tests. They are NaN where none could be made."""

    worse: float = np.nan
    better: float = np.nan

    def turned(self) -> "PValues":
        return PValues(self.better, self.worse)


def fall_test(changes: Changes) -> PValues:
    """McNemar's exact test."""
    if changes.total < FEWEST_CHANGES:
        return PValues()
    return PValues(*(float(special.bdtr(count, changes.total, 0.5)) for count in (changes.won, changes.lost)))


def gap_test(inside: Changes, n_inside: int, outside: Changes, n_outside: int) -> PValues:
    """The test of a rate's falling more in one set of texts than in another."""
    return _exchanged(lambda ours, theirs: ours / n_inside - theirs / n_outside, inside, outside)


def precision_test(true: Changes, n_true_kept: int, false: Changes, n_false_kept: int) -> PValues:
    """From the texts that truly have a class and those that do not. Both classifiers give it to those `kept`."""

    def precision(n_true: Array, n_false: Array) -> Array:
        right = n_true_kept + n_true
        return np.asarray(right / np.maximum(1, right + n_false_kept + n_false))

    return _exchanged(lambda a, b: precision(a, b) - precision(true.total - a, false.total - b), true, false)


def growth_test(before: Array, after: Array) -> float:
    """The p-value of Student's paired test that a mean effect is further from 0 than it was. NaN for one text."""
    test = mean_test(after * np.sign(after.mean()) - before * np.sign(before.mean()))
    return float(test.p_value / 2 if test.mean > 0 else 1 - test.p_value / 2)


def would_show(fall: float, n_texts: int, churn: int, level: float) -> bool:
    """Whether a fall of this share is more likely found than not, if `churn` other texts change in each direction."""
    return fall_test(Changes(churn + int(round(fall * n_texts, 6)), churn)).worse < level


def detectable(n_each_way: Any, n_texts: Any, level: float) -> Any:
    """The fall in a share that McNemar's test at `level` finds four times in five (Connor, 1987).

    Args:
        n_each_way: The texts that go wrong, and as many that go right, whether or not there is a fall.
    """
    z = stats.norm.isf(level) + stats.norm.ppf(_POWER)
    return (z**2 / 2 + z * np.sqrt(z**2 / 4 + 2 * n_each_way)) / n_texts


def _exchanged(harm: Callable[[Any, Any], Any], first: Changes, second: Changes) -> PValues:
    """How often `harm` is as great, and as small, if a coin says which classifier made which decision.

    `harm` takes the number of texts that each of two sets lost. All the outcomes are summed, and none is drawn.
    """
    if first.total + second.total < FEWEST_CHANGES:
        return PValues()
    (ours, our_chances), (theirs, their_chances) = _coin_tosses(first.total), _coin_tosses(second.total)
    excess = harm(ours[:, None], theirs) - harm(first.lost, second.lost)
    tails = (our_chances @ as_extreme @ their_chances for as_extreme in (excess > -1e-12, excess < 1e-12))
    return PValues(*(min(1.0, float(tail) + 4 * _TAIL) for tail in tails))


@lru_cache(maxsize=1024)
def _coin_tosses(count: int) -> tuple[Array, Array]:
    """The numbers of heads that are at all likely, and the chance of each."""
    heads = np.arange(count + 1)
    chances = stats.binom.pmf(heads, count, 0.5)
    likely = chances > _TAIL / (count + 1)
    return heads[likely], chances[likely]
