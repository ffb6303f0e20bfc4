"""Compiled loops for the sparse autoencoder's step, on a CPU in float32.

All of a step but the encoder's product is bound by memory, so each loop does what it can to a row while that
row is in the cache. Numba compiles them on first use, which takes a few seconds: import this module only then.
"""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Any

import numba
import numpy as np
import torch
from numpy.typing import NDArray

from .sae_losses import EPSILON

Array = NDArray[Any]
Sums = tuple[Array, Array, Array, Array]
"""A matrix as `(starts, members, weights, rows)`: its row j is Σ weights[e] · rows[members[e]], for e from
starts[j] up to starts[j + 1]."""
Gradient = tuple[Sums, Array, Array, Array]
"""`(sums, extra, slots, along)`: row j is that of `sums`, plus `extra[slots[j]]` unless that slot is −1, less
`along[j]` times the weight's own row."""

_GROUPS = 64
_VALUES_A_THREAD = 2**23  # torch's own threads spin for a while after each operation, and slow down shorter jobs

# Sums may be reordered, so that they vectorise. NaN and infinity keep their meaning.
_OPTIONS: Any = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract", "nsz", "arcp"}}
_compiled, _inlined = numba.njit(**_OPTIONS), numba.njit(forceinline=True, **_OPTIONS)


def run(kernel: Callable[..., None], matrix: Array, *arguments: Any) -> None:
    """Share the rows of `matrix` among torch's number of threads. No result depends on that number."""
    threads = min(torch.get_num_threads(), matrix.size // _VALUES_A_THREAD)
    if threads < 2:
        kernel(0, len(matrix), matrix, *arguments)
        return
    bounds = pairwise(len(matrix) * part // threads for part in range(threads + 1))
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(lambda rows: kernel(*rows, matrix, *arguments), bounds))


@_compiled
def top_k(first: int, last: int, dense: Array, bias: Array, values: Array, indices: Array) -> None:
    """Add `bias` to `dense`, and write each row's largest values and their columns. A row with a NaN gives NaN."""
    k, peaks = values.shape[1], np.empty(min(_GROUPS, len(bias)), np.float32)
    for i in range(first, last):
        row, best, where = dense[i], values[i], indices[i]
        best.fill(-np.inf)
        where.fill(0)
        broken = _peaks(row, bias, peaks)
        floor = _kth(peaks, k)  # no larger than the row's own k-th, so the groups below it can be skipped
        for group in range(len(peaks)):
            if peaks[group] >= floor:
                for j in range(group, len(row), len(peaks)):
                    if row[j] >= floor and row[j] > best[k - 1]:
                        _insert(best, where, row[j], j)
        if broken:
            best.fill(np.nan)


@_inlined
def _peaks(row: Array, bias: Array, peaks: Array) -> bool:
    """Add `bias`, find the largest of each group of columns, and say whether there is a NaN."""
    peaks.fill(-np.inf)
    total = np.float32(0)
    for start in range(0, len(row), len(peaks)):
        part, shift = row[start : start + len(peaks)], bias[start : start + len(peaks)]
        for j in range(len(part)):
            value = part[j] + shift[j]
            part[j], peaks[j] = value, value if value > peaks[j] else peaks[j]
            total += value
    return math.isnan(total)


@_inlined
def _kth(values: Array, k: int) -> Any:
    found = np.float32(-np.inf)
    for value in values:
        rank = np.float32(0)
        for j in range(len(values)):
            rank += np.float32(values[j] >= value)
        found = value if (rank >= k) & (value > found) else found
    return found


@_inlined
def _insert(best: Array, where: Array, value: Any, index: int) -> None:
    place = len(best) - 1
    while place > 0 and best[place - 1] < value:
        best[place], where[place] = best[place - 1], where[place - 1]
        place -= 1
    best[place], where[place] = value, index


@_compiled
def residuals(
    first: int,
    last: int,
    out: Array,
    states: tuple[Array, Array, Array],
    bias: Array,
    code: Sums,
    dots: Array,
    squares: Array,
) -> None:
    """`out` = hidden − shrink · (code + bias), and its dot products with the rows that `code` sums.

    `squares` `[2, n]` gets the squared norms of `out` and of hidden − mean.
    """
    (hidden, shrink, mean), (starts, members, _, rows) = states, code
    partial = np.zeros(len(bias), np.float32)
    for i in range(first, last):
        row, state, factor, spread = out[i], hidden[i], shrink[i], np.float32(0)
        terms = _all_but_four(partial, code, i)
        for c in range(len(row)):
            row[c], partial[c] = state[c] - factor * (bias[c] + partial[c] + _at(terms, c)), 0
            spread += (state[c] - mean[c]) * (state[c] - mean[c])
        squares[0, i], squares[1, i] = _dot(row, row), spread
        for e in range(starts[i], starts[i + 1]):
            dots[e] = _dot(row, rows[members[e]])


@_compiled
def squared_norms(first: int, last: int, weight: Array, gradient: Gradient, out: Array) -> None:
    """Of each row of the gradient."""
    sums, extra, slots, along = gradient
    partial = np.zeros(weight.shape[1], np.float32)
    for j in range(first, last):
        row, total = weight[j], np.float32(0)
        _add_extra(partial, extra, slots[j])
        terms, parallel = _all_but_four(partial, sums, j), along[j]
        for c in range(len(row)):
            total, partial[c] = total + (partial[c] + _at(terms, c) - parallel * row[c]) ** 2, 0
        out[j] = total


@_compiled
def adam(first: int, last: int, weight: Array, gradient: Gradient, moments: Array, settings: Array, unit: bool) -> None:
    """Adam's update by a gradient that is never stored. If `unit`, each row then gets the norm 1."""
    sums, extra, slots, along = gradient
    beta1, beta2, gain1, gain2, rate, epsilon = settings
    partial = np.zeros(weight.shape[1], np.float32)
    for j in range(first, last):
        row, mean, square, size = weight[j], moments[0, j], moments[1, j], np.float32(0)
        _add_extra(partial, extra, slots[j])
        terms, parallel = _all_but_four(partial, sums, j), along[j]
        for c in range(len(row)):
            g = partial[c] + _at(terms, c) - parallel * row[c]
            m, v = beta1 * mean[c] + gain1 * g, beta2 * square[c] + gain2 * g * g
            w = row[c] - rate * m / (math.sqrt(v) + epsilon)
            mean[c], square[c], row[c], partial[c], size = m, v, w, 0, size + w * w
        if unit:
            shrink = np.float32(1 / max(math.sqrt(size), EPSILON))
            for c in range(len(row)):
                row[c] *= shrink


@_inlined
def _add_extra(partial: Array, extra: Array, slot: int) -> None:
    if slot >= 0:
        row = extra[slot]
        for c in range(len(partial)):
            partial[c] += row[c]


@_inlined
def _all_but_four(partial: Array, sums: Sums, j: int) -> Any:
    """Add the terms of row j to `partial`, but for the last four, which are left for the caller's own loop.

    Reading many rows at once hides the wait for each.
    """
    e, end = sums[0][j], sums[0][j + 1]
    while True:
        terms = _term(sums, e, end), _term(sums, e + 1, end), _term(sums, e + 2, end), _term(sums, e + 3, end)
        e += 4
        if e >= end:
            return terms
        for c in range(len(partial)):
            partial[c] += _at(terms, c)


@_inlined
def _term(sums: Sums, e: int, end: int) -> tuple[Any, Array]:
    """A weight and a row. Past the end, the weight is zero and the row is one that was just read."""
    _, members, weights, rows = sums
    return weights[e] if e < end else np.float32(0), rows[members[max(0, min(e, end - 1))]]


@_inlined
def _at(terms: Any, c: int) -> Any:
    (p, w), (q, x), (r, y), (s, z) = terms
    return p * w[c] + q * x[c] + r * y[c] + s * z[c]


@_inlined
def _dot(left: Array, right: Array) -> Any:
    total = np.float32(0)
    for c in range(len(left)):
        total += left[c] * right[c]
    return total
