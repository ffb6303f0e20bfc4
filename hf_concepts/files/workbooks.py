"""The sheet of a workbook that holds the texts."""

import re
import warnings
import zipfile
from collections.abc import Sequence
from pathlib import Path
from xml.etree import ElementTree

from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from .columns import Columns
from .headers import SURE, Header, Row, filled, find_header
from .readers import Table, below_header

_ERROR_CELL = re.compile(rb'<(?:\w+:)?c(?=[^>]*\st="e")[^>]*\sr="([A-Z]+)(\d+)"')


def read_workbook(path: Path, columns: Columns, sheet: str | None) -> Table:
    """The named sheet of a workbook, or else the visible one that has the columns."""
    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            if sheet is not None and sheet not in book.sheet_names:
                raise ValueError(f"There is no sheet {sheet!r}. The sheets are {book.sheet_names}.")
            visible = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
            sheets = {name: book.get_sheet_by_name(name) for name in (visible if sheet is None else [sheet])}
            rows = {name: found.to_python() for name, found in sheets.items()}
    except CalamineError as error:
        raise ValueError(f"This is not a readable workbook ({error}). Save it again as .xlsx.") from None
    headers = {name: find_header(cells, columns) for name, cells in rows.items() if cells}
    if not headers:
        return Table([], [])
    chosen = _only_sheet(headers, {name: rows[name] for name in headers}, named=columns.text is not None)
    table = below_header(rows[chosen], headers[chosen], columns)
    if table.rows:
        left = (sheets[chosen].start or (0, 0))[1]
        _warn_of_errors(path, chosen, {left + place for place in columns.find(table.names, (), table.sample).values()})
    return table


def _only_sheet(headers: dict[str, Header], rows: dict[str, Sequence[Row]], named: bool) -> str:
    """A sheet of notes can have a row that looks like a header, so the best header must have no rival."""
    best = max(headers, key=lambda name: headers[name].score)
    score, size = headers[best].score, {name: sum(map(bool, map(filled, cells))) for name, cells in rows.items()}

    def is_rival(name: str) -> bool:
        signs = headers[name].score > 0, size[name] >= size[best]
        return headers[name].score == score or (all(signs) if named or score >= SURE else any(signs))

    if len(rivals := list(filter(is_rival, headers))) > 1:
        raise ValueError(f"The sheets {rivals} may each hold the texts. Name one with split= or --split.")
    return best


def _warn_of_errors(path: Path, sheet: str, used: set[int]) -> None:
    """calamine gives #N/A and its like as empty cells, so they are looked up in the sheet's XML."""
    try:
        with zipfile.ZipFile(path) as archive:
            book, links = (
                ElementTree.fromstring(archive.read(f"xl/{n}")) for n in ("workbook.xml", "_rels/workbook.xml.rels")
            )
            ids = next(node.attrib for node in book.iterfind(".//{*}sheet") if node.get("name") == sheet)
            link = next(value for key, value in ids.items() if key.endswith("}id"))
            target = next(node.attrib["Target"] for node in links if node.get("Id") == link)
            xml = archive.read(target[1:] if target.startswith("/") else f"xl/{target}")
    except (zipfile.BadZipFile, ElementTree.ParseError, KeyError, StopIteration):  # .xls and .ods
        return
    cells = [(letters + row).decode() for letters, row in _ERROR_CELL.findall(xml) if _column(letters) in used]
    if cells:
        warnings.warn(
            f"{len(cells)} cell(s) of {path.name} hold a formula error, the first being {cells[0]}. They are read "
            "as empty, so their rows have no text or no label.",
            stacklevel=2,
        )


def _column(letters: bytes) -> int:
    return sum((letter - ord("@")) * 26**power for power, letter in enumerate(reversed(letters))) - 1
