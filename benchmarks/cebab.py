"""CEBaB (Abraham et al., 2022): restaurant reviews, each with versions that people rewrote to change one aspect."""

from itertools import permutations
from pathlib import Path

import pandas as pd

ASPECTS = ["food", "service", "ambiance", "noise"]


def splits(folder: Path) -> list[pd.DataFrame]:
    """The rows to fit on, among which no review has two versions, and those to score on."""
    return [pd.read_parquet(folder / "cebab" / f"{name}.parquet") for name in ("train_exclusive", "validation")]


def things(rows: pd.DataFrame) -> pd.DataFrame:
    """Each aspect praised, and each blamed. A cell is missing where the raters did not say."""
    columns = {
        f"{aspect}={value}": (rows[aspect] == value).astype("boolean").mask(rows[aspect].isna())
        for aspect in ASPECTS
        for value in ("Positive", "Negative")
    }
    return pd.DataFrame(columns)


def pairs(rows: pd.DataFrame) -> pd.DataFrame:
    """The ordered pairs of one family that differ by an edit of one aspect, whose two values are known and differ.

    `first` and `second` are labels of `rows`' index.
    """
    found = []
    for _, family in rows.groupby("original_id"):
        for aspect in ASPECTS:
            values = family.loc[family["is_original"] | (family["edit_type"] == aspect), aspect].dropna()
            found += [(a, b, aspect, values[b]) for a, b in permutations(values.index, 2) if values[a] != values[b]]
    return pd.DataFrame(found, columns=["first", "second", "aspect", "value"])
