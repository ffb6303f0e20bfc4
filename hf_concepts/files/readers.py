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

from ..text.chats import is_chat
from .columns import N_SAMPLED, Columns, column_error
from .headers import HEADER_SEARCH_ROWS, Header, Row, filled, find_header

_SEPARATORS = ",\t;|"
_NO_SEPARATOR = "\uffff"  # not a character, so a line stays one cell
_CELL_LIMIT = 2**31 - 1
_NOT_SPACE = re.compile(r"\S")


class Table(NamedTuple):
    """Column names, which may repeat or be empty, and rows, which may be shorter than the names."""

    names: list[str]
    rows: Sequence[Row]

    def column(self, position: int) -> list[Any]:
        return [row[position] if position < len(row) else None for row in self.rows]

    def sample(self, position: int) -> list[Any]:
        return Table(self.names, self.rows[:N_SAMPLED]).column(position)


def read_lines(path: Path, columns: Columns, encoding: str) -> Table:
    """Plain text, with a text a line. A table is not let through, since its labels would land in the texts."""
    with _open(path, encoding) as file:
        lines = list(file)
    texts = [text for line in lines if (text := line.strip())]
    if 2 * sum("\t" in text for text in texts) >= max(len(texts), 1):
        return read_delimited(path, columns, encoding)
    for separator in _SEPARATORS + "@ ":  # the last two as in Financial PhraseBank and fastText
        if _is_table(texts, separator, columns):
            raise ValueError(
                f"The lines look like a table with {separator!r} between its columns. Save it as .csv, with a first "
                "line such as text,label; or, if each whole line is a text, with the first line text."
            )
    return Table(["text"], _without_empty([[line] for line in lines]))


def _is_table(lines: list[str], separator: str, columns: Columns) -> bool:
    """Whether a line near the top names two columns, or nearly all begin or end with one of a few labels."""
    for line in lines[: 0 if separator == " " else 3]:
        if sum(bool(columns.header_score([cell.strip('" ')])) for cell in line.split(separator)) > 1:
            return True
    rows = [line.split(separator) for line in lines if separator in line]
    if len(rows) < max(2, 0.9 * len(lines)):
        return False
    for edge in (0, -1):
        cells = {row[edge].strip('" ') for row in rows}
        few = 1 < len(cells) <= len(rows) / 2 and all(len(cell) <= 40 and len(cell.split()) <= 3 for cell in cells)
        numbers = all(cell.lstrip("+-").isdigit() for cell in cells)
        if separator == " ":  # prose too may begin or end with one of a few words
            if (few and numbers) or all(cell.startswith("__label__") for cell in cells):
                return True
        elif few or numbers:
            return True
    return False


def read_json(path: Path, columns: Columns, encoding: str) -> Table:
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
    records = [_with_fields(record, columns) if isinstance(record, dict) else {"text": record} for record in records]
    names = list(dict.fromkeys(name for record in records for name in record))
    return Table(names, [[record.get(name) for name in names] for record in records])


def _with_fields(record: dict[str, Any], columns: Columns) -> dict[str, Any]:
    """A record, and under names such as "data.text" those of its nested fields that may be wanted."""
    nested = [(name, value) for name, value in record.items() if isinstance(value, dict)]
    while nested:
        parent, fields = nested.pop()
        for name, value in fields.items():
            if columns.wants(path := f"{parent}.{name}"):
                record.setdefault(path, value)
            elif isinstance(value, dict):
                nested.append((path, value))
    return record


def _records(value: Any) -> list[Any]:
    """The records in a list, in {"data": [records]}, or in columns as datasets and pandas write them."""
    if not isinstance(value, dict):
        return value if isinstance(value, list) else [value]
    parts = list(value.values())
    if isinstance(value.get("data"), list) and all(isinstance(item, dict) for item in value["data"]):
        return value["data"]
    if any(map(is_chat, parts)):
        return [value]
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


def read_delimited(path: Path, columns: Columns, encoding: str) -> Table:
    """CSV or TSV. The separator is the one that splits the header into the columns we look for.

    Sniffing it from the data would split a single column at its commas, without an error.
    """
    limit = csv.field_size_limit(_CELL_LIMIT)
    try:
        with _open(path, encoding) as file:
            top = list(islice(file, HEADER_SEARCH_ROWS))
        tops = {s: list(csv.reader(top, delimiter=s, skipinitialspace=True)) for s in _SEPARATORS}
        headers = {s: find_header(rows, columns) for s, rows in tops.items()}
        separator = max(headers, key=lambda s: (headers[s].score, len(headers[s].names)))
        header = headers[separator]
        if header.score and top[0].startswith("```"):
            raise ValueError("Line 1 is a Markdown code fence. Remove it and the one that closes it.")
        above = tops[separator][: header.position + 1]
        if not header.score:
            return below_header(above, header, columns)
        separator = separator if len(header.names) > 1 else _NO_SEPARATOR
        try:
            rows = _parse(path, encoding, separator, above, csv.QUOTE_MINIMAL)
        except csv.Error as error:
            if separator not in ("\t", _NO_SEPARATOR):
                raise ValueError(f'{error}. Put the text in quotes, and write its own quotes as "".') from None
            warnings.warn(f"{error}, so all quotes in {path.name} are kept as text.", stacklevel=2)
            rows = _parse(path, encoding, separator, above, csv.QUOTE_NONE)
        return below_header(above + rows, header, columns)
    finally:
        csv.field_size_limit(limit)


def below_header(rows: Sequence[Row], header: Header, columns: Columns) -> Table:
    if not filled(header.names):
        return Table([], [])
    if not header.score:
        problem = "No header names a text column" if columns.text is None else f"No column is {columns.text!r}"
        problem += " (if the file has no header, add a first line with a name for each column, such as text)."
        raise column_error(problem, header.names, "text")
    if titles := sum(bool(filled(row)) for row in rows[: header.position]):
        warnings.warn(f"Skipped {titles} row(s) above the header {header.names}.", stacklevel=2)
    below = rows[header.position + 1 :]
    if filled(header.names) > 1:  # files that were joined end to end keep their headers
        below = [row for row in below if not _repeats(row, header.names)]
        if repeats := len(rows) - header.position - 1 - len(below):
            warnings.warn(f"Skipped {repeats} repeat(s) of the header, which `row` does not count.", stacklevel=2)
    return Table(header.names, _without_empty(below))


def _repeats(row: Row, names: list[str]) -> bool:
    return len(row) == len(names) and all(str(a).strip("\ufeff ") == b for a, b in zip(row, names, strict=True))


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
                if len(row) > len(names) and filled(row[width:]):
                    raise ValueError(
                        f"Line {line} has {len(row)} cells and the header has {len(names)}. "
                        f"Put a text that contains {separator!r} in double quotes."
                    )
                swallowed = separator == "\t" and any("\n" in cell and "\t" in cell for cell in row)
                if swallowed or (len(row) < width and filled(row)):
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
