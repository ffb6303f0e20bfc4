"""How far the main scores could move on another sample of texts."""

import numpy as np
from scipy import sparse, stats

from .ablation import Effects
from .similarity import Array, pair_sums

_RESAMPLES = 200


def share_interval(count: int, total: int) -> list[float]:
    """Wilson's 95% interval, which unlike a bootstrap keeps a width at 0 and at 100%."""
    interval = stats.binomtest(count, total).proportion_ci(method="wilson")
    return [float(interval.low), float(interval.high)]


def intervals(effects: Effects, member: Array, embeddings: Array | None, seed: int) -> dict[str, list[float]]:
    """95% intervals, by a percentile bootstrap over the texts with each concept's break held fixed."""
    (n, n_concepts), rng = member.shape, np.random.default_rng(seed)
    rows, concepts = effects.pair_row.numpy(), effects.pair_concept.numpy()
    flips = {"flip_rate": effects.flip.numpy(), "live_flip_rate": effects.live_flip.numpy()}
    members = sparse.csc_array(member, dtype=np.float64)
    draws: dict[str, list[float]] = {"flip_rate": [], "live_flip_rate": [], "conceptsim": []}
    for _ in range(_RESAMPLES):
        times = np.bincount(rng.integers(n, size=n), minlength=n)
        active = np.bincount(concepts, times[rows], n_concepts)
        for name, flipped in flips.items():
            if active.any():
                counts = np.bincount(concepts, times[rows] * flipped, n_concepts)
                draws[name].append((counts[active > 0] / active[active > 0]).mean())
        if embeddings is not None:
            # A text that is drawn twice is not paired with itself.
            totals, pairs = pair_sums(sparse.csc_array(members.multiply(times[:, None])), embeddings)
            if pairs.any():
                draws["conceptsim"].append(totals.sum() / pairs.sum())
    found = {name: np.quantile(values, [0.025, 0.975]).tolist() for name, values in draws.items() if values}
    return {"recovery_accuracy": share_interval(int(effects.recovered.sum()), n)} | found
