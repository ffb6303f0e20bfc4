"""ConceptSHAP (Yeh et al., 2020): concept vectors from which the classifier's decision can be recovered."""

import warnings
from collections.abc import Callable
from typing import Any, ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...data.activations import Activations
from ...modeling.auto import register
from ...modeling.config import ConceptConfig, setting
from ...modeling.model import Batch, ConceptModel
from ...modeling.training import train

_EPOCHS = 100
_MIN_STEPS = 2000  # the vectors start at random, and need hundreds of steps just to reach the states
_SAMPLE = 4096
_SOFTENING = 1e-3


class ConceptSHAPConfig(ConceptConfig):
    """Attributes:
    threshold: The affinity, β, above which a concept is active.
    decoder_width: The width of the decoder's inner layer.
    steps: By default 100 epochs, and at least 2,000 steps.
    closeness_weight, diversity_weight: The weights of the two regularisers.
    """

    model_type = "conceptshap"
    presets: ClassVar[dict[str, dict[str, Any]]] = {"paper": {"threshold": 0.3}}

    threshold: float | None = setting(None, 0, 1)
    decoder_width: int = setting(512, 1, 16_384)
    steps: int | None = setting(None, 1)
    batch_size: int = setting(128, 4)
    learning_rate: float = setting(3e-4)
    closeness_weight: float = setting(0.1)
    diversity_weight: float = setting(0.5)


@register
class ConceptSHAP(ConceptModel):
    """With unit concept vectors c, and a concept's affinity being cos(h, c):

        z = shares of h·c among the concepts whose affinity exceeds β        ĥ = ‖h‖ · outer · relu(inner · z)

    The loss is the classifier's cross-entropy on ĥ against its own decision, less the affinity of each
    concept to the nearest quarter of the batch, plus the mean cosine between concepts.
    """

    config_class = ConceptSHAPConfig
    needs_tail = True

    def __init__(self, config: ConceptSHAPConfig) -> None:
        super().__init__(config)
        self.vectors = nn.Parameter(torch.empty(config.n_concepts, config.hidden_size))
        self.inner = nn.Parameter(torch.empty(config.decoder_width, config.n_concepts))
        self.outer = nn.Parameter(torch.empty(config.hidden_size, config.decoder_width))
        self.post_init()

    @torch.no_grad()
    def reset(self, generator: torch.Generator) -> None:
        for weight in (self.vectors, self.inner, self.outer):
            weight.copy_(torch.rand(weight.shape, generator=generator) - 0.5)

    def preactivations(self, hidden: Tensor) -> Tensor:
        """The cosine of each state with each concept."""
        return self.projections(F.normalize(self.as_input(hidden)))

    def affinities(self, hidden: Tensor) -> Tensor:
        """What the gate compares with the threshold, `[n, n_concepts]`."""
        return self.preactivations(hidden)

    def projections(self, hidden: Tensor) -> Tensor:
        return F.linear(self.as_input(hidden), F.normalize(self.vectors))

    def encode(self, hidden: Tensor) -> Tensor:
        return shares(self.projections(hidden) * (self.affinities(hidden) > self.config.threshold))

    def decode(self, concepts: Tensor, norm: Tensor | None = None) -> Tensor:
        if norm is None:
            raise ValueError("This model needs the states' norms to decode: pass norm=hidden.norm(dim=1).")
        rebuilt = self.unscaled(concepts)
        return rebuilt * torch.as_tensor(norm).to(rebuilt)[:, None]

    def unscaled(self, concepts: Tensor) -> Tensor:
        return F.linear(F.linear(self.as_input(concepts, self.config.n_concepts), self.inner).relu(), self.outer)

    def learn(self, data: Activations, tail: Callable[[Tensor], Tensor] | None, generator: torch.Generator) -> None:
        config = self.config
        steps = config.steps or max(_MIN_STEPS, _EPOCHS * (len(data) // config.batch_size))
        schedule = {"steps": steps, "batch_size": config.batch_size, "learning_rate": config.learning_rate}
        train(self, data.hidden, data.logits, generator, tail=tail, **schedule)
        concepts = self.encode_all(data.hidden[torch.randperm(len(data), generator=generator)[:_SAMPLE]])
        # Training reads the decoder's direction alone. This gives its length a meaning, and moves no direction.
        lengths = self.unscaled(concepts).norm(dim=1)
        if lengths.any():
            self.outer.div_(lengths[lengths > 0].median())
        if (bare := 1 - float(concepts.any(1).float().mean())) > 0.5:
            warnings.warn(
                f"No concept is active on {bare:.0%} of the training texts. Lower threshold "
                f"(it is {config.threshold:.3g}), or raise steps.",
                stacklevel=3,
            )

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        config, vectors = self.config, F.normalize(self.vectors)
        nearest = self.affinities(batch.hidden).topk(max(1, len(batch.hidden) // 4), dim=0).values
        overlap = vectors @ vectors.T - torch.eye(len(vectors), device=vectors.device)
        rebuilt = self.unscaled(self.encode(batch.hidden))
        return self.decoder_losses(batch, rebuilt, logits_of(rebuilt, batch)) | {
            "closeness": -config.closeness_weight * nearest.mean(),
            "diversity": config.diversity_weight * overlap.mean(),
        }

    def decoder_losses(self, batch: Batch, rebuilt: Tensor, logits: Tensor) -> dict[str, Tensor]:
        """The terms that read the decoder's output, and the classifier's logits for it."""
        return {"label": self.task.loss(logits, self.task.predict(batch.logits))}


def shares(values: Tensor) -> Tensor:
    """Each row over its sum plus 10⁻³.

    Where signs are mixed that sum can vanish. The divisor therefore takes only its sign from the sum, and
    its size from the magnitudes: the row points the same way, and stays bounded.
    """
    size = values.abs().sum(1, keepdim=True) + _SOFTENING
    return values / torch.where(values.sum(1, keepdim=True) + _SOFTENING < 0, -size, size)


def logits_of(rebuilt: Tensor, batch: Batch) -> Tensor:
    """The classifier's logits for reconstructions that are rescaled to their states' norms."""
    assert batch.tail is not None
    logits = batch.tail(F.normalize(rebuilt) * batch.hidden.norm(dim=1, keepdim=True))
    if not isinstance(logits, Tensor) or logits.shape != batch.logits.shape:
        raise ValueError(f"The tail must return a tensor of logits, {list(batch.logits.shape)} for this batch.")
    if rebuilt.requires_grad and not logits.requires_grad:
        raise ValueError("The tail passes no gradient back to the states. Take any no_grad or detach out of it.")
    return logits
