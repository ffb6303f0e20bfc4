"""The sparse autoencoder's step on a CPU, in which the gradients of its two matrices are never stored.

Each is a few outer products a row. The backward pass notes their factors, and `kernels.adam` sums a row's just as
it updates that row. tests/test_compiled_step.py holds the result equal to that of plain torch.
"""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from ..modeling.updater import Updater
from . import kernels
from .sae_losses import EPSILON
from .sparse import Pattern, SparseCode

if TYPE_CHECKING:
    from .sae import SparseAutoencoder


@dataclass(frozen=True)
class _Factors:
    """The gradient `Zᵀ @ rows`, where `Z` holds `weights` `[n, k]` in `pattern`."""

    pattern: Pattern
    weights: Tensor
    rows: Tensor
    norms: Tensor | float  # of the rows, [n, 1]
    dots: Tensor | None = None  # of each row with its latents' own, [n, k], if those must stay unit


class CompiledStep(Updater):
    """Stands in for `top_k_code`, `reconstruction_loss`, the two projections and Adam."""

    model: "SparseAutoencoder"

    def __init__(self, model: "SparseAutoencoder", clip: float | None) -> None:
        super().__init__(model, clip)
        self.matrices = {"encoder": model.encoder, "decoder": model.decoder}
        self.moments = {name: np.zeros((2, *weight.shape), np.float32) for name, weight in self.matrices.items()}
        self.factors: dict[str, _Factors] = {}
        self.steps = 0

    def top_k_code(self, inputs: Tensor) -> tuple[SparseCode, Tensor]:
        model = self.model
        dense, values = inputs @ model.encoder.detach().T, inputs.new_empty(len(inputs), model.config.k)
        indices = torch.empty_like(values, dtype=torch.int64)
        kernels.run(kernels.top_k, *_arrays(dense, model.encoder_bias, values, indices))
        pattern = Pattern.of(values, indices, dense.shape[1])
        return SparseCode(_Encode.apply(values, model.encoder_bias, inputs, pattern, self).relu(), pattern), dense

    def reconstruction_loss(self, hidden: Tensor, code: SparseCode, scale: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The loss, the residuals, and each state's distance to the mean."""
        shrink = (1 / scale).expand(len(hidden), 1)
        return _Reconstruct.apply(code.values, self.model.decoder_bias, hidden, shrink, code.pattern, self)

    @torch.no_grad()
    def step(self, learning_rate: float) -> None:
        weights, gradients, bounds = {}, {}, []
        for name, weight in self.matrices.items():
            weights[name] = weight.detach().numpy()
            gradients[name], bound = _gradient(weight, self.factors.pop(name))
            bounds.append(bound)
            weight.grad = None
        others, shrink = [p.grad for p in self.parameters if p.grad is not None], 1.0
        rest = float(torch.nn.utils.get_total_norm(others))
        if self.clip is not None and math.hypot(rest, *bounds) > self.clip:
            norm = math.hypot(rest, *(_norm(weights[name], gradients[name]) for name in weights))
            shrink = min(1.0, self.clip / (norm + 1e-6))
            for gradient in others:
                gradient.mul_(shrink)
        self.adam(learning_rate)
        self.steps += 1
        (beta1, beta2), epsilon = self.optimizer.defaults["betas"], self.optimizer.defaults["eps"]
        first, second = 1 - beta1**self.steps, math.sqrt(1 - beta2**self.steps)  # Adam's corrections
        gains = (1 - beta1) * shrink, (1 - beta2) * shrink**2
        settings = torch.tensor([beta1, beta2, *gains, learning_rate * second / first, epsilon * second]).float()
        for name, rows in weights.items():
            kernels.run(kernels.adam, rows, gradients[name], self.moments[name], settings.numpy(), name == "decoder")

    def close(self) -> None:
        self.model.compiled = None


def _gradient(weight: Tensor, factors: _Factors) -> tuple[kernels.Gradient, float]:
    """A matrix's whole gradient, and a cheap upper bound on its norm that mostly settles whether to clip."""
    pattern = factors.pattern
    sizes = pattern.totals(factors.weights.abs() * factors.norms)
    along = torch.zeros_like(sizes) if factors.dots is None else pattern.totals(factors.weights * factors.dots)
    extra, slots = weight.new_empty(0, weight.shape[1]), torch.full((len(weight),), -1)
    if weight.grad is not None:  # revival's, which is sparse: the rows of the dead
        revival = weight.grad.coalesce()
        dead, extra = revival.indices()[0], revival.values()
        slots[dead] = torch.arange(len(dead))
        sizes.index_add_(0, dead, extra.norm(dim=1))
        if factors.dots is not None:
            along.index_add_(0, dead, torch.linalg.vecdot(extra, weight.index_select(0, dead)))
    order = pattern.order.numpy()
    starts, weights = np.append(pattern.starts.numpy(), len(order)), factors.weights.numpy().take(order)
    rows, *others = _arrays(factors.rows, extra, slots, along)
    gradient: Any = (starts, order // pattern.indices.shape[1], weights, rows), *others
    return gradient, float(sizes.norm())


def _norm(weight: kernels.Array, gradient: kernels.Gradient) -> float:
    squares = np.empty(len(weight))
    kernels.run(kernels.squared_norms, weight, gradient, squares)
    return math.sqrt(squares.sum())


def _arrays(*tensors: Tensor) -> Any:
    return tuple(tensor.detach().contiguous().numpy() for tensor in tensors)


class _Encode(torch.autograd.Function):
    """Gives pre-activations that are already worked out their gradient."""

    @staticmethod
    def forward(ctx: Any, values: Tensor, bias: Tensor, inputs: Tensor, pattern: Pattern, step: CompiledStep) -> Tensor:
        ctx.kept = inputs, pattern, step
        return values.clone()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        inputs, pattern, step = ctx.kept
        norms = math.sqrt(inputs.shape[1]) if step.model.config.normalize else inputs.norm(dim=1, keepdim=True)
        step.factors["encoder"] = _Factors(pattern, gradient, inputs, norms)
        return None, pattern.totals(gradient), None, None, None


class _Reconstruct(torch.autograd.Function):
    """Of its three results, only the loss has a gradient."""

    @staticmethod
    def forward(
        ctx: Any, values: Tensor, bias: Tensor, hidden: Tensor, shrink: Tensor, pattern: Pattern, step: CompiledStep
    ) -> tuple[Tensor, Tensor, Tensor]:
        residual, dots, squares = (values.new_empty(shape) for shape in (hidden.shape, values.shape, (2, len(hidden))))
        starts = torch.arange(0, values.numel() + 1, values.shape[1])
        code = _arrays(starts, pattern.indices.flatten(), values.flatten(), step.model.decoder)
        states, outputs = _arrays(hidden, shrink.flatten(), hidden.mean(0)), _arrays(dots.view(-1), squares)
        kernels.run(kernels.residuals, residual.numpy(), states, *_arrays(bias), code, *outputs)
        norms, distances = squares.sqrt()[:, :, None]
        spread = distances + EPSILON
        ctx.save_for_backward(values, residual)
        ctx.kept = dots, norms, -2 / len(hidden) * shrink / spread, pattern, step
        ctx.mark_non_differentiable(residual, spread)
        ctx.set_materialize_grads(False)
        return (norms.square() / spread).mean(), residual, spread

    @staticmethod
    def backward(ctx: Any, gradient: Tensor, *_: None) -> tuple[Tensor | None, ...]:
        (values, residual), (dots, norms, factor, pattern, step) = ctx.saved_tensors, ctx.kept
        factor = gradient * factor
        step.factors["decoder"] = _Factors(pattern, factor * values, residual, norms, dots)
        return factor * dots, factor[:, 0] @ residual, None, None, None, None
