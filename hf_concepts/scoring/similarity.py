"""ConceptSim and SentenceSim: how alike, to a sentence encoder, the texts of a concept are.

Both are sums over pairs of texts, worked out from sums of embeddings in time linear in the texts.
"""

import math
import os
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import combinations
from typing import Any, Literal

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from ..classifier.embeddings import DEFAULT_ENCODER as DEFAULT_ENCODER
from ..data.arrays import Array, as_array
from ..data.progress import progress
from ..files.hub import is_hub_id
from ..modeling.model import ACTIVE
from ..modeling.thresholds import members
from ..network.processes import default_device, share_out
from ..text.pairs import Text, joined

# A name; a `SentenceTransformer` or a function of a list of texts; the embeddings; or False for no encoder.
Encoder = str | Callable[..., object] | Array | Tensor | Sequence[Sequence[float]] | Literal[False]

MAX_SHARED = 10  # SentenceSim visits the 2^p subsets of each text's concepts


@lru_cache(maxsize=2)  # a search for findings uses two
def load_encoder(name: str, device: Any = None) -> Any:
    from sentence_transformers import SentenceTransformer

    try:
        with torch.random.fork_rng(devices=[]):
            return SentenceTransformer(name, device=str(default_device() if device is None else device))
    except OSError as error:
        raise OSError(
            f"The sentence encoder {name!r} could not be loaded: {error}\nName another as `encoder`, or go "
            "without ConceptSim by encoder=False (--encoder none)."
        ) from error


def encoder_name(encoder: Any) -> str | None:
    """The Hub id of a sentence encoder, or the last part of its folder. A function or an array has none."""
    if encoder is not None and not isinstance(encoder, str):
        encoder = getattr(getattr(encoder, "tokenizer", None), "name_or_path", None)
        if not encoder:
            return None
    name = encoder or DEFAULT_ENCODER
    return name if is_hub_id(name) and not os.path.isdir(name) else os.path.basename(os.path.abspath(name))


def embed(texts: Sequence[Text], encoder: Any = None, device: Any = None) -> Array:
    """Unit embeddings `[n, e]`. `encoder` is a name, a `SentenceTransformer`, or a function of a list of texts."""
    if encoder is None or isinstance(encoder, str):
        encoder = load_encoder(encoder or DEFAULT_ENCODER, device)
    encode = getattr(encoder, "encode", encoder)
    with progress("Embedding texts", len(texts), "text") as bar:

        def run(starts: list[int]) -> list[tuple[int, Array]]:
            parts = []
            for start in starts:
                parts.append((start, as_array(encode([joined(text) for text in texts[start : start + 512]]))))
                bar.update(len(parts[-1][1]))
            return parts

        parts = sorted(share_out(run, list(range(0, len(texts), 512))), key=lambda part: part[0])
    return unit_rows(np.concatenate([part for _, part in parts]), len(texts))


def _matrix(values: Any, name: str) -> Array:
    matrix = as_array(values)
    if matrix.ndim != 2 or not matrix.size or not np.isfinite(matrix).all():
        raise ValueError(f"{name} must be finite numbers with a row for each text; the shape is {matrix.shape}.")
    return matrix


def unit_rows(embeddings: Any, n_texts: int) -> Array:
    matrix = _matrix(embeddings, "embeddings")
    if len(matrix) != n_texts:
        raise ValueError(f"There are {len(matrix)} embeddings for {n_texts} texts. Give one for each.")
    norms = np.linalg.norm(matrix, axis=1, keepdims=True)
    if not norms.all():
        raise ValueError(f"Embedding {int(norms.argmin())} is zero, so it has no cosine. Remove that text.")
    return matrix / norms


def pair_sums(weights: Any, embeddings: Array) -> tuple[Array, Array]:
    """For each column of sparse `weights` `[n, c]`: the weighted sum of cosines over ordered pairs of
    different texts, and the sum of those weights."""
    own = np.asarray(weights.multiply(weights).sum(0))
    return ((weights.T @ embeddings) ** 2).sum(1) - own, np.asarray(weights.sum(0)) ** 2 - own


def concept_sim(activations: Any, embeddings: Any) -> dict[str, Any]:
    """The mean cosine between a concept's members, averaged over concepts by their numbers of pairs.

    `std_conceptsim` is its distance from the mean cosine of all pairs, in standard deviations. The lists
    have an entry for each column. A score that has no pairs behind it is None.
    """
    activations = _matrix(activations, "activations")
    embeddings = unit_rows(embeddings, len(activations))
    member, breaks = members(activations)
    totals, pairs = pair_sums(sparse.csc_array(member, dtype=np.float64), embeddings)
    overall = standard = None
    if pairs.any():
        overall = float(totals[pairs > 0].sum() / pairs.sum())
        n = len(embeddings)
        mean = ((embeddings.sum(0) ** 2).sum() - n) / (n * (n - 1))
        variance = (((embeddings.T @ embeddings) ** 2).sum() - n) / (n * (n - 1)) - mean**2
        standard = float((overall - mean) / math.sqrt(variance)) if variance > 1e-12 else None
    return {
        "conceptsim": overall,
        "std_conceptsim": standard,
        "per_concept": [float(total / count) if count else None for total, count in zip(totals, pairs, strict=True)],
        "n_active": member.sum(0).tolist(),
        "thresholds": breaks,
    }


def sentence_sim(activations: Any, embeddings: Any, p: int = 5) -> list[float | None]:
    """For k = 0..p, the mean cosine between texts that share exactly k of their p strongest concepts.

    It is averaged over each text's partners, then over the texts that have any; None if none has.
    Inactive concepts are left out of a text's p, and ties go to the lower column.
    """
    if isinstance(p, bool) or not isinstance(p, int | np.integer) or not 1 <= p <= MAX_SHARED:
        raise ValueError(f"p is {p!r}. Give a whole number from 1 to {MAX_SHARED}.")
    activations = _matrix(activations, "activations")
    embeddings = unit_rows(embeddings, len(activations))
    live = np.abs(activations) > ACTIVE
    alive = live.any(0)  # a dead column's zeros must not push out negative activations
    top = np.argsort(np.where(alive, -activations, np.inf), axis=1, kind="stable")[:, :p]
    top = np.sort(np.where(np.take_along_axis(live, top, 1), top, -1), axis=1)
    # Level j sums over the partners in each j-subset of a text's concepts, so it counts one that shares
    # k concepts C(k, j) times. Binomial inversion then leaves those that share exactly k.
    levels = np.stack([_subset_sums(top, size, embeddings) for size in range(p + 1)])
    inverse = np.array([[(-1) ** (j + k) * math.comb(j, k) for j in range(p + 1)] for k in range(p + 1)])
    totals, counts = np.einsum("kj,jvn->vkn", inverse, levels)
    return [
        float((t[c > 0.5] / c[c > 0.5]).mean()) if (c > 0.5).any() else None
        for t, c in zip(totals, counts, strict=True)
    ]


def _subset_sums(top: Array, size: int, embeddings: Array) -> Array:
    """`[2, n]`: over each text's subsets of `size` concepts, the cosines with other holders, and their count."""
    n, choices = len(top), list(combinations(range(top.shape[1]), size))
    if not choices:
        return np.zeros((2, n))
    subsets = top[:, np.array(choices, dtype=np.int64).reshape(len(choices), size)]
    rows, choice = np.nonzero((subsets >= 0).all(2))
    ids = np.zeros(len(rows), dtype=np.int64)
    for column in subsets[rows, choice].T:
        ids = np.unique(ids * (top.max() + 1) + column, return_inverse=True)[1]
    holds = sparse.csr_array((np.ones(len(rows)), (rows, ids)), shape=(n, ids.max(initial=0) + 1))
    own = holds.sum(1)
    cosines = np.zeros(n)
    for start in range(0, embeddings.shape[1], 32):  # the subsets' sums can outnumber the texts
        part = np.ascontiguousarray(embeddings[:, start : start + 32])
        cosines += ((holds @ (holds.T @ part)) * part).sum(1)
    return np.stack([cosines - own, holds @ holds.sum(0) - own])
