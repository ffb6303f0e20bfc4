"""The space in which the default recipe trains: what decides the label, then the rest of the state."""

from dataclasses import dataclass

import torch
from sklearn.utils.extmath import randomized_svd
from torch import Tensor

COMPONENTS = 100  # principal components of what the logits leave unexplained
WHITENING = 0.25  # 0 keeps their variances, and 1 makes them equal
DECISION_WEIGHT = 0.2  # the variance of each decision axis, where the components have 1 together
OUTLIER = 5.0  # no coordinate of the state may spread more than this many times the median one
_EXACT_UP_TO = 1024  # rows or columns; beyond both, the cost of all the principal axes outgrows the width
_SKETCHED, _SEARCHED = 256, 768  # the axes that are then found for their variance, and at most for the logits
_NOISE = 1e-6  # variances this far below the largest are rounding


@dataclass(frozen=True)
class Space:
    """Coordinates `x = (h - mean) @ forward`, uncorrelated and with a mean squared norm of 1.

    `x @ back + mean` is the least-squares estimate of the state, and `x @ to_logits + mean_logits` that
    of the logits. The maps are float64, since states may have any scale.
    """

    mean: Tensor
    forward: Tensor
    back: Tensor
    to_logits: Tensor
    mean_logits: Tensor
    n_decision: int  # the first so many coordinates span what predicts the logits

    def project(self, hidden: Tensor) -> Tensor:
        return ((hidden - self.mean) @ self.forward).float()


def fit_space(hidden: Tensor, logits: Tensor) -> Space:
    """The space for states `[n, d]`, which this overwrites, and their logits `[n, outputs]`.

    The decision gets a set share of the variance, however little it has in the states. A fine-tuned
    encoder gives it most of theirs and a frozen one a sliver, yet both then pose the same problem.
    """
    mean, unit = _standardise(hidden)
    mean_logits = logits.double().mean(0)
    targets = logits - mean_logits
    if min(hidden.shape) <= _EXACT_UP_TO:
        (variances, axes), unseen = _principal_axes(hidden), mean.new_zeros(0)
    else:
        variances, axes, unseen = _useful_axes(hidden, targets.float())
    # From here on, everything is in the coordinates of `axes`, where the covariance is diagonal.
    covariance = axes.T @ (hidden.T @ targets.float()).double() / len(hidden)
    weights = _ridge(variances, covariance, targets.square().sum(1).mean(), len(hidden), unseen)
    decision_variances, decision = _uncorrelated(weights, variances, variances.new_zeros(()))
    explained = variances[:, None] * decision / decision_variances
    leading = torch.eye(len(variances), min(len(variances), 2 * COMPONENTS + decision.shape[1]), dtype=axes.dtype)
    rest_variances, rest = _uncorrelated(leading - decision @ (explained.T @ leading), variances, variances[0])
    rest_variances, rest = rest_variances[:COMPONENTS], rest[:, :COMPONENTS]

    flattened = rest_variances ** (1 - WHITENING)
    shares = torch.cat([DECISION_WEIGHT * decision_variances / decision_variances.mean(), flattened / flattened.sum()])
    shares /= shares.sum()
    forward = torch.cat([decision, rest], 1) * (shares / torch.cat([decision_variances, rest_variances])).sqrt()
    back = (variances[:, None] * forward / shares).T
    return Space(
        mean, axes @ forward / unit[:, None], back @ axes.T * unit, back @ weights, mean_logits, decision.shape[1]
    )


def half_whitened(centred: Tensor, count: int) -> Tensor:
    """Up to `count` principal axes `[count, d]`, each divided by the root of its spread beside the first's."""
    _, sizes, axes = (torch.tensor(p.copy()) for p in randomized_svd(centred.numpy(), count, n_iter=5, random_state=0))
    return axes * (sizes / sizes[0].clamp(min=1e-12)).clamp(min=1e-3)[:, None] ** -0.5


def _standardise(hidden: Tensor) -> tuple[Tensor, Tensor]:
    """Centre and scale in place, and return the mean and each coordinate's unit.

    All share one unit but the few massive coordinates that language models have, which would hide the rest.
    """
    mean = sum(chunk.double().sum(0) for chunk in hidden.split(1024)) / torch.tensor(len(hidden))
    spread = torch.stack([(chunk - mean).square().sum(0) for chunk in hidden.split(1024)]).sum(0)
    spread = (spread / len(hidden)).sqrt()
    if not spread.any():
        raise ValueError("Nearly every text has the same state. Remove the repeated texts.")
    unit = (spread / OUTLIER).clamp(min=spread[spread > _NOISE * spread.max()].median())
    for chunk in hidden.split(1024):
        chunk.copy_((chunk - mean) / unit)
    return mean, unit


def _principal_axes(centred: Tensor) -> tuple[Tensor, Tensor]:
    """The variances, largest first, and their unit axes `[d, rank]`, from the smaller of the two Gram matrices."""
    n, width = centred.shape
    gram = centred.T @ centred if n >= width else centred @ centred.T
    variances, axes = _leading(gram.double() / n, gram.new_zeros(()))
    return variances, axes if n >= width else centred.double().T @ axes / (n * variances).sqrt()


def _useful_axes(centred: Tensor, targets: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """`_principal_axes` within a subspace, in time linear in the width; and the other variances, taken as equal.

    The subspace holds the leading axes, by a randomised power iteration, and a Krylov space of what they leave of
    `targets`. Ridge solutions lie near that, however little variance the decision has.
    """
    n, width = centred.shape
    basis = centred.T @ torch.randn(n, _SKETCHED, generator=torch.Generator().manual_seed(0))
    basis = torch.linalg.qr(centred.T @ (centred @ torch.linalg.qr(basis).Q)).Q
    scores = [centred @ basis]
    pull = targets - scores[0] @ torch.linalg.lstsq(scores[0], targets, driver="gelsd").solution
    for _ in range(min(32, max(2, _SEARCHED // targets.shape[1]))):
        # With the thin factor on the left, these products are several times as fast.
        block = _new_directions((pull.T.contiguous() @ centred).T, basis)
        if not block.shape[1] or basis.shape[1] + block.shape[1] > min(n, width):
            break
        basis, pull = torch.cat([basis, block], 1), (block.T.contiguous() @ centred.T).T
        scores.append(pull)
    variances, axes = _principal_axes(torch.cat(scores, 1))
    left = sum(chunk.square().sum().double() for chunk in centred.split(1024)) / n - variances.sum()
    count = min(n, width) - len(variances)
    return variances, basis.double() @ axes, (left.clamp(min=0) / max(1, count)).expand(count)


def _new_directions(block: Tensor, basis: Tensor) -> Tensor:
    """Orthonormal columns for what `block` adds to `basis`. What shrinks again in a second round was rounding."""
    for least in (0.0, 0.5):
        rest = (block - basis @ (basis.T @ block)).double()
        values, vectors = torch.linalg.eigh(rest.T @ rest)
        keep = values > (_NOISE * values[-1:]).clamp(min=least)
        block = (rest @ vectors[:, keep] / values[keep].sqrt()).float()
    return block


def _uncorrelated(columns: Tensor, variances: Tensor, floor: Tensor) -> tuple[Tensor, Tensor]:
    """Rotate the linear read-outs in `columns` to their principal axes: the variances, and the new read-outs."""
    values, rotation = _leading(columns.T @ (variances[:, None] * columns), floor)
    return values, columns @ rotation


def _leading(matrix: Tensor, floor: Tensor) -> tuple[Tensor, Tensor]:
    """Eigenvalues, largest first, and eigenvectors, less those that are noise beside the largest or `floor`."""
    values, vectors = torch.linalg.eigh(matrix)
    keep = values > _NOISE * torch.maximum(values[-1], floor)
    return values[keep].flip(0), vectors[:, keep].flip(1)


def _ridge(variances: Tensor, covariance: Tensor, total: Tensor, n: int, unseen: Tensor) -> Tensor:
    """Ridge weights `[rank, outputs]`, with the penalty that generalised cross-validation favours.

    A linear head is then recovered all but exactly, and logits that also depend on other tokens are not
    overfitted. `unseen` are the variances of any axes that were left out, which count as freedom too.
    """
    penalties = torch.cat([variances, unseen]).mean() * torch.logspace(-5, 2, 15, dtype=variances.dtype)[:, None]
    shrunk = variances + penalties
    kept = variances / shrunk
    error = total - (covariance.square().sum(1) * (2 - kept) / shrunk).sum(1)
    freedom = (1 - (kept.sum(1) + (unseen / (unseen + penalties)).sum(1) + 1) / n).clamp(min=1e-3)
    return covariance / shrunk[(error.clamp(min=_NOISE * total) / freedom**2).argmin(), :, None]
