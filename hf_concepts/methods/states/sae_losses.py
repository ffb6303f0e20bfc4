"""The paper's reconstruction and revival losses, with their gradients written out.

Left to autograd, their element-wise steps cost as much as the encoder's product. tests/test_sae.py holds
both equal to the plain formulas.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

EPSILON = 1e-6
_MAX_EXPONENT = 30.0  # its square, summed over every latent, stays finite in float32


def distance_to_mean(rows: Tensor) -> Tensor:
    """`[n, 1]`. Errors are divided by it, and not by its square: the published weights are tuned for that."""
    return (rows - rows.mean(0)).norm(dim=1, keepdim=True) + EPSILON


def reconstruction_loss(hidden: Tensor, rebuilt: Tensor, scale: Tensor, spread: Tensor) -> tuple[Tensor, Tensor]:
    """The mean of ‖r‖² / spread, and the residuals r = hidden − rebuilt / scale, which carry no gradient."""
    with torch.no_grad():
        residual = torch.addcmul(hidden, rebuilt, -1 / scale)
        value = (residual.norm(dim=1, keepdim=True).square() / spread).mean()
    return _KnownLoss.apply(value, rebuilt, residual, -2 / len(hidden) / (scale * spread)), residual


def ghosts(dead: Tensor, inputs: Tensor, dense: Tensor, encoder: Tensor, bias: Tensor, decoder: Tensor) -> Tensor:
    """What the `dead` latents decode to, through an exponential of their pre-activations in `dense`."""
    if not dead.is_cpu:  # listing the dead would make a GPU wait in every step, so the living are masked
        return _Exponential.apply(dense.masked_fill(~dead, -torch.inf), encoder, bias, inputs) @ decoder
    rows = dead.nonzero()[:, 0]
    encoder, decoder = (F.embedding(rows, weight, sparse=True) for weight in (encoder, decoder))
    return _Exponential.apply(dense.index_select(1, rows), encoder, bias[rows], inputs) @ decoder


def revival_loss(ghost: Tensor, residual: Tensor, spread: Tensor) -> Tensor:
    """Ghost gradients: `ghost`, scaled to half the residual's norm, is asked to explain the residual.

    With q its squared miss over the residuals' own spread, and e the summand of the reconstruction loss,
    this is the mean of q · e / (q + ε), where only the first factor has a gradient.
    """
    with torch.no_grad():
        scale = residual.norm(dim=1, keepdim=True) / (2 * ghost.norm(dim=1, keepdim=True) + EPSILON)
        miss = (ghost * scale).sub_(residual)
        pull = residual.square().mul_(miss).div_(torch.addcmul(EPSILON * distance_to_mean(residual), miss, miss))
        value = (miss.mul_(pull).mean(1, keepdim=True) / spread).mean()
    return _KnownLoss.apply(value, ghost, pull, 2 / ghost.numel() * scale / spread)


class _KnownLoss(torch.autograd.Function):
    """A loss whose value is known, and whose gradient for `rows` is `direction` times each row's `factor`."""

    @staticmethod
    def forward(ctx: Any, value: Tensor, rows: Tensor, direction: Tensor, factor: Tensor) -> Tensor:
        ctx.save_for_backward(direction, factor)
        return value.clone()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        direction, factor = ctx.saved_tensors
        return None, direction * (gradient * factor), None, None


class _Exponential(torch.autograd.Function):
    """The capped exponential of `known`, which is `inputs @ weight.T + bias`, with its gradient for those two."""

    @staticmethod
    def forward(ctx: Any, known: Tensor, weight: Tensor, bias: Tensor, inputs: Tensor) -> Tensor:
        result = known.clamp(max=_MAX_EXPONENT).exp_()
        ctx.save_for_backward(known, result, inputs)
        return result

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        known, result, inputs = ctx.saved_tensors
        gradient = (gradient * result).masked_fill_(known > _MAX_EXPONENT, 0)
        return None, gradient.T @ inputs, gradient.sum(0), None
