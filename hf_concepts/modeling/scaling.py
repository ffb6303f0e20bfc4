"""Edits of the state: scale some concepts, and run the rest of the classifier on the result."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ..classifier.classifier import Classifier, ClassifierLike, as_classifier
from ..data.activations import Activations
from .model import ACTIVE, ConceptModel

TailLike = ClassifierLike | Callable[[Tensor], Tensor]  # the function is from states to logits
BoundTail = Callable[[Tensor, Tensor], Tensor]  # (states, the rows that they stand in for) -> logits
Edited = tuple[Tensor, Tensor]  # the same two arguments

_CHUNK_VALUES = 2**24  # of edited states held at once
_CHUNK_ROWS = 1024


@dataclass(frozen=True)
class Code:
    """Concept activations `[n, c]` for some states, and the way back from them.

    The methods take all `n` states, the `rows` `[m]` to edit, which may repeat, and `factors` that broadcast
    to `[m, c]`. A factor of 0, or False, removes a concept.
    """

    values: Tensor
    decode: Callable[[Tensor, Tensor], Tensor]

    @classmethod
    def of(cls, model: ConceptModel, hidden: Tensor) -> "Code":
        return cls(model.encode_all(hidden), lambda values, norm: model.decode(values, norm.to(model.device)))

    @property
    def active(self) -> Tensor:
        return self.values.abs() > ACTIVE

    def decoded(self, hidden: Tensor, rows: Tensor, factors: Tensor | float = 1.0) -> Edited:
        """The states as the scaled concepts alone give them."""
        return self.decode(self.values[rows] * factors, hidden[rows].norm(dim=1)).to(hidden), rows

    def rescaled(self, hidden: Tensor, rows: Tensor, factors: Tensor | float = 1.0) -> Edited:
        """`decoded`, at the real states' norms; a zero state stays zero."""
        directions = F.normalize(self.decoded(hidden, rows, factors)[0], dim=1, eps=1e-30)
        return directions * hidden[rows].norm(dim=1, keepdim=True), rows

    def edited(self, hidden: Tensor, rows: Tensor, factors: Tensor) -> Edited:
        """The real states with the concepts scaled, as `attach` scales them: what the concepts miss is kept."""
        return hidden[rows] + (self.decoded(hidden, rows, factors)[0] - self.decoded(hidden, rows)[0]), rows


def rerun(tail: BoundTail, edits: Sequence[Edited]) -> Sequence[Tensor]:
    """The logits for each of `edits`. They go to the tail together, so that a text's context is built once."""
    states, rows = zip(*edits, strict=True)
    return finite(tail(torch.cat(states), torch.cat(rows))).split([len(part) for part in rows])


def finite(logits: Tensor) -> Tensor:
    """The logits after an edit, unless it broke them."""
    if not logits.isfinite().all():
        raise ValueError(
            "The classifier gave NaN or infinity on an edited state. Use smaller factors, or dtype='float32'."
        )
    return logits


def rows_at_once(edits_per_row: float, width: int) -> int:
    """How many texts to edit together, so that their edited states take little memory."""
    return int(min(_CHUNK_ROWS, max(1, _CHUNK_VALUES // (edits_per_row * width))))


def bind_tail(tail: Any, data: Activations, context: bool = True) -> BoundTail:
    """A classifier's tail over the texts of `data`, or a plain function of states, as a `BoundTail`."""
    if tail is None:
        raise TypeError("Pass tail=: the Classifier, or a function from states [n, d] to logits.")
    if isinstance(tail, Classifier | str) or hasattr(tail, "tokenizer"):
        classifier = as_classifier(tail, None if isinstance(tail, Classifier) else (data.source or {}).get("layer"))
        if (layer := (data.source or {}).get("layer", classifier.layer)) != classifier.layer:
            raise ValueError(
                f"The states are from layer {layer!r} and the classifier reads layer {classifier.layer!r}. "
                f"Pass tail=classifier.at({layer!r})."
            )
        if context and data.texts is None and not classifier.site.final:
            raise ValueError("Later blocks need the texts. Put them in the Activations, or pass context=False.")
        return classifier.tail(data.texts if context else None)

    def run(states: Tensor, rows: Tensor) -> Tensor:
        logits = torch.as_tensor(tail(states))
        if logits.shape != (len(states), data.logits.shape[1]):
            raise ValueError(f"The tail gave {list(logits.shape)} for {len(states)} states; expected their logits.")
        return logits.to(states)

    return run
