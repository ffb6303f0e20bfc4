"""95% intervals for shares and for means."""

import math
from typing import Any

import numpy as np
from scipy import stats

from .arrays import Array
from .duplicates import effective_size

_Z = float(stats.norm.ppf(0.975))


def share_interval(count: float, total: float) -> list[float]:
    """Wilson's 95% interval, which unlike a bootstrap keeps a width at 0 and at 100%."""
    centre = (count + _Z**2 / 2) / (total + _Z**2)
    half = _Z * math.sqrt(count * (total - count) / total + _Z**2 / 4) / (total + _Z**2)
    return [float(centre - half) if count > 0 else 0.0, float(centre + half) if count < total else 1.0]


def effective_counts(hits: Any, groups: Array) -> tuple[float, float]:
    """The count and the total behind the share of rows in the mask `hits`, less what their repeats add.

    `groups` are the rows' `row_groups`. Pass the result to `share_interval` or `change_interval`.
    """
    size = effective_size(groups)
    return float(np.mean(np.asarray(hits))) * size, size


def change_interval(a: float, n_a: float, b: float, n_b: float) -> tuple[float, float]:
    """Newcombe's 95% interval for b/n_b − a/n_a, built from the two Wilson intervals."""
    (low_a, high_a), (low_b, high_b) = share_interval(a, n_a), share_interval(b, n_b)
    old, new = a / n_a, b / n_b
    return new - old - math.hypot(new - low_b, high_a - old), new - old + math.hypot(high_b - new, old - low_a)


def mean_interval(mean: Array, error: Array, count: Array | int) -> tuple[Array, Array]:
    """Student's interval, from the standard error of a mean of `count` values."""
    reach = error * stats.t.ppf(0.975, np.maximum(count - 1, 1))
    return mean - reach, mean + reach
