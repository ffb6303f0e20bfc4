"""ClassifSAE: a sparse autoencoder whose concept latents must reproduce the classifier's decision."""

import math
from collections.abc import Callable
from typing import Any, ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...data.activations import Activations, Clauses
from ...data.task import Task
from ...modeling.auto import register
from ...modeling.config import setting
from ...modeling.model import Batch
from ...spans.finder import GRAINS, SpanFinder, checked_settings
from ..spans import subjects
from . import classifsae_fast
from .sae import SAEConfig, SparseAutoencoder, uniform
from .sparse import SparseCode


class ClassifSAEConfig(SAEConfig):
    """The settings of `ClassifSAE`. Those left as None come from the preset: "fast", "reasons" or "paper".

    Attributes:
        reconstruction_weight, label_weight, rate_weight: The weights λ₁, λ₂ and λ₃ of the losses.
        max_rate: The share of a batch, γ, on which a latent may be active free of charge.
        overlap_weight: Except in the paper preset, the cost of a text's concepts beyond its strongest.
        anchor_weight: In the reasons preset, the cost of a latent's straying from what the spans say.
        grain: In the reasons preset, whether a span is a "word" or a "clause". By default both are tried.
        n_axes: In the reasons preset, the dimensions that the subjects of spans are told apart in.
    """

    model_type = "classifsae"
    discover_preset: ClassVar[str | None] = "reasons"
    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "fast": classifsae_fast.DEFAULTS,
        "reasons": classifsae_fast.DEFAULTS | {"rate_weight": 0.0, "overlap_weight": 0.0, "anchor_weight": 0.1},
        "paper": SAEConfig.presets["paper"]
        | {"reconstruction_weight": 0.02, "label_weight": 1.0, "rate_weight": 0.02, "max_rate": 0.1},
    }

    label_weight: float | None = setting(None)
    rate_weight: float | None = setting(None)
    max_rate: float | None = setting(None, 0, 1)
    overlap_weight: float | None = setting(None)
    anchor_weight: float | None = setting(None)
    grain: str | None = None
    n_axes: int | None = setting(None, 1, 256)

    @property
    def reads_clauses(self) -> bool:
        return self.preset == "reasons"

    @property
    def span_grain(self) -> str | None:
        return self.grain

    def choose_count(self, data: Activations) -> int:
        return subjects.choose_count(data, self.n_concepts) if self.reads_clauses else self.n_concepts

    def complete(self) -> None:
        for name in ("anchor_weight", "grain", "n_axes"):
            if getattr(self, name) is not None and not self.reads_clauses:
                raise ValueError(f"The {self.preset} preset reads no clauses. Leave {name} unset.")
        if self.grain not in (None, *GRAINS):
            raise ValueError(f"grain is {self.grain!r:.60}. Choose 'word' or 'clause', or leave it unset.")
        if self.reads_clauses and self.n_axes is None:
            is_early = self.format_version < 3  # such a checkpoint does not say, and has 64 at the least
            self.n_axes = subjects.n_axes(self.n_concepts, 64) if is_early else subjects.n_axes(self.n_concepts)
        if self.preset != "paper":
            if self.n_latents not in (None, self.n_concepts):
                raise ValueError(f"The {self.preset} preset has a latent for each concept. Leave n_latents unset.")
            self.n_latents = self.n_concepts
            if self.k is None and self.preset == "reasons":  # a text has several things to say
                self.k = max(2, min(10, self.n_concepts // 2))
            elif self.k is None:  # a text with several labels needs a concept for each
                self.k = min(self.n_outputs + 1, 5) if self.task == Task.MULTI_LABEL else 2
            if self.max_rate is None:  # a little under what each has if every text takes k and they share evenly
                self.max_rate = min(1.0, 0.9 * max(0.1, self.k / self.n_concepts))
        elif self.overlap_weight is not None:
            raise ValueError("The paper's recipe has no overlap loss. Leave overlap_weight unset.")
        super().complete()


@register
class ClassifSAE(SparseAutoencoder):
    """A TopK autoencoder with a linear head on its first `n_concepts` latents, z_class. The paper's loss is

        λ₁ (reconstruction + revival) + λ₂ CE(head(z_class), predicted label) + λ₃ rate

    where `rate` sums each latent's activations outside its ⌊γB⌋ largest in a batch of B, over B.

    In the reasons preset a `reader` finds the concepts in spans, and the latents estimate them from the state.
    """

    config_class = ClassifSAEConfig

    def __init__(self, config: ClassifSAEConfig) -> None:
        super().__init__(config)
        self.head = nn.Parameter(torch.empty(config.n_outputs, config.n_concepts))
        self.head_bias = nn.Parameter(torch.empty(config.n_outputs))
        if self.reads_clauses:
            width = config.hidden_size
            if config.finder is not None:
                self.finder = SpanFinder(checked_settings(config.finder), config.n_outputs)
                width = self.finder.settings.width
            assert config.n_axes is not None
            self.reader = subjects.SubjectReader(width, config.n_outputs, self.task, config.n_concepts, config.n_axes)
        self.post_init()

    @property
    def span_finder(self) -> SpanFinder | None:
        return getattr(self, "finder", None)

    @torch.no_grad()
    def reset(self, generator: torch.Generator) -> None:
        super().reset(generator)
        self.head.copy_(uniform(self.head.shape, math.sqrt(6 / self.config.n_concepts), generator))
        self.head_bias.zero_()

    def classify(self, concepts: Tensor) -> Tensor:
        """The joint head's logits `[n, outputs]`. Scores use the real classifier, never these."""
        return F.linear(self.as_input(concepts, self.config.n_concepts), self.head, self.head_bias)

    def learn(self, data: Activations, tail: Callable[[Tensor], Tensor] | None, generator: torch.Generator) -> None:
        if self.config.preset == "paper":
            return super().learn(data, tail, generator)
        anchors = None
        if self.reads_clauses:
            assert data.clauses is not None
            if data.clauses.finder is not None:
                self.finder.load_state_dict(data.clauses.finder.state_dict())
            self.stability = self.reader.learn(data, generator)
            anchors = data.clauses.largest(self.reader(data.clauses), len(data))
        head = classifsae_fast.learn(self, data, generator, anchors)
        self.head.data, self.head_bias.data = (values.to(self.head).contiguous() for values in head)
        return None

    def encode_clauses(self, clauses: Clauses) -> Tensor:
        return self.reader(clauses) if self.reads_clauses else super().encode_clauses(clauses)

    def code_losses(self, batch: Batch, code: SparseCode, inputs: Tensor, dense: Tensor) -> dict[str, Tensor]:
        config, size = self.config, len(batch.hidden)
        # In the second half, reconstruction no longer shapes what the concepts respond to.
        decoded = code.detached_below(config.n_concepts) if batch.progress >= 0.5 else code
        label = self.task.centred.loss(self.classify(code.columns(config.n_concepts)), self.task.predict(batch.logits))
        return super().code_losses(batch, decoded, inputs, dense) | {
            "label": config.label_weight * label,
            "rate": config.rate_weight * code.sum_beyond(int(config.max_rate * size)) / size,
        }
