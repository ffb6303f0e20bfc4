"""Annotators' verdicts on their own rows, as labelling tools export them beside the label."""

import re
import string
import warnings
from collections.abc import Mapping, Sequence
from typing import Any
from unicodedata import normalize

import pyarrow as pa

from ..data.labels import parse_list
from .columns import column_error
from .readers import Table

_ANSWERS = {"accept", "reject", "ignore", ""}  # Prodigy's: "reject" says that the row's label is wrong
_AROUND = string.whitespace + string.punctuation  # with the brackets of a list of one
_DOUBTS = {"reject", "rejected", "ignore", "ignored", "discarded", "skipped"}
_RECORD_STATUSES = {"validated", "discarded", "edited", "default", ""}  # of Argilla 1, beside its "annotation"


def verdict_columns(names: Sequence[str], found: Mapping[str, int]) -> list[int]:
    """The positions of the columns that may say whether a label holds."""
    named = (i for i, name in enumerate(names) if name.strip().lower().endswith(("answer", "status")))
    return [i for i in named if "label" in found and i not in found.values()]


def _cells(source: Table | pa.Table, position: int) -> list[Any]:
    return list(source.column(position) if isinstance(source, Table) else source.column(position).to_pylist())


def _verdicts(cells: list[Any]) -> list[str]:
    return [normalize("NFKC", str(cell or "")).strip(_AROUND).lower() for cell in cells]


def without_rejected_labels(source: Table | pa.Table, found: Mapping[str, int]) -> Table | pa.Table:
    """`source` without the labels that Prodigy or Argilla mark as not final. Other statuses may be the text's own."""
    names = source.names if isinstance(source, Table) else source.column_names
    keys = [name.strip().lower() for name in names]
    answers = set(_verdicts(_cells(source, found["text"]))) if keys[found["text"]] == "answer" else set()
    if any(answers) and answers <= _ANSWERS:
        raise column_error("The column of answers holds verdicts, and no texts.", names, "text")
    for position in verdict_columns(names, found):
        labels = _cells(source, found["label"])
        kept = _final_labels(labels, keys[found["label"]], _cells(source, position), keys[position])
        if kept is None:
            if count := sum(verdict in _DOUBTS for verdict in _verdicts(_cells(source, position))):
                warnings.warn(
                    f"{count:,} of {len(labels):,} rows are rejected or skipped in the column {names[position]!r}. "
                    "Their labels are kept: if an annotator disowned them, empty them.",
                    stacklevel=4,
                )
        elif count := sum(new is not old for new, old in zip(kept, labels, strict=True)):
            warnings.warn(
                f"{count:,} of {len(labels):,} rows are rejected, skipped or drafts in the column {names[position]!r}, "
                "so those labels are left out.",
                stacklevel=4,
            )
            source = _with_column(source, found["label"], kept)
    return source


def _final_labels(labels: list[Any], label_name: str, cells: list[Any], name: str) -> list[Any] | None:
    """The labels that hold by the `cells` of the column `name`; None if no labelling tool wrote that about them."""
    if name == f"{label_name}.status":
        return [_submitted(*pair) for pair in zip(labels, cells, strict=True)]
    verdicts = _verdicts(cells)
    if name == "answer" and set(verdicts) <= _ANSWERS:
        void = {"reject", "ignore"}
    elif (name, label_name) == ("status", "annotation") and set(verdicts) <= _RECORD_STATUSES:
        void = {"discarded", "edited"}
    else:
        return None
    return [None if verdict in void else label for label, verdict in zip(labels, verdicts, strict=True)]


def _submitted(responses: Any, statuses: Any) -> Any:
    """A cell of Argilla's responses without the drafts and the discarded ones. A CSV has both lists as text."""
    statuses = re.findall("submitted|draft|discarded", str(statuses).lower())
    if set(statuses) <= {"submitted"}:
        return responses
    listed = responses if isinstance(responses, list) else parse_list(responses) or []
    if len(listed) != len(statuses):
        return None
    kept = [response for response, status in zip(listed, statuses, strict=True) if status == "submitted"]
    if not kept:
        return None
    return kept if isinstance(responses, list) else str(kept)


def _with_column(source: Table | pa.Table, position: int, cells: list[Any]) -> Table | pa.Table:
    if isinstance(source, Table):
        rows = [[*row[:position], cell, *row[position + 1 :]] for row, cell in zip(source.rows, cells, strict=True)]
        return Table(source.names, rows)
    field = source.field(position)
    return source.set_column(position, field, pa.array(cells, field.type))
