"""Intervals for shares, and the correction for many tests."""

import math
from typing import Any

import numpy as np
from scipy import stats

from ..modeling.membership import Array

FALSE_DISCOVERY_RATE = 0.05


def share_interval(count: int, total: int) -> list[float]:
    """Wilson's 95% interval, which unlike a bootstrap keeps a width at 0 and at 100%."""
    interval = stats.binomtest(count, total).proportion_ci(method="wilson")
    return [float(interval.low), float(interval.high)]


def change_interval(a: int, n_a: int, b: int, n_b: int) -> tuple[float, float]:
    """Newcombe's 95% interval for b/n_b − a/n_a, built from the two Wilson intervals."""
    (low_a, high_a), (low_b, high_b) = share_interval(a, n_a), share_interval(b, n_b)
    old, new = a / n_a, b / n_b
    return new - old - math.hypot(new - low_b, high_a - old), new - old + math.hypot(high_b - new, old - low_a)


def corrected(p_values: Any) -> Array:
    """Benjamini and Hochberg's q-values. A test that could not be made, NaN, does not count as one."""
    q_values = np.array(p_values, dtype=float)
    if (made := ~np.isnan(q_values)).any():
        q_values[made] = stats.false_discovery_control(q_values[made].clip(0, 1))
    return q_values
