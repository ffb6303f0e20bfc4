"""The TopK sparse autoencoder that ClassifSAE extends."""

import math
from collections.abc import Callable
from typing import Any, ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...data.activations import Activations
from ...modeling.config import MAX_WEIGHTS, ConceptConfig, setting
from ...modeling.model import Batch, ConceptModel
from ...modeling.training import train
from .sae_losses import EPSILON, distance_to_mean, ghosts, reconstruction_loss, revival_loss
from .sparse import SparseCode, top_k_code

_PAPER_ROWS = 10_000_000


class SAEConfig(ConceptConfig):
    """Attributes:
    n_latents: The width of the code, whose first `n_concepts` are the concepts. By default 2d.
    k: The latents that are kept for each text.
    normalize: Scale each state to the norm √d on the way in, and back on the way out.
    steps: By default, as many as show the model ten million rows.
    dead_after: The steps without firing after which a latent is revived by ghost gradients.
    """

    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "paper": {
            "k": 10,
            "normalize": True,
            "batch_size": 500,
            "learning_rate": 5e-5,
            "final_learning_rate": 5e-7,
            "reconstruction_weight": 1.0,
        }
    }

    n_latents: int | None = setting(None, 1)
    k: int | None = setting(None, 1)
    normalize: bool | None = None
    steps: int | None = setting(None, 1)
    batch_size: int | None = setting(None, 2)
    learning_rate: float | None = setting(None)
    final_learning_rate: float | None = setting(None)
    reconstruction_weight: float | None = setting(None)
    dead_after: int = setting(100, 0)

    def complete(self) -> None:
        assert self.k is not None and self.batch_size is not None
        if self.n_latents is None:
            self.n_latents = max(2 * self.hidden_size, self.n_concepts)
        most = MAX_WEIGHTS // self.hidden_size
        if not self.n_concepts <= self.n_latents <= most:
            raise ValueError(f"n_latents is {self.n_latents}. It must lie between n_concepts and {most:,}.")
        self.k = min(self.k, self.n_latents)
        if self.steps is None and self.preset == "paper":
            self.steps = max(1, _PAPER_ROWS // self.batch_size)


class SparseAutoencoder(ConceptModel):
    """With s = √d/‖h‖ if the config normalises, and 1 otherwise:

        z = gain · relu(topk(encoder · s·h + encoder_bias))        ĥ = (z · decoder + decoder_bias) / s

    Each row of `decoder` is a latent's unit direction. `gain` is 1 while training; a recipe that trains
    in another space uses it to keep those rows unit without changing which latents win.
    """

    gain: Tensor

    def __init__(self, config: SAEConfig) -> None:
        super().__init__(config)
        latents, width = self.config.n_latents, config.hidden_size
        self.encoder = nn.Parameter(torch.empty(latents, width))
        self.encoder_bias = nn.Parameter(torch.empty(latents))
        self.decoder = nn.Parameter(torch.empty(latents, width))
        self.decoder_bias = nn.Parameter(torch.empty(width))
        self.register_buffer("gain", torch.empty(latents))
        self.idle_steps: Tensor | None = None  # since each latent last fired; only while training

    @torch.no_grad()
    def reset(self, generator: torch.Generator) -> None:
        self.encoder.copy_(uniform(self.encoder.shape, math.sqrt(6 / self.config.hidden_size), generator))
        self.decoder.copy_(F.normalize(self.encoder, dim=1))
        self.encoder_bias.zero_()
        self.decoder_bias.zero_()
        self.gain.fill_(1)
        self.idle_steps = None

    def encode(self, hidden: Tensor) -> Tensor:
        count = self.config.n_concepts
        dense = F.linear(self._scaled(hidden), self.encoder, self.encoder_bias)
        kept = torch.zeros_like(dense, dtype=torch.bool).scatter_(1, dense.topk(self.config.k).indices, True)
        return dense[:, :count].relu() * kept[:, :count] * self.gain[:count]

    def preactivations(self, hidden: Tensor) -> Tensor:
        count = self.config.n_concepts
        return F.linear(self._scaled(hidden), self.encoder[:count], self.encoder_bias[:count]) * self.gain[:count]

    def decode(self, concepts: Tensor, norm: Tensor | None = None) -> Tensor:
        count = self.config.n_concepts
        rebuilt = self.as_input(concepts, count) @ self.decoder[:count] + self.decoder_bias
        if not self.config.normalize:
            return rebuilt
        if norm is None:
            raise ValueError("This model needs the states' norms to decode: pass norm=hidden.norm(dim=1).")
        return rebuilt / self._scale(torch.as_tensor(norm).to(rebuilt))

    def learn(self, data: Activations, tail: Callable[[Tensor], Tensor] | None, generator: torch.Generator) -> None:
        names = ("steps", "batch_size", "learning_rate", "final_learning_rate")
        train(self, data.hidden, data.logits, generator, clip=1.0, **{n: getattr(self.config, n) for n in names})

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        inputs = self._scaled(batch.hidden)
        code, dense = top_k_code(inputs, self.encoder, self.encoder_bias, self.config.k)
        return self.code_losses(batch, code, inputs, dense)

    def code_losses(self, batch: Batch, code: SparseCode, inputs: Tensor, dense: Tensor) -> dict[str, Tensor]:
        """The losses of a batch whose code, scaled inputs and pre-activations are worked out."""
        hidden, weight = batch.hidden, self.config.reconstruction_weight
        scale = self._scale(hidden.norm(dim=1)) if self.config.normalize else hidden.new_ones(1)
        spread = distance_to_mean(hidden)
        error, residual = reconstruction_loss(hidden, code.times(self.decoder) + self.decoder_bias, scale, spread)
        terms = {"reconstruction": weight * error}
        if (dead := self._dead(code)) is not None:
            ghost = ghosts(dead, inputs, dense, self.encoder, self.encoder_bias, self.decoder)
            terms["revival"] = weight * revival_loss(ghost, residual, spread) * dead.any()
        return terms

    def project_gradients(self) -> None:
        gradient = self.decoder.grad
        assert gradient is not None
        along = torch.linalg.vecdot(gradient, self.decoder)
        gradient.addcmul_(self.decoder, along[:, None], value=-1)

    def project_weights(self) -> None:
        self.decoder.div_(self.decoder.norm(dim=1, keepdim=True).clamp_(min=EPSILON))

    def _dead(self, code: SparseCode) -> Tensor | None:
        """Which latents were dead before this batch; None if that is known to be none."""
        if self.idle_steps is None:
            self.idle_steps = torch.zeros_like(self.gain)
        dead = self.idle_steps > self.config.dead_after
        self.idle_steps = (self.idle_steps + 1) * (code.pattern.totals(code.values.detach()) == 0)
        return None if dead.is_cpu and not dead.any() else dead

    def _scaled(self, hidden: Tensor) -> Tensor:
        hidden = self.as_input(hidden)
        return hidden * self._scale(hidden.norm(dim=1)) if self.config.normalize else hidden

    def _scale(self, norm: Tensor) -> Tensor:
        return math.sqrt(self.config.hidden_size) / norm.clamp(min=1e-12)[:, None]


def uniform(shape: torch.Size, bound: float, generator: torch.Generator) -> Tensor:
    return torch.empty(shape).uniform_(-bound, bound, generator=generator)
