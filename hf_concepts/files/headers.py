"""Which row of a table names its columns. Where a row of data could pass for it, none does."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from .columns import Columns

HEADER_SEARCH_ROWS = 30
SURE = 3  # the score of a row that names both a text and a label column, one of them beyond doubt

Row = Sequence[Any]


class Header(NamedTuple):
    score: int
    position: int
    names: list[str]


def filled(row: Row) -> int:
    return sum(bool(str(cell).strip()) for cell in row)


def find_header(rows: Sequence[Row], columns: Columns) -> Header:
    """The top row that best names the columns. With a score of 0, the first row of several cells."""
    top = [[str(cell).strip() for cell in row] for row in rows[:HEADER_SEARCH_ROWS]]
    best = Header(0, 0, [])
    for position, names in enumerate(top):
        score = columns.header_score(names)
        if score and (_continues_a_table(top[:position], names, columns, best) or _is_data(top[position:], columns)):
            score = 0
        if score > best.score or (best.score == 0 and filled(best.names) < min(filled(names), 2)):
            best = Header(score, position, names)
    return best


def _width(row: list[str]) -> int:
    """Up to the last cell, since an index column has no name. A lone cell is a title wherever it stands."""
    return max(place + 1 for place, cell in enumerate(row) if cell) if filled(row) > 1 else filled(row)


def _continues_a_table(above: list[list[str]], row: list[str], columns: Columns, best: Header) -> bool:
    """Inside a table that began higher up, "comment" or "text" is more likely a value than a name."""
    score = columns.header_score(row)
    if score >= SURE or filled(row) > max(map(_width, above), default=0):
        return False
    if score < 2 or (best.score and (filled(above[-1]) or filled(best.names) > 1)):
        return True
    if columns.text is not None or not filled(above[-1]):
        return False
    if filled(row) == 1:
        return sum(map(any, above)) > 2  # more than a title
    return not all(columns.header_score([cell]) for cell in row if cell)


def _is_data(rows: list[list[str]], columns: Columns) -> bool:
    """Whether the one usual name in the first row is a label, as in `what time is it,question`."""
    names, below = rows[0], [row for row in rows[1:] if row != rows[0]]
    usual = [place for place, cell in enumerate(names) if columns.header_score([cell])]
    if columns.text is not None or len(usual) != 1 or filled(names) < 2:
        return False
    [place] = usual
    values = [row[place] for row in below if place < len(row)]
    if names[place] in values:
        return True
    # A column of texts whose cells are single words, beside a column of sentences that is headed by one.
    words = all(value.isascii() and " " not in value for value in values)
    wordy = (
        at
        for at, cell in enumerate(names)
        if " " in cell and 2 * sum(" " in "".join(r[at : at + 1]) for r in below) > sum(map(any, below))
    )
    return bool(values) and columns.is_text(names[place]) and words and next(wordy, None) is not None
