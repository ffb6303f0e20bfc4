"""The sets of a text's active concepts that an explanation runs the classifier on, as masks `[m, k]`."""

from dataclasses import dataclass
from functools import lru_cache
from itertools import permutations

import numpy as np
import torch
from torch import Tensor

MAX_EXACT = 5  # active concepts; up to here every set is run
_SAMPLED_SETS = 128


@dataclass(frozen=True)
class Orders:
    """Orders in which to add `k` concepts, and the distinct sets on the way.

    Attributes:
        sets: The masks; the first is empty, and `sets[k]` is full.
        before: `[orders, k]`: for each concept, the set just before it is added. `after` is the next.
    """

    sets: Tensor
    before: Tensor
    after: Tensor

    def shapley(self, values: Tensor) -> Tensor:
        """Each concept's mean gain, from each set's value. The gains add up to the full set's over the empty one's."""
        return (values[self.after] - values[self.before]).mean(0)


@lru_cache(maxsize=32)
def orders(k: int) -> Orders:
    """Every order, or else a fixed sample with each one's reverse, which is exact where only pairs interact."""
    if k <= MAX_EXACT:
        ranks = np.array(list(permutations(range(k))), dtype=np.int64)
    else:
        rng = np.random.default_rng(0)
        drawn = np.stack([rng.permutation(k) for _ in range(min(4, max(1, _SAMPLED_SETS // (2 * k))))])
        ranks = np.concatenate([drawn, k - 1 - drawn])
    places: dict[bytes, int] = {}
    paths = np.array([[places.setdefault((r < n).tobytes(), len(places)) for n in range(k + 1)] for r in ranks])
    sets = np.stack([np.frombuffer(mask, dtype=bool) for mask in places])
    before, after = (np.take_along_axis(paths, ranks + step, 1) for step in (0, 1))
    return Orders(*map(torch.from_numpy, (sets, before, after)))


def first_removals(k: int) -> Tensor:
    """Every set that is not empty, or, of many concepts, each alone."""
    return orders(k).sets[1:] if k <= MAX_EXACT else torch.eye(k, dtype=torch.bool)


def further_removals(harm: Tensor) -> Tensor:
    """Given what each of many concepts does alone: every set of the most harmful few, then ever more in order."""
    k, few = len(harm), orders(MAX_EXACT).sets
    few = torch.nn.functional.pad(few[few.sum(1) > 1], (0, k - MAX_EXACT))
    ranked = torch.cat([few, torch.ones(k, k, dtype=torch.bool).tril()[MAX_EXACT:]])
    return ranked[:, harm.argsort(descending=True, stable=True).argsort()]
