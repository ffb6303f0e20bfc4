"""The concepts of one marker. Nothing fits them any more, but stored checkpoints hold them."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .config import ConceptConfig
from .model import ConceptModel


class PatternConfig(ConceptConfig):
    """Attributes:
    pattern: The marker, as a term.
    """

    model_type = "pattern"

    pattern: str = ""


class PatternModel(ConceptModel):
    """What a marker adds to a state. With p = encoder · h + encoder_bias:

        z₀ = [p₀ > 0]        zⱼ = z₀ · pⱼ        ĥ = mean + z · decoder

    Concept 0 says that the marker is there, and decodes as its mean effect. The others say how its effect
    on this text differs from that. Removing all of them estimates the state of the text without the marker.
    """

    config_class = PatternConfig

    def __init__(self, config: PatternConfig) -> None:
        super().__init__(config)
        self.encoder = nn.Parameter(torch.empty(config.n_concepts, config.hidden_size))
        self.encoder_bias = nn.Parameter(torch.empty(config.n_concepts))
        self.decoder = nn.Parameter(torch.empty(config.n_concepts, config.hidden_size))
        self.mean = nn.Parameter(torch.empty(config.hidden_size))
        self.post_init()

    @torch.no_grad()
    def reset(self, generator: torch.Generator) -> None:
        for tensor in self.parameters():
            tensor.zero_()

    def preactivations(self, hidden: Tensor) -> Tensor:
        return F.linear(self.as_input(hidden), self.encoder, self.encoder_bias)

    def encode(self, hidden: Tensor) -> Tensor:
        values = self.preactivations(hidden)
        return F.pad(values[:, 1:], (1, 0), value=1) * (values[:, :1] > 0)

    def decode(self, concepts: Tensor, norm: Tensor | None = None) -> Tensor:
        return self.as_input(concepts, self.config.n_concepts) @ self.decoder + self.mean
