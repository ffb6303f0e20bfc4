"""What removing each concept does to the decisions, and concepts that mean nothing to set beside that."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, fields

import torch
import torch.nn.functional as F
from torch import Tensor

from ..data.activations import Activations
from ..data.progress import progress
from ..modeling.model import ACTIVE
from ..modeling.scaling import BoundTail, Code, rerun, rows_at_once
from ..network.processes import share_out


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


@torch.no_grad()
def ablate(codes: Sequence[Code], data: Activations, tail: BoundTail, expect_exact: bool = True) -> list[Effects]:
    """The effects of each code. All of a text's edits go to the tail together, so its context is built once."""
    per_row = 1 + sum(1 + 2 * float(code.active.sum()) / len(data) for code in codes)
    size = rows_at_once(per_row, data.hidden.shape[1])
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
    hidden, task = data.hidden, data.task
    edits, pending = [(hidden[rows], rows)], []
    for code in codes:
        place, concept = (code.values[rows].abs() > ACTIVE).nonzero().T
        others = ~F.one_hot(concept, code.values.shape[1]).bool()
        edits += [
            code.rescaled(hidden, rows),
            *(edit(hidden, rows[place], others) for edit in (code.rescaled, code.edited)),
        ]
        pending.append((place, concept, (hidden[rows] - code.decoded(hidden, rows)[0]).double().square().sum(1)))
    real, *logits = rerun(tail, edits)
    effects = []
    for index, (place, concept, error) in enumerate(pending):
        whole, ablated, live = logits[3 * index : 3 * index + 3]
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


def random_split(data: Activations, n_parts: int, seed: int) -> Code:
    """Deal each predicted class into parts at random, and decode each part as its mean state.

    The classes share `n_parts` evenly, and each gets at least one. No part decodes as the mean of all.
    """
    groups = data.task.groups(data.logits)
    sizes = groups.bincount()
    shares = torch.full_like(sizes, n_parts // len(sizes))
    shares[sizes.argsort(descending=True, stable=True)[: n_parts % len(sizes)]] += 1
    shares = shares.clamp(min=1).minimum(sizes)
    shuffled = torch.randperm(len(data), generator=torch.Generator().manual_seed(seed))
    order = shuffled[groups[shuffled].argsort(stable=True)]
    rank = order.argsort() - (sizes.cumsum(0) - sizes)[groups]
    part = (shares.cumsum(0) - shares)[groups] + rank % shares[groups]
    means = torch.zeros(int(shares.sum()), data.hidden.shape[1]).index_add_(0, part, data.hidden)
    means /= part.bincount()[:, None]
    centre = data.hidden.mean(0)
    return Code(F.one_hot(part).float(), lambda concepts, norm: centre + concepts @ (means - centre))
