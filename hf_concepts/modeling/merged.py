"""Another model's concepts with some joined into one, which `Explainer.merge` makes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from transformers import AutoConfig, AutoModel

from ..data.activations import Clauses
from ..spans.finder import SpanFinder
from .config import ConceptConfig
from .model import ConceptModel
from .records import Concept


class MergedConfig(ConceptConfig):
    """Attributes:
    parts: The config of the model whose concepts are joined.
    owners: For each of its concepts, the concept here that it belongs to.
    """

    model_type = "merged"

    parts: dict[str, Any] | None = None
    owners: list[int] | None = None

    @classmethod
    def options(cls) -> list[str]:
        return ["n_concepts"]

    @property
    def inner(self) -> Any:
        return type(AutoConfig.for_model((self.parts or {})["model_type"])).from_dict(self.parts)

    @property
    def reads_clauses(self) -> bool:
        return bool(self.inner.reads_clauses)

    def complete(self) -> None:
        if self.parts is not None and (
            set(self.owners or ()) != set(range(self.n_concepts)) or len(self.owners or ()) != self.inner.n_concepts
        ):
            raise ValueError(f"owners is {self.owners!r:.80}. Give each joined concept one of the {self.n_concepts}.")


class MergedModel(ConceptModel):
    """z = the sum of its parts' activations        ĥ = the parts' decoding of z, shared out as on average"""

    config_class = MergedConfig
    shares: Tensor

    def __init__(self, config: MergedConfig) -> None:
        super().__init__(config)
        self.parts = AutoModel.from_config(config.inner)
        self.register_buffer("shares", torch.ones(self.parts.config.n_concepts))
        self.post_init()

    def reset(self, generator: torch.Generator) -> None:
        """Nothing: the parts have their values."""

    @property
    def reads_clauses(self) -> bool:
        return bool(self.parts.reads_clauses)

    @property
    def span_finder(self) -> SpanFinder | None:
        finder: SpanFinder | None = self.parts.span_finder
        return finder

    @property
    def is_defined(self) -> bool:
        return bool(self.parts.is_defined)

    @property
    def columns(self) -> dict[str, list[int]]:
        return {name: sorted({self.config.owners[i] for i in group}) for name, group in self.parts.columns.items()}

    @property
    def absent(self) -> list[int]:
        return [self.config.owners[index] for index in self.parts.absent]

    def encode(self, hidden: Tensor) -> Tensor:
        return self._summed(self.parts.encode(hidden))

    def preactivations(self, hidden: Tensor) -> Tensor:
        return self._summed(self.parts.preactivations(hidden))

    def encode_clauses(self, clauses: Clauses) -> Tensor:
        values = self._summed(self.parts.encode_clauses(clauses))
        return values.clamp(max=1) if self.reads_clauses else values

    def decode(self, concepts: Tensor, norm: Tensor | None = None) -> Tensor:
        split = self.as_input(concepts, self.config.n_concepts)[:, self.config.owners] * self.shares
        states: Tensor = self.parts.decode(split, norm)
        return states

    def _summed(self, values: Tensor) -> Tensor:
        owners = torch.tensor(self.config.owners, device=values.device)
        return values.new_zeros(len(values), self.config.n_concepts).index_add(1, owners, values)


def merged(model: ConceptModel, concepts: Sequence[int | str]) -> MergedModel:
    """A copy of `model` in which `concepts` are one, at the lowest of their indices. Later concepts move up."""
    if isinstance(concepts, str) or len(indices := sorted({model.index_of(concept) for concept in concepts})) < 2:
        raise ValueError(f"Cannot merge {concepts!r:.80}. Give two or more different concepts, as in [3, 7].")
    records, count = model.concepts, model.config.n_concepts
    for index in set(indices) & set(model.absent):
        raise ValueError(f"{records[index].name!r} means that a text is silent, so it has no spans to merge.")
    kept = [index for index in range(count) if index not in indices[1:]]
    owners = [kept.index(indices[0] if index in indices else index) for index in range(count)]
    parts = model.config.to_dict() | dict.fromkeys(("source", "concepts", "scores", "effects", "edit", "checksum"))
    parts.pop("_name_or_path", None)
    shape = {key: getattr(model.config, key) for key in ("hidden_size", "n_outputs", "task", "source")}
    result = MergedModel(MergedConfig(**shape, n_concepts=len(kept), parts=parts, owners=owners))
    result.parts.load_state_dict(model.state_dict())
    rates = torch.tensor([records[index].activation_rate for index in indices]).clamp(min=1e-6)
    result.shares[indices] = rates / rates.sum()
    records[indices[0]] = _joined([records[index] for index in indices], result.shares[indices].tolist())
    result.set_concepts([replace(records[old], index=new) for new, old in enumerate(kept)])
    return result.eval()


def _joined(parts: list[Concept], shares: list[float]) -> Concept:
    """The record of the whole, as far as it follows from those of the parts. What must be measured is None."""
    weights: dict[str, float] = {}
    scores: dict[str, float] = {}
    for part, share in zip(parts, shares, strict=True):
        for word, weight in zip(part.keywords, part.keyword_weights or [1.0] * len(part.keywords), strict=False):
            weights[word] = weights.get(word, 0) + share * weight
        for label, score in part.class_scores.items():
            scores[label] = scores.get(label, 0) + share * score
    keywords = sorted(weights, key=lambda word: -weights[word])[: max(len(part.keywords) for part in parts)]
    return Concept(
        index=parts[0].index,
        name=" + ".join(part.name for part in parts)[:80],
        keywords=keywords,
        keyword_weights=[round(weights[word] / weights[keywords[0]], 4) for word in keywords],
        label=max(scores, key=lambda label: scores[label], default=None),
        class_scores=scores,
        activation_rate=1 - float(torch.tensor([1 - part.activation_rate for part in parts]).prod()),
        threshold=min((part.threshold for part in parts if part.threshold is not None), default=None),
    )
