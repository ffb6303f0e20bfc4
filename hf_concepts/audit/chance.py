"""The audit's tests against chance."""

from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from scipy import stats
from torch import Tensor

from ..data.task import Task
from ..modeling.membership import Array

LEAST_EFFECT = 0.05  # of probability. Any word moves a real model a little, so chance alone is too low a bar
_ROUNDING = 1e-6  # of a float32 probability, from one batch to another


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
    reach = stats.t.ppf(0.975, count - 1) * error
    return MeanTest(mean, mean - reach, mean + reach, 2 * stats.t.sf(np.abs(mean) / error, count - 1))


def least_effect(task: Task, logits: Tensor) -> float:
    """The smallest effect that counts. A score may have any scale: twice its deviation stands for 0 to 1."""
    return LEAST_EFFECT * (2 * float(logits.std(correction=0)) if task.is_score else 1)


def check_count(name: str, value: Any, least: int = 1) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or value < least:
        raise ValueError(f"{name} is {value!r}. Give a whole number of at least {least}.")
