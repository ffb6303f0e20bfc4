"""Concepts that mean nothing, to show what a score is worth."""

import torch
import torch.nn.functional as F

from ..data.activations import Activations
from .ablation import Code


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
