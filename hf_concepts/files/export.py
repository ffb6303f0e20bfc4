"""Tables written for other programs, spreadsheets among them."""

import os
from pathlib import Path
from typing import Any

import pandas as pd

from .atomic import staged_file

_SEPARATORS = {".csv": ",", ".tsv": "\t"}
_SUFFIXES = (*_SEPARATORS, ".jsonl", ".ndjson", ".parquet")
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def table_suffix(path: str | os.PathLike[str]) -> str:
    """The suffix of `path`, if it is one that `write_table` knows."""
    suffix = Path(path).suffix.lower()
    if suffix not in _SUFFIXES:
        raise ValueError(f"Cannot write a table to {path}. End its name with one of {', '.join(_SUFFIXES)}.")
    return suffix


def write_table(frame: pd.DataFrame, path: str | os.PathLike[str]) -> None:
    """Write CSV, TSV, JSON Lines or Parquet, by the suffix, whole or not at all.

    In CSV and TSV, text that a spreadsheet would run as a formula gets a leading apostrophe.
    The index is written only if it has a name.
    """
    suffix = table_suffix(path)
    if named := [name for name in frame.index.names if name is not None and name not in frame.columns]:
        frame = frame.reset_index(named)
    with staged_file(path) as staged:
        if suffix in _SEPARATORS:
            # The csv module quotes only the line breaks that are in its terminator, so use both.
            _inert_table(frame).to_csv(staged, sep=_SEPARATORS[suffix], index=False, lineterminator="\r\n")
        elif suffix == ".parquet":
            frame.to_parquet(staged, index=False)
        else:
            frame.to_json(
                staged,
                orient="records",
                lines=True,
                force_ascii=False,
                double_precision=15,
                date_format="iso",
            )


def _inert_table(frame: pd.DataFrame) -> pd.DataFrame:
    result = frame.rename(columns=_inert)
    for position, dtype in enumerate(frame.dtypes):
        if not pd.api.types.is_numeric_dtype(dtype):
            result.isetitem(position, pd.array([_inert(cell) for cell in frame.iloc[:, position]], dtype=object))
    return result


def _inert(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) else cell
