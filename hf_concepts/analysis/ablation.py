"""Running the classifier on reconstructions, and on states with one concept removed."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ..classifier.classifier import Classifier, as_classifier
from ..classifier.processes import share_out
from ..data.activations import Activations
from ..data.progress import progress
from ..modeling.model import ACTIVE

BoundTail = Callable[[Tensor, Tensor], Tensor]  # (states, the rows that they stand in for) -> logits

_CHUNK_VALUES = 2**24  # of edited states held at once
_CHUNK_ROWS = 1024


@dataclass(frozen=True)
class Code:
    """Concept activations `[n, c]` for some states, and the way back from them."""

    values: Tensor
    decode: Callable[[Tensor, Tensor], Tensor]

    @property
    def active(self) -> Tensor:
        return self.values.abs() > ACTIVE


@dataclass(frozen=True)
class Effects:
    """What a code does to the decisions. A pair is a text with one of its active concepts."""

    row: Tensor  # [n]; the next three are per row too
    recovered: Tensor
    squared_error: Tensor
    intact: Tensor  # whether the tail gives the real decision on the real state
    pair_row: Tensor  # [pairs], as are the rest
    pair_concept: Tensor
    flip: Tensor
    live_flip: Tensor
    tvd: Tensor
    gain: Tensor  # -1, 0 or 1: the change in being right, by the true label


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


def finite(logits: Tensor) -> Tensor:
    """The logits for edited states, once they are known to be numbers."""
    if not logits.isfinite().all():
        raise ValueError("The classifier gave NaN or infinity on an edited state. Run it with dtype='float32'.")
    return logits


def rescaled(states: Tensor, norm: Tensor) -> Tensor:
    """`states` with the norms `norm`; a zero state stays zero."""
    return F.normalize(states, dim=1, eps=1e-30) * norm[:, None]


@torch.no_grad()
def ablate(codes: Sequence[Code], data: Activations, tail: BoundTail, expect_exact: bool = True) -> list[Effects]:
    """The effects of each code. All of a text's edits go to the tail together, so its context is built once."""
    per_row = 1 + sum(1 + 2 * float(code.active.sum()) / len(data) for code in codes)
    size = int(min(_CHUNK_ROWS, max(1, _CHUNK_VALUES // (per_row * data.hidden.shape[1]))))
    with progress("Removing concepts", len(data), "text") as bar:

        def run(rows: list[int]) -> list[list[Effects]]:
            parts = []
            for chunk in torch.tensor(rows).split(size):
                parts.append(_ablate_rows(codes, data, tail, chunk))
                bar.update(len(chunk))
            return parts

        # Texts of like length share a chunk, and so fill the tail's batches.
        lengths = [0] * len(data) if data.texts is None else [len(str(text)) for text in data.texts]
        parts = share_out(run, sorted(range(len(data)), key=lengths.__getitem__))
    results = [
        Effects(*(torch.cat([getattr(part, spec.name) for part in same_code]) for spec in fields(Effects)))
        for same_code in zip(*parts, strict=True)
    ]
    if expect_exact and (intact := float(results[0].intact.float().mean())) < 0.98:
        warnings.warn(
            f"On the untouched states the tail gives the stored decision for only {intact:.0%} of the texts, so "
            "these scores do not describe that classifier. Pass the classifier that made the states.",
            stacklevel=3,
        )
    return results


def _ablate_rows(codes: Sequence[Code], data: Activations, tail: BoundTail, rows: Tensor) -> list[Effects]:
    hidden, task = data.hidden[rows], data.task
    norm = hidden.norm(dim=1)
    states, owners, pending = [hidden], [rows], []
    for code in codes:
        values = code.values[rows]
        place, concept = (values.abs() > ACTIVE).nonzero().T
        rebuilt = code.decode(values, norm).to(hidden)
        without = code.decode(values[place].scatter(1, concept[:, None], 0), norm[place]).to(hidden)
        states += [
            rescaled(rebuilt, norm),
            rescaled(without, norm[place]),
            hidden[place] + without - rebuilt[place],
        ]
        owners += [rows, rows[place], rows[place]]
        pending.append((place, concept, (hidden - rebuilt).double().square().sum(1)))
    logits = finite(tail(torch.cat(states), torch.cat(owners)))
    real, *others = logits.split([len(part) for part in states])
    effects = []
    for index, (place, concept, error) in enumerate(pending):
        whole, ablated, live = others[3 * index : 3 * index + 3]
        gain = torch.zeros(len(place))
        if data.labels is not None:
            labels = data.labels[rows[place]]
            gain = task.matches(ablated, labels).float() - task.matches(whole[place], labels).float()
        effects.append(
            Effects(
                row=rows,
                recovered=task.agree(whole, data.logits[rows]),
                squared_error=error,
                intact=task.agree(real, data.logits[rows]),
                pair_row=rows[place],
                pair_concept=concept,
                flip=~task.agree(ablated, whole[place]),
                live_flip=~task.agree(live, real[place]),
                tvd=task.distance(ablated, whole[place]),
                gain=gain,
            )
        )
    return effects
