"""Which rows repeat a text. A repeat is no new evidence, so no interval or test may count it as such."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import xxhash
from numpy.typing import NDArray

from ..text.pairs import Text
from ..text.texts import text_hashes
from .activations import Activations


def row_groups(data: Activations | Sequence[Text]) -> NDArray[Any]:
    """A number for each row, from 0 in order of appearance, that repeats share.

    Case and spacing are ignored, as in the held-out split. States without texts are compared themselves.
    """
    if not isinstance(data, Activations):
        hashes = text_hashes(data)
    elif data.texts is not None:
        hashes = text_hashes(data.texts)
    else:
        hashes = np.array([xxhash.xxh3_64_intdigest(row.tobytes()) for row in data.hidden.numpy()], dtype=np.uint64)
    return np.asarray(pd.factorize(hashes)[0])


def distinct_rows(data: Activations | Sequence[Text], among: Any = None) -> NDArray[np.bool_]:
    """A mask of each text's first row, or of its first row within the mask `among`."""
    groups = row_groups(data)
    rows = np.arange(len(groups)) if among is None else np.flatnonzero(among)
    first = np.zeros(len(groups), dtype=bool)
    first[rows[np.unique(groups[rows], return_index=True)[1]]] = True
    return first


def effective_size(groups: NDArray[Any]) -> float:
    """How many distinct texts would fix a mean as well as rows of these groups do (Kish's formula)."""
    sizes = np.bincount(groups).astype(float)
    return float(sizes.sum() ** 2 / (sizes**2).sum())
