"""HI-Concept (Zhao et al., 2024): ConceptSHAP, trained so that removing concepts changes the decision."""

from typing import Any, ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor

from ...modeling.auto import register
from ...modeling.config import setting
from ...modeling.model import Batch
from .conceptshap import ConceptSHAP, ConceptSHAPConfig, logits_of, shares


class HIConceptConfig(ConceptSHAPConfig):
    """Attributes:
    threshold: By default 1 / n_concepts.
    reconstruction_weight, causal_weight: The weights of the two added losses.
    drop_rate: The chance that the causal loss drops a text's concept.
    gated_causal: Drop from the active concepts alone. The published method drops from all of them, gate or
        no gate, so its causal loss is not zero even when nothing is dropped.
    """

    model_type = "hiconcept"
    presets: ClassVar[dict[str, dict[str, Any]]] = {"paper": {}}

    reconstruction_weight: float = setting(1.0)
    causal_weight: float = setting(1.0)
    drop_rate: float = setting(0.2, 0, 1)
    gated_causal: bool = False

    def complete(self) -> None:
        if self.n_concepts < 2:
            raise ValueError("n_concepts is 1. HI-Concept's gate sets concepts against each other: ask for two.")
        if self.threshold is None:
            self.threshold = 1 / self.n_concepts


@register
class HIConcept(ConceptSHAP):
    """The affinities are the softmax of the cosines, and the loss gains

        mean (ĥ − h/‖h‖)²  −  mean ‖p − p̃‖₁

    where ĥ is not yet scaled, p are the classifier's probabilities for it, and p̃ those with concepts
    dropped at random. The second term starts half-way through training.
    """

    config_class = HIConceptConfig

    def affinities(self, hidden: Tensor) -> Tensor:
        return self.preactivations(hidden).softmax(1)

    def decoder_losses(self, batch: Batch, rebuilt: Tensor, logits: Tensor) -> dict[str, Tensor]:
        config, terms = self.config, super().decoder_losses(batch, rebuilt, logits)
        terms["reconstruction"] = config.reconstruction_weight * F.mse_loss(rebuilt, F.normalize(batch.hidden))
        if batch.progress >= 0.5 and config.causal_weight:
            without = logits_of(self.unscaled(self._dropped(batch)), batch)
            gap = self.task.probabilities(logits) - self.task.probabilities(without)
            terms["causal"] = -config.causal_weight * gap.abs().sum(1).mean()
        return terms

    def _dropped(self, batch: Batch) -> Tensor:
        values = self.projections(batch.hidden)
        kept = (torch.rand(values.shape, generator=batch.generator) >= self.config.drop_rate).to(values.device)
        kept[:, -1] = True
        if self.config.gated_causal:
            kept &= self.affinities(batch.hidden) > self.config.threshold
        return shares(values * kept)
