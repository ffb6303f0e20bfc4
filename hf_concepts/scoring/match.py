"""How well concepts match what people know of the texts."""

from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor

from ..data.brief import SafeFrame


def matches(things: pd.DataFrame, codes: dict[str, Tensor]) -> pd.DataFrame:
    """For each of `things`: the highest average precision of any column of each of `codes`, `[n, columns]`.

    `concept` is the best column of the first. A thing that no text has, or that every text has, is left out.
    """
    rows = {}
    for name, column in things.items():
        known = column.notna().to_numpy()
        has = column[known].to_numpy(bool)
        if 0 < has.sum() < len(has):
            found = {key: _average_precision(values.numpy()[known], has) for key, values in codes.items()}
            best = {key: float(values.max()) for key, values in found.items()}
            rows[name] = {"concept": int(next(iter(found.values())).argmax())} | best | {"share": float(has.mean())}
    if not rows:
        raise ValueError("Nothing in truth varies from text to text. Give columns that some texts have and some lack.")
    return SafeFrame.from_dict(rows, orient="index").rename_axis("thing")


def _average_precision(values: Any, has: Any) -> Any:
    """scikit-learn's, for every column at once: each hit's precision among all that are at least as strong."""
    hits, everything = np.sort(values[has], axis=0), np.sort(values, axis=0)
    return np.array(
        [
            np.mean((len(own) - own.searchsorted(own)) / (len(among) - among.searchsorted(own)))
            for own, among in zip(hits.T, everything.T, strict=True)
        ]
    )
