"""The user's own concepts, which `hc.define` fits. They need what the user says, so `hc.fit` cannot."""

from functools import cached_property
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...data.activations import Clauses
from ...modeling.auto import loadable
from ...modeling.config import ConceptConfig
from ...modeling.model import ConceptModel
from ...network.autocast import without_autocast
from ...text.terms import Terms


class DefinedConfig(ConceptConfig):
    """Attributes:
    words: For each concept, the words that give it to a clause, whatever its detector says.
    columns: The concepts that are the values of one column of a table, by that column's name.
    absent: Those among them that mean that the text says none of the others, such as "food=unknown".
    """

    model_type = "defined"

    words: list[list[str]] | None = None
    columns: dict[str, Any] | None = None
    absent: list[int] | None = None

    @property
    def reads_clauses(self) -> bool:
        return True

    def complete(self) -> None:
        groups = list((self.columns or {}).values())
        grouped = [index for group in groups if isinstance(group, list) for index in group]
        if (
            len(self.words or range(self.n_concepts)) != self.n_concepts
            or not all(isinstance(group, list) for group in groups)
            or not all(type(index) is int and 0 <= index < self.n_concepts for index in grouped)
            or not set(self.absent or ()) <= set(grouped)
        ):
            raise ValueError(f"words, columns and absent do not match the {self.n_concepts} concepts.")


@loadable
class DefinedModel(ConceptModel):
    """A clause with the pooled state u and the class probabilities p has concept j with the chance

        aⱼ = sigmoid(detectorsⱼ · [u / ‖u‖, p] + biasⱼ),  or 1 if it holds one of the concept's words

    Where a column has a silence, that value's detector says whether the clause speaks of the column at all, and
    the other values share this chance. Alone, each would also fire on any clause of its mood.

    The sentence state h gives a linear estimate of the same, for edits and `attach`:

        z = relu(encoder · h + encoder_bias)        ĥ = mean + z · decoder
    """

    config_class = DefinedConfig

    def __init__(self, config: DefinedConfig) -> None:
        super().__init__(config)
        count, width = config.n_concepts, config.hidden_size
        self.detectors = nn.Parameter(torch.empty(count, width + self.task.n_classes(config.n_outputs)))
        self.detector_bias = nn.Parameter(torch.empty(count))
        self.verdict_scale = nn.Parameter(torch.empty(1))
        self.encoder, self.encoder_bias = nn.Parameter(torch.empty(count, width)), nn.Parameter(torch.empty(count))
        self.decoder, self.mean = nn.Parameter(torch.empty(count, width)), nn.Parameter(torch.empty(width))
        self.post_init()

    @torch.no_grad()
    def reset(self, generator: torch.Generator) -> None:
        for tensor in self.parameters():
            tensor.zero_()

    @property
    def is_defined(self) -> bool:
        return True

    @property
    def columns(self) -> dict[str, list[int]]:
        return dict(self.config.columns or {})

    @property
    def absent(self) -> list[int]:
        return list(self.config.absent or ())

    def preactivations(self, hidden: Tensor) -> Tensor:
        return F.linear(self.as_input(hidden), self.encoder, self.encoder_bias)

    def encode(self, hidden: Tensor) -> Tensor:
        return self.preactivations(hidden).relu()

    def decode(self, concepts: Tensor, norm: Tensor | None = None) -> Tensor:
        return self.as_input(concepts, self.config.n_concepts) @ self.decoder + self.mean

    def encode_clauses(self, clauses: Clauses) -> Tensor:
        return torch.maximum(self.detect(clauses), self.worded(clauses).float())

    @without_autocast()
    def detect(self, clauses: Clauses) -> Tensor:
        """The detectors' own chances `[m, n_concepts]`, without the words."""
        found = F.linear(self.inputs(clauses), self.detectors.float().cpu(), self.detector_bias.float().cpu()).sigmoid()
        for silence, others in self.silences.items():
            found[:, others] = found[:, [silence]] * F.normalize(found[:, others], p=1)
            found[:, silence] = 0
        return found

    def worded(self, clauses: Clauses) -> Tensor:
        """Whether each clause holds a word of each concept, `[m, n_concepts]`."""
        found = torch.zeros(len(clauses), self.config.n_concepts, dtype=torch.bool)
        for index, terms in self._terms.items():
            found[:, index] = torch.tensor([bool(terms.find(text)) for text in clauses.texts], dtype=torch.bool)
        return found

    def inputs(self, clauses: Clauses) -> Tensor:
        verdicts = self.task.centred.probabilities(self.task.centre(clauses.logits) * self.verdict_scale.float().cpu())
        return torch.cat([F.normalize(clauses.pooled), verdicts], 1)

    @cached_property
    def _terms(self) -> dict[int, Terms]:
        return {index: Terms(words) for index, words in enumerate(self.config.words or ()) if words}
