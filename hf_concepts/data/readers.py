"""Files that people type and save, read into named columns of cells. No cell's type is guessed."""

import csv
import json
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from .columns import Columns, column_error

HEADER_SEARCH_ROWS = 30
_SEPARATORS = ",\t;|"
_NO_SEPARATOR = "\uffff"  # not a character, so a line stays one cell
_CELL_LIMIT = 2**31 - 1
_NOT_SPACE = re.compile(r"\S")

Row = Sequence[Any]


class Table(NamedTuple):
    """Column names, which may repeat or be empty, and rows, which may be shorter than the names."""

    names: list[str]
    rows: Sequence[Row]

    def column(self, position: int) -> list[Any]:
        return [row[position] if position < len(row) else None for row in self.rows]


def read_lines(path: Path, encoding: str) -> Table:
    """Plain text, with a text a line."""
    with _open(path, encoding) as file:
        return Table(["text"], _without_empty([[line] for line in file]))


def read_json(path: Path, encoding: str) -> Table:
    """JSON Lines, or one JSON value that holds the records."""
    with _open(path, encoding) as file:
        text = file.read()
    decoder, values, position = json.JSONDecoder(strict=False), [], 0
    try:
        while start := _NOT_SPACE.search(text, position):
            value, position = decoder.raw_decode(text, start.start())
            values.append(value)
    except json.JSONDecodeError as error:
        near = text[error.pos : error.pos + 30].partition("\n")[0]
        raise ValueError(
            f"Line {error.lineno}, column {error.colno} is not valid JSON, at {near!r}: {error.msg}. "
            "Correct it; JSON allows no comments, code fences or trailing commas."
        ) from None
    except RecursionError:
        raise ValueError("The JSON is nested too deeply. Give a flat object for each text.") from None
    records = _records(values[0]) if len(values) == 1 else values
    records = [record if isinstance(record, dict) else {"text": record} for record in records]
    names = list(dict.fromkeys(name for record in records for name in record))
    return Table(names, [[record.get(name) for name in names] for record in records])


def _records(value: Any) -> list[Any]:
    """The records in a list, in {"data": [records]}, or in columns as datasets and pandas write them."""
    if not isinstance(value, dict):
        return value if isinstance(value, list) else [value]
    parts = list(value.values())
    if isinstance(value.get("data"), list) and all(isinstance(item, dict) for item in value["data"]):
        return value["data"]
    if parts and all(isinstance(part, list) and len(part) == len(parts[0]) for part in parts):
        if len(parts) == 1 and all(isinstance(item, dict) for item in parts[0]):
            return parts[0]
        return [dict(zip(value, row, strict=True)) for row in zip(*parts, strict=True)]
    if parts and all(isinstance(part, dict) for part in parts):
        if all(key.isdigit() for key in parts[0]):
            keys = dict.fromkeys(key for part in parts for key in part)
            return [{name: part.get(key) for name, part in value.items()} for key in keys]
        return parts
    return [value]


def read_workbook(path: Path, columns: Columns, sheet: str | None) -> Table:
    """The named sheet of a workbook, or else the visible one that has the columns."""
    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            if sheet is not None and sheet not in book.sheet_names:
                raise ValueError(f"There is no sheet {sheet!r}. The sheets are {book.sheet_names}.")
            visible = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
            names = visible if sheet is None else [sheet]
            sheets = {name: book.get_sheet_by_name(name).to_python() for name in names}
    except CalamineError as error:
        raise ValueError(f"This is not a readable workbook ({error}). Save it again as .xlsx.") from None
    headers = {name: _find_header(rows, columns) for name, rows in sheets.items() if rows}
    if not headers:
        return Table([], [])
    best = max(header.score for header in headers.values())
    candidates = [name for name, header in headers.items() if header.score == best]
    if len(candidates) > 1:
        raise ValueError(f"The sheets {candidates} may each hold the texts. Name one with split= or --split.")
    return _below_header(sheets[candidates[0]], headers[candidates[0]], columns)


def read_delimited(path: Path, columns: Columns, encoding: str) -> Table:
    """CSV or TSV. The separator is the one that splits the header into the columns we look for.

    Sniffing it from the data would split a single column at its commas, without an error.
    """
    limit = csv.field_size_limit(_CELL_LIMIT)
    try:
        with _open(path, encoding) as file:
            top = list(islice(file, HEADER_SEARCH_ROWS))
        tops = {s: list(csv.reader(top, delimiter=s, skipinitialspace=True)) for s in _SEPARATORS}
        headers = {s: _find_header(rows, columns) for s, rows in tops.items()}
        separator = max(headers, key=lambda s: (headers[s].score, len(headers[s].names)))
        header = headers[separator]
        if header.score and top[0].startswith("```"):
            raise ValueError("Line 1 is a Markdown code fence. Remove it and the one that closes it.")
        above = tops[separator][: header.position + 1]
        if not header.score:
            return _below_header(above, header, columns)
        separator = separator if len(header.names) > 1 else _NO_SEPARATOR
        try:
            rows = _parse(path, encoding, separator, above, csv.QUOTE_MINIMAL)
        except csv.Error as error:
            if separator not in ("\t", _NO_SEPARATOR):
                raise ValueError(f'{error}. Put the text in quotes, and write its own quotes as "".') from None
            warnings.warn(f"{error}, so all quotes in {path.name} are kept as text.", stacklevel=2)
            rows = _parse(path, encoding, separator, above, csv.QUOTE_NONE)
        return _below_header(above + rows, header, columns)
    finally:
        csv.field_size_limit(limit)


class _Header(NamedTuple):
    score: int
    position: int
    names: list[str]


def _filled(row: Row) -> int:
    return sum(bool(str(cell).strip()) for cell in row)


def _find_header(rows: Sequence[Row], columns: Columns) -> _Header:
    """The top row that best names the columns. With a score of 0, the first row of several cells."""
    best, fullest, previous = _Header(0, 0, []), 0, 0
    for position, row in enumerate(rows[:HEADER_SEARCH_ROWS]):
        names = [str(cell).strip() for cell in row]
        score, filled = columns.header_score(names), _filled(names)
        # Inside a table that began higher up, "comment" or "text" alone is more likely a value.
        if filled <= fullest and score < (3 if best.score and previous else 2):
            score = 0
        if score > best.score or (best.score == 0 and _filled(best.names) < min(filled, 2)):
            best = _Header(score, position, names)
        fullest, previous = max(fullest, filled), filled
    return best


def _below_header(rows: Sequence[Row], header: _Header, columns: Columns) -> Table:
    if not _filled(header.names):
        return Table([], [])
    if not header.score:
        problem = "No header names a text column" if columns.text is None else f"No column is {columns.text!r}"
        problem += " (if the file has no header, add one, or save it as .txt with a text a line)."
        raise column_error(problem, header.names, "text")
    if titles := sum(bool(_filled(row)) for row in rows[: header.position]):
        warnings.warn(f"Skipped {titles} row(s) above the header {header.names}.", stacklevel=2)
    return Table(header.names, _without_empty(rows[header.position + 1 :]))


def _without_empty(rows: Sequence[Row]) -> list[Row]:
    kept = [i for i, row in enumerate(rows) if any(str(cell).strip() for cell in row)]
    if kept and (empty := kept[-1] + 1 - len(kept)):
        warnings.warn(f"Skipped {empty} empty row(s), which `row` does not count.", stacklevel=2)
    return [rows[i] for i in kept]


def _parse(path: Path, encoding: str, separator: str, above: list[list[str]], quoting: Any) -> list[list[str]]:
    """The rows after `above`, which ends with the header. A row that may have slipped is not let by."""
    names = above[-1]
    width = max(i for i, name in enumerate(names) if name.strip()) + 1
    first = 1 + len(above) + sum(cell.count("\n") for row in above for cell in row)
    rows, doubtful = [], []
    with _open(path, encoding) as file:
        lines = islice(file, first - 1, None)
        reader = csv.reader(lines, delimiter=separator, quoting=quoting, skipinitialspace=True, strict=True)
        line = first
        try:
            for row in reader:
                if len(row) > len(names) and _filled(row[width:]):
                    raise ValueError(
                        f"Line {line} has {len(row)} cells and the header has {len(names)}. "
                        f"Put a text that contains {separator!r} in double quotes."
                    )
                swallowed = separator == "\t" and any("\n" in cell and "\t" in cell for cell in row)
                if swallowed or (len(row) < width and _filled(row)):
                    doubtful.append(line)
                rows.append(row)
                line = first + reader.line_num
        except csv.Error:
            raise csv.Error(f"Line {line} opens a quote that does not close at the end of its cell") from None
    if doubtful:
        warnings.warn(
            f"{len(doubtful)} row(s) of {path.name} lack cells or run over several rows, the first on line "
            f"{doubtful[0]}. Check there for a stray line break or quote.",
            stacklevel=2,
        )
    return rows


@contextmanager
def _open(path: Path, encoding: str) -> Iterator[TextIO]:
    """The file as text, past any byte-order mark, with every kind of line end read as a newline."""
    remedy = "Give the file's encoding with encoding= or --encoding, such as cp1252 or utf-16."
    try:
        with path.open(encoding=encoding) as file:
            if file.read(1) != "\ufeff":
                file.seek(0)
            yield file
    except UnicodeError:
        raise ValueError(f"The text is not {encoding}. {remedy}") from None
    except LookupError as error:
        if type(error) is not LookupError:
            raise
        raise ValueError(f"There is no text encoding called {encoding!r}. {remedy}") from None
