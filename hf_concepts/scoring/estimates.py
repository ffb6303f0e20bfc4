"""The mean of what an edit does over every text, from real edits of some and a forecast for all.

This is prediction-powered inference (Angelopoulos et al., 2023): the forecast's errors on a random sample correct its
mean, so a poor forecast widens the interval and does not move it. The sample is thickest where it is least sure.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit, logit
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import Ridge

from ..data.arrays import Array

_PILOT = 0.2  # of the real edits are drawn evenly, to learn where the forecast errs
_FOLDS, _CENTRES, _GAMMA, _PENALTY = 5, 100, 0.04, 0.3
_FLOOR = 0.1  # of the mean variance is added to each edit's, so that any may be drawn


@dataclass(frozen=True)
class Cases:
    """`m` edits in a random order, and what is known without making them.

    Attributes:
        groups: Whose mean each counts towards, `[m]`.
        classes: The few classes `[m, k]` that each may well move, with the `features` `[m, k, f]` of each.
        before: Those classes' probabilities, or if `is_score` the scores.
        add_up: Whether an edit's changes sum to zero over the classes.
    """

    groups: Array
    classes: Array
    features: Array
    before: Array
    n_classes: int
    is_score: bool
    add_up: bool


def means(cases: Cases, edit: Callable[[Array], Array], each: int) -> tuple[pd.DataFrame, pd.DataFrame, pd.Series]:
    """By group: the mean change in each class, its standard error, and the number of real edits, about `each` at most.

    The error is that of the mean over these cases, and never less than a plain mean of them all would have.
    `edit` makes the cases of some indices, and returns their changes `[indices, classes]`.
    """
    groups = pd.Series(cases.groups)
    place, size = groups.groupby(groups).cumcount().to_numpy(), groups.groupby(groups).transform("size").to_numpy()
    n_pilot = max(2, round(_PILOT * each))
    made, chance = (place < n_pilot) | (size <= each), np.ones(len(groups))
    real = np.zeros((len(groups), cases.n_classes))
    real[made] = edit(np.flatnonzero(made))
    forecast, doubt = np.zeros_like(real), np.zeros_like(real)
    if (rest := ~made).any():
        basis = _basis(cases.features)
        doubt = _forecast(cases, basis, real, made, place % _FOLDS)[1].sum(1)
        spread = pd.Series(np.sqrt(doubt + _FLOOR * doubt.mean() + 1e-12))[rest]
        chance[rest] = spread.groupby(groups).transform(_chances, each - n_pilot)
        drawn = rest & (np.random.default_rng(0).random(len(groups)) < chance)
        real[drawn] = edit(np.flatnonzero(drawn))
        forecast, doubt = _forecast(cases, basis, real, made := made | drawn, place % _FOLDS)
    chance, weight = chance[:, None], (made / chance)[:, None]

    def total(values: Array) -> pd.DataFrame:
        return pd.DataFrame(values).groupby(cases.groups).sum()

    count = total(np.ones_like(real))
    mean = total(forecast + weight * (real - forecast)) / count
    squares = total(forecast**2 + weight * (real**2 - forecast**2))
    between = (squares - count * mean**2).clip(lower=0) / (count - 1) / count
    # Most edits change little and a few a great deal, so a sample with no surprise says too little by itself.
    seen, expected = (total((1 - chance) / chance * each) for each in (weight * (real - forecast) ** 2, doubt))
    error = np.maximum(between, (seen + expected) / 2 / count**2) ** 0.5
    return mean, error, pd.Series(made).groupby(cases.groups).sum()


def _chances(spread: pd.Series, count: int) -> pd.Series:
    """Chances in proportion to `spread`, of 1 at most, that add up to about `count`."""
    for _ in range(4):
        spread = (spread * count / spread.sum()).clip(upper=1)
    return spread


def _forecast(cases: Cases, basis: Array, real: Array, made: Array, folds: Array) -> tuple[Array, Array]:
    """Each case's changes `[m, classes]`, from the made ones of other folds, and the squared errors to expect.

    A kernel ridge foretells the shift in log odds, and the spread of its errors turns that into one of probability.
    """
    link, back = (np.asarray, np.asarray) if cases.is_score else (_log_odds, expit)
    start = link(cases.before)
    known = link(cases.before + np.take_along_axis(real, cases.classes, 1)) - start
    shift = np.zeros_like(known)
    for fold in range(_FOLDS):
        if (own := folds == fold).any() and (others := made & ~own).any():
            ridge = Ridge(_PENALTY).fit(np.concatenate(basis[others]), known[others].ravel())
            shift[own] = basis[own] @ ridge.coef_ + ridge.intercept_
    errors = np.quantile((known - shift)[made], np.linspace(0.01, 0.99, 33))
    after = back((start + shift)[..., None] + errors)
    guess = after.mean(2) - cases.before
    forecast, doubt = np.zeros_like(real), np.zeros_like(real)
    np.put_along_axis(forecast, cases.classes, guess - guess.mean(1, keepdims=True) * cases.add_up, 1)
    np.put_along_axis(doubt, cases.classes, after.var(2), 1)
    return forecast, doubt


def _basis(features: Array) -> Array:
    """The features in a Gaussian kernel's space. Unlike trees, that does not jump with the last digits of a logit."""
    flat = np.concatenate(features)
    flat = (flat - flat.mean(0)) / (flat.std(0) + 1e-3)
    kernel = Nystroem(gamma=_GAMMA, n_components=min(_CENTRES, len(flat)), random_state=0).fit(flat.astype(float))
    parts = np.array_split(flat, 1 + len(flat) // 10_000)
    return np.concatenate([kernel.transform(part.astype(float)).astype("float32") for part in parts]).reshape(
        *features.shape[:2], -1
    )


def _log_odds(chances: Array) -> Array:
    return np.asarray(logit(chances.clip(1e-5, 1 - 1e-5)))
