"""Annotators' verdicts on their own rows, as labelling tools export them beside the label."""

import string
import warnings
from collections.abc import Mapping, Sequence
from unicodedata import normalize

import pyarrow as pa

from .columns import column_error
from .readers import Table

_ANSWERS = {"accept", "reject", "ignore", ""}  # Prodigy's: "reject" says that the row's label is wrong
_AROUND = string.whitespace + string.punctuation  # with the brackets of a list of one
_DOUBTS = {"reject", "rejected", "ignore", "ignored", "discarded", "skipped"}


def verdict_columns(names: Sequence[str], found: Mapping[str, int]) -> list[int]:
    """The positions of the columns that may say whether a label holds."""
    named = (i for i, name in enumerate(names) if name.strip().lower().endswith(("answer", "status")))
    return [i for i in named if "label" in found and i not in found.values()]


def _verdicts(source: Table | pa.Table, position: int) -> list[str]:
    cells = source.column(position) if isinstance(source, Table) else source.column(position).to_pylist()
    return [normalize("NFKC", str(cell or "")).strip(_AROUND).lower() for cell in cells]


def without_rejected_labels(source: Table | pa.Table, found: Mapping[str, int]) -> Table | pa.Table:
    """`source`, with no label where the answer is "reject" or "ignore". A status may be the text's own, so it warns."""
    names = source.names if isinstance(source, Table) else source.column_names
    answers = set(_verdicts(source, found["text"])) if names[found["text"]].strip().lower() == "answer" else set()
    if any(answers) and answers <= _ANSWERS:
        raise column_error("The column of answers holds verdicts, and no texts.", names, "text")
    for position in verdict_columns(names, found):
        verdicts = _verdicts(source, position)
        if not (doubted := {row for row, verdict in enumerate(verdicts) if verdict in _DOUBTS}):
            continue
        said = f"{len(doubted):,} of {len(verdicts):,} rows are rejected or skipped in the column {names[position]!r}"
        if not (names[position].strip().lower() == "answer" and set(verdicts) <= _ANSWERS):
            warnings.warn(f"{said}. Their labels are kept: if an annotator disowned them, empty them.", stacklevel=4)
            continue
        warnings.warn(f"{said}, so they are read without a label.", stacklevel=4)
        label = found["label"]
        if isinstance(source, Table):
            rows = [[*r[:label], None, *r[label + 1 :]] if i in doubted else r for i, r in enumerate(source.rows)]
            source = Table(names, rows)
        else:
            kept = pa.array([None if row in doubted else row for row in range(len(verdicts))], pa.int64())
            source = source.set_column(label, source.field(label), source.column(label).take(kept))
    return source
