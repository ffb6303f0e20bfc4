"""Products with a code that has `k` entries a row, at a cost that grows with `k` and not with its width."""

from dataclasses import dataclass, replace
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor


@dataclass(frozen=True)
class Pattern:
    """Which of `width` latents each row holds.

    Attributes:
        indices: The latents, `[n, k]`.
        order: The flat entries by latent, and within a latent from the largest down.
        starts: Where each latent's run starts in `order`.
    """

    indices: Tensor
    width: int
    order: Tensor
    starts: Tensor

    @classmethod
    def of(cls, values: Tensor, indices: Tensor, width: int) -> "Pattern":
        # One sort does both: a non-negative float32 orders as its bits do.
        bits = values.flatten().float().view(torch.int32).clamp(min=0)
        keys = indices.flatten() * 2**32 - bits
        order = torch.from_numpy(keys.numpy().argsort()) if keys.is_cpu else keys.argsort(stable=True)  # the quicker
        firsts = torch.arange(width, device=keys.device) * 2**32 - 2**31
        return cls(indices, width, order, torch.searchsorted(keys.index_select(0, order), firsts))

    def totals(self, values: Tensor) -> Tensor:
        """Each latent's sum of `values` `[n, k]`."""
        return values.new_zeros(self.width).index_add_(0, self.indices.flatten(), values.flatten())

    def transposed_product(self, values: Tensor, rows: Tensor) -> Tensor:
        """`Zᵀ @ rows`, `[width, d]`, where `Z` holds `values` in this pattern."""
        members, weights = self.order // self.indices.shape[1], values.flatten().index_select(0, self.order)
        return F.embedding_bag(members, rows, self.starts, mode="sum", per_sample_weights=weights)


@dataclass(frozen=True)
class SparseCode:
    """Non-negative `values` `[n, k]` at a pattern's places."""

    values: Tensor
    pattern: Pattern

    def columns(self, count: int) -> Tensor:
        """The first `count` latents, dense."""
        slots = self.pattern.indices.clamp(max=count)
        return self.values.new_zeros(len(slots), count + 1).scatter_add(1, slots, self.values)[:, :count]

    def detached_below(self, count: int) -> "SparseCode":
        """The same code, with no gradient through the first `count` latents."""
        return replace(self, values=torch.where(self.pattern.indices < count, self.values.detach(), self.values))

    def times(self, matrix: Tensor) -> Tensor:
        """`Z @ matrix`, `[n, d]`."""
        # Embedding bag's own gradient is quick for the values, and slow for the matrix.
        product = F.embedding_bag(self.pattern.indices, matrix.detach(), mode="sum", per_sample_weights=self.values)
        return _Decode.apply(product, matrix, self.values.detach(), self.pattern)

    def sum_beyond(self, keep: int) -> Tensor:
        """The sum of all the activations outside each latent's `keep` largest."""
        pattern, order = self.pattern, self.pattern.order
        places = torch.empty_like(order).scatter_(0, order, torch.arange(len(order), device=order.device))
        return (self.values * (places.view_as(self.values) - pattern.starts[pattern.indices] >= keep)).sum()


def top_k_code(inputs: Tensor, weight: Tensor, bias: Tensor, k: int) -> tuple[SparseCode, Tensor]:
    """`relu(topk(inputs @ weight.T + bias))`, and the dense pre-activations without a gradient.

    The code is differentiable in `weight` and `bias`, not in `inputs`.
    """
    with torch.no_grad():
        dense = F.linear(inputs, weight, bias)
        values, indices = dense.topk(k, sorted=False)
    pattern = Pattern.of(values, indices, len(weight))
    return SparseCode(_Encode.apply(values, weight, bias, inputs, pattern).relu(), pattern), dense


class _Encode(torch.autograd.Function):
    """Gives pre-activations that are already worked out their gradient."""

    @staticmethod
    def forward(ctx: Any, values: Tensor, weight: Tensor, bias: Tensor, inputs: Tensor, pattern: Pattern) -> Tensor:
        ctx.save_for_backward(inputs)
        ctx.pattern = pattern
        return values.clone()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (inputs,), pattern = ctx.saved_tensors, ctx.pattern
        return None, pattern.transposed_product(gradient, inputs), pattern.totals(gradient), None, None


class _Decode(torch.autograd.Function):
    """Gives a product that is already worked out its gradient for the matrix."""

    @staticmethod
    def forward(ctx: Any, product: Tensor, matrix: Tensor, values: Tensor, pattern: Pattern) -> Tensor:
        ctx.save_for_backward(values)
        ctx.pattern = pattern
        return product.view_as(product)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        return gradient, ctx.pattern.transposed_product(ctx.saved_tensors[0], gradient), None, None
