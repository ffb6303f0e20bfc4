"""Clusters within each predicted class, which the fast and the reasons recipe start from."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..data.task import Task

SIZE_POWER = 0.25  # a class's number of concepts grows with this power of its size
SURPLUS = 4  # clusters at the start, for each one that is kept
_ROWS_PER_CONCEPT = 4  # a class with fewer texts for each concept gets concepts last
_MAX_ROWS = 10_000  # of one class
_CHUNK = 2048


def decision_groups(task: Task, logits: Tensor) -> Tensor:
    """Each text's predicted class `[n]`. With several labels that is its rarest, and no label is a class too."""
    if not task.is_multi_label:
        return torch.cat([task.predict(chunk) for chunk in logits.split(_CHUNK)])
    rarity = 1 / torch.stack([task.membership(chunk).sum(0) for chunk in logits.split(_CHUNK)]).sum(0).clamp(min=1)
    return torch.cat([F.pad(task.membership(chunk) * rarity, (1, 0)).argmax(1) for chunk in logits.split(_CHUNK)])


def typical_margin(task: Task, logits: Tensor) -> float:
    """The median distance of a text's logits from a change of decision."""
    margins = task.leads(logits)
    return float(margins[margins > 0].median()) if margins.any() else 1.0


def starting_directions(points: Tensor, groups: Tensor, count: int, generator: torch.Generator) -> Tensor:
    """Unit directions `[count, width]` for `points` `[n, width]`, in order of their class in `groups` `[n]`."""
    centres = []
    for group, share in enumerate(share_out(groups.bincount(), count).tolist()):
        if share:
            rows = (groups == group).nonzero()[:, 0]
            rows = rows[torch.randperm(len(rows), generator=generator)[: max(_MAX_ROWS, SURPLUS * share)]]
            centres.append(cluster(F.normalize(points[rows]), share))
    return torch.cat(centres)


def share_out(sizes: Tensor, count: int) -> Tensor:
    """How many of `count` concepts each class gets: one each, largest class first, then more by size."""
    shares = torch.zeros_like(sizes)
    weights = sizes.double() ** SIZE_POWER
    for _ in range(count):
        claims = torch.where(shares == 0, sizes * weights.sum(), weights / (shares + 0.5))
        has_room = sizes >= _ROWS_PER_CONCEPT * (shares + 1)
        shares[(claims * has_room if has_room.any() else sizes - shares).argmax()] += 1
    return shares


def cluster(points: Tensor, count: int) -> Tensor:
    """Spherical k-means on shuffled unit rows: too many clusters first, then the least needed are dropped.

    That depends far less on the first centres than the best of several plain runs does.
    """
    centres = refine(points, points[: SURPLUS * count], 15)
    while (excess := len(centres) - count) > 0:
        best, nearest = (cosines := points @ centres.T).max(1)
        second = cosines.scatter_(1, nearest[:, None], -1.0).amax(1)  # twice as fast as topk
        need = nearest.bincount(best - second, minlength=len(centres))
        centres = refine(points, centres[need.argsort(stable=True)[max(1, excess // 20) :]], 2)
    return refine(points, centres, 15)


def refine(points: Tensor, centres: Tensor, rounds: int) -> Tensor:
    for _ in range(rounds):
        nearest = (points @ centres.T).max(1).indices
        centres = F.normalize((1e-6 * centres).index_add_(0, nearest, points))  # an empty cluster stays put
    return centres
