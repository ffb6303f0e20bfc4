"""A user's table of what is known of each text, as things that a text has or lacks."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

Table = pd.DataFrame | Mapping[str, Iterable[object]]  # or a `Dataset`: a column for each thing

MAX_THINGS = 4096


def known_things(table: Any, n_texts: int) -> pd.DataFrame:
    """A column of nullable Booleans for each thing, with a row for each text, in order.

    A Boolean column is one thing of that name, and any other is a thing `column=value` for each of its values.
    A missing or blank cell means that nobody knows. `attrs["columns"]` lists the things of each such column.
    """
    if isinstance(table, str | bytes):
        raise TypeError(f"Expected a table with a row for each text, got {table!r:.60}. Pass a DataFrame.")
    frame = pd.DataFrame(table.to_pandas() if hasattr(table, "to_pandas") else table).reset_index(drop=True)
    if len(frame) != n_texts or frame.empty:
        raise ValueError(f"The table has {len(frame)} rows for {n_texts} texts. Give a row for each, and a column.")
    things: list[pd.Series] = []
    columns: dict[str, list[str]] = {}
    for name, column in frame.items():
        cells = _spelt_alike(column.astype(object).map(_cell))
        values = sorted(cells.dropna().unique(), key=str)
        if len(things) + len(values) > MAX_THINGS or len(values) > max(n_texts / 2, 2):
            raise ValueError(
                f"The column {name!r} has {len(values):,} different values, too many to be things that texts share. "
                "Leave it out, or group its values."
            )
        if values and all(isinstance(value, bool | np.bool_) for value in values):
            things.append(cells.astype("boolean").rename(str(name)))
        else:
            things += [(cells == v).astype("boolean").mask(cells.isna()).rename(f"{name}={_shown(v)}") for v in values]
            columns |= {str(name): [str(thing.name) for thing in things[-len(values) :]]} if values else {}
    if not things:
        raise ValueError("Every cell of the table is missing. Fill in what is known of the texts.")
    result = pd.concat(things, axis=1)
    if result.columns.has_duplicates:
        raise ValueError(f"Two columns give the name {result.columns[result.columns.duplicated()][0]!r}. Rename one.")
    result.attrs["columns"] = columns
    return result


def _cell(value: Any) -> Any:
    """A cell as it was meant: a file with gaps gives its Booleans back as words, and people leave spaces."""
    if not isinstance(value, str):
        return value
    return {"": None, "true": True, "false": False}.get(value.strip().lower(), value.strip())


def _spelt_alike(cells: pd.Series) -> pd.Series:
    """Words that differ only in case, spacing or Unicode form, each in its commonest spelling."""
    words = Counter(cell for cell in cells if isinstance(cell, str))
    keys = {word: " ".join(unicodedata.normalize("NFKC", word).casefold().split()) for word in words}
    spelling = {keys[word]: word for word in sorted(words, key=lambda word: (words[word], word))}
    return cells.map(lambda cell: spelling[keys[cell]] if isinstance(cell, str) else cell)


def _shown(value: Any) -> str:
    """A column with gaps holds its whole numbers as floats."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)
