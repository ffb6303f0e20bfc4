"""Products with a code that has `k` entries a row, at a cost that grows with `k` and not with its width."""

from dataclasses import dataclass, replace
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

_GROUP = 4  # columns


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
        keys, order = (indices.flatten() * 2**32 - bits).sort(stable=True)
        firsts = torch.arange(width, device=keys.device) * 2**32 - 2**31
        return cls(indices, width, order, torch.searchsorted(keys, firsts))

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
        values, indices = largest(dense, k)
    pattern = Pattern.of(values, indices, len(weight))
    return SparseCode(_Encode.apply(values, weight, bias, inputs, pattern).relu(), pattern), dense


def largest(dense: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """`dense.topk(k)` in any order. The `k` largest lie in the `k` groups of columns with the largest maxima."""
    n_groups = dense.shape[1] // _GROUP
    if not dense.is_cpu or dense.shape[1] % _GROUP or n_groups < 8 * k:
        return dense.topk(k, sorted=False)
    _, best = largest(dense.view(len(dense), _GROUP, n_groups).amax(1), k)
    columns = (best[:, None] + n_groups * torch.arange(_GROUP)[:, None]).flatten(1)
    values, places = dense.gather(1, columns).topk(k, sorted=False)
    return values, columns.gather(1, places)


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
        bias = gradient.new_zeros(pattern.width).index_add_(0, pattern.indices.flatten(), gradient.flatten())
        return None, pattern.transposed_product(gradient, inputs), bias, None, None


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
