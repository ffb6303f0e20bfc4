"""Tests against chance, and the correction for many of them."""

from typing import Any, Literal, NamedTuple

import numpy as np
from scipy import stats
from torch import Tensor

from .arrays import Array
from .intervals import mean_interval
from .task import Task

FALSE_DISCOVERY_RATE = 0.05
LEAST_EFFECT = 0.05  # of probability. Any word moves a real model a little, so chance alone is too low a bar
_ROUNDING = 1e-6  # of a float32 probability, from one batch to another


Side = Literal["greater", "two-sided"]


class MeanTest(NamedTuple):
    mean: Array
    low: Array
    high: Array
    p_value: Array


def mean_test(changes: Array, axis: int = 0) -> MeanTest:
    """Student's 95% interval for mean changes in probability, and the two-sided test of their being 0.

    One value gives a mean and nothing else: the interval is then all that is possible, and the p-value NaN.
    """
    count, mean = changes.shape[axis], changes.mean(axis)
    if count < 2:
        return MeanTest(mean, np.full_like(mean, -1), np.full_like(mean, 1), np.full_like(mean, np.nan))
    error = np.maximum(changes.std(axis, ddof=1) / np.sqrt(count), _ROUNDING)
    return MeanTest(mean, *mean_interval(mean, error, count), 2 * stats.t.sf(np.abs(mean) / error, count - 1))


def least_effect(task: Task, logits: Tensor) -> float:
    """The smallest effect that counts. A score may have any scale: twice its deviation stands for 0 to 1."""
    return LEAST_EFFECT * (2 * float(logits.std(correction=0)) if task.is_score else 1)


def fisher(a: int, n_a: int, b: int, n_b: int, alternative: Side = "greater") -> float:
    """The p-value of Fisher's exact test of the share a/n_a against b/n_b. NaN where there is nothing to compare."""
    if not (n_a and n_b and 0 < a + b < n_a + n_b):
        return np.nan
    return float(stats.fisher_exact([[a, n_a - a], [b, n_b - b]], alternative).pvalue)


def mcnemar(one_way: int, other_way: int, alternative: Side = "greater") -> float:
    """The p-value of McNemar's exact test, from the counts of pairs that changed each way. NaN if none did."""
    moved = int(one_way + other_way)
    return float(stats.binomtest(int(one_way), moved, alternative=alternative).pvalue) if moved else np.nan


def corrected(p_values: Any) -> Array:
    """Benjamini and Hochberg's q-values. A test that could not be made, NaN, does not count as one."""
    q_values = np.asarray(p_values, dtype=float).copy()  # pandas 2.2 hands np.array its own column
    if (made := ~np.isnan(q_values)).any():
        q_values[made] = stats.false_discovery_control(q_values[made].clip(0, 1))
    return q_values
