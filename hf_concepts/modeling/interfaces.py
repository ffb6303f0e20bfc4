"""The two ways in which a `ConceptModel` has concepts: in a text's sentence state, and in its spans."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from ..data.activations import Clauses
from ..data.arrays import Array
from .thresholds import members

LEAST_CHANCE = 0.25  # a span has no concept unless one is likelier than this
DEFINED_CHANCE = 0.5  # and has every defined one that is likelier than this
COLUMN_CHANCE = 0.7  # more for a column's: taught by whole texts, its detector gives bystanders some chance


@dataclass(frozen=True)
class StateConcepts:
    """A text has a concept if its state's activation is above the concept's threshold.

    The `thresholds` are those of the fit, so that they mean the same on any texts. During a fit there are none.
    """

    encode: Callable[[Tensor], Tensor]
    thresholds: Sequence[float | None] | None

    def holds(self, codes: Array) -> Array:
        if self.thresholds is None:
            return members(codes)[0]
        return codes > np.array([np.inf if value is None else value for value in self.thresholds])


@dataclass(frozen=True)
class SpanConcepts:
    """A text has the concepts of its spans. A span has its strongest, if that is above `least`.

    Attributes:
        columns: For a user's concepts, of which a span may have several: the groups that exclude each other.
        silences: The concepts that a text has if it has none of some others.
    """

    encode: Callable[[Clauses], Tensor]
    least: float = LEAST_CHANCE
    columns: Sequence[list[int]] | None = None
    silences: Mapping[int, list[int]] = field(default_factory=dict)

    def holds(self, values: Tensor) -> Tensor:
        """Whether each span has each concept, from their activations `[m, concepts]`."""
        if self.columns is None:
            strengths, strongest = values.max(1, keepdim=True)
            return (strongest == torch.arange(values.shape[1])) & (strengths > self.least)
        holds = values > DEFINED_CHANCE
        for group in self.columns:  # one value at most, if it is likely enough that there is any
            own = values[:, group]
            holds[:, group] = (own == own.amax(1, keepdim=True)) & (own.sum(1, keepdim=True) > COLUMN_CHANCE)
        return holds

    def factors(self, clauses: Clauses, of_concepts: Tensor) -> Tensor:
        """What each span counts by, `[m]`, given a factor for each concept."""
        return torch.where(self.holds(self.encode(clauses)), of_concepts.cpu(), 1).prod(1)

    def of_texts(self, rows: Tensor, values: Tensor, n_texts: int) -> Tensor:
        """Each text's activations, from 0 to 1, given those of the spans and the text that each is in."""
        codes = values.new_zeros(n_texts, values.shape[1])
        codes.scatter_reduce_(0, rows[:, None].expand_as(values), values, "amax")
        for silence, others in self.silences.items():
            codes[:, silence] = 1 - codes[:, others].amax(1)
        return codes
