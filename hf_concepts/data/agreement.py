"""Noticing labels that are numbered or named otherwise than the classifier's classes."""

import warnings

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment
from scipy.sparse import csgraph, csr_array

from .activations import Activations
from .chance import mcnemar
from .task import is_labelled

_CHANCE = 1e-3


def warn_of_mixed_up_labels(*parts: Activations) -> None:
    """Warn if the labels of these rows would plainly fit the predictions once some classes changed places."""
    known = [(part.labels, part.predictions) for part in parts if part.labels is not None]
    if not known:
        return
    labels, predicted = (np.concatenate([pair[side][is_labelled(pair[0])] for pair in known]) for side in (0, 1))
    classes = parts[0].classes
    if parts[0].task.is_multi_label:
        moves = _moved_columns(labels, predicted)
    else:
        moves = _moved_classes(labels, predicted, len(classes))
    if moves:
        shown = [f"{classes[a]!r} as {'its opposite' if a == b else repr(classes[b])}" for a, b in moves.items()]
        warnings.warn(
            f"The labels look inverted or permuted: the classifier mostly predicts {', '.join(shown[:6])}"
            f"{', ...' * (len(shown) > 6)}. Its classes are in the order {classes!r:.300}. If the labels count "
            "otherwise, map them, or every error rate will be wrong.",
            stacklevel=4,
        )


def _moved_classes(labels: NDArray[np.int64], predicted: NDArray[np.int64], n_classes: int) -> dict[int, int]:
    """The best matching of labels to predictions, in those of its cycles that beat the given one beyond doubt."""
    if not len(labels):
        return {}
    counts = csr_array((np.ones(len(labels)), (labels, predicted)), shape=(n_classes, n_classes))
    seen = np.union1d(labels, predicted)
    table = counts[seen][:, seen].toarray()
    rows, best = linear_sum_assignment(table + 0.5 * np.eye(len(seen)), maximize=True)
    cycles = csgraph.connected_components(csr_array((np.ones(len(seen)), (rows, best)), shape=table.shape))[1]
    moves: dict[int, int] = {}
    for cycle in np.unique(cycles[rows != best]):
        inside = np.flatnonzero((cycles == cycle) & table.any(1))
        moved, kept = table[inside, best[inside]], table[inside, inside]
        plain = moved.sum() >= 0.4 * table[inside].sum() and ((moved > kept).all() or moved.sum() >= 3 * kept.sum())
        if len(inside) > 1 and plain and mcnemar(moved.sum(), kept.sum()) < _CHANCE:
            moves |= dict(zip(seen[inside].tolist(), seen[best[inside]].tolist(), strict=True))
    return moves


def _moved_columns(labels: NDArray[np.int64], predicted: NDArray[np.int64]) -> dict[int, int]:
    """The label columns that follow another output, or that oppose their own and so map to themselves."""
    if len(labels) < 20:
        return {}
    ours, theirs = ((side - side.mean(0)) / side.std(0).clip(1e-9) for side in (labels, predicted))
    correlation = ours.T @ theirs / len(labels)
    own, best = correlation.diagonal(), linear_sum_assignment(correlation, maximize=True)[1]
    common = np.minimum(labels.sum(0), len(labels) - labels.sum(0)) >= 5
    moves = {}
    for column in np.flatnonzero(common & (own < 0.3)).tolist():
        if correlation[column, best[column]] > 0.6:
            moves[column] = int(best[column])
        elif own[column] < -0.6:
            moves[column] = column
    return moves
