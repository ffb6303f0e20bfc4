"""A column's cells as texts, chats or labels."""

import ast
import json
import re
import unicodedata
from typing import Any

import pandas as pd
import pyarrow as pa

from ..data.labels import parse_label, unwrapped
from ..text.chats import as_chat, is_chat
from ..text.words import encodable

_WRITTEN_CHAT = re.compile(r"""\s*\[\s*\{\s*["'](role|content|from)["']\s*:""")
_CHAT_MARKER = re.compile(r"<[|｜][^<>\s]{1,40}>|<start_of_turn>|\[INST\]")


def decoded(column: Any) -> Any:
    return column.cast(column.type.value_type) if pa.types.is_dictionary(column.type) else column


def stored_texts(column: Any) -> Any:
    """An Arrow column of texts or of chats exactly as it is stored, or None if it holds something else."""
    if column.type in (pa.string_view(), pa.binary(), pa.large_binary(), pa.null()):
        column = column.cast(pa.large_string())
    if column.type in (pa.string(), pa.large_string()):
        may_be_chats = _are_written_chats(column.drop_null()[:20].to_pylist())
        return typed_texts(column.to_pylist(), as_typed=True) if may_be_chats else column
    if not (pa.types.is_list(column.type) or pa.types.is_large_list(column.type)):
        return None
    cells = column.to_pylist()
    if isinstance(column.type.value_type, pa.JsonType):
        cells = [list(map(json.loads, cell or [])) for cell in cells]
    return _chats(cells)


def typed_texts(cells: list[Any], as_typed: bool = False) -> Any:
    """Cells as an Arrow column of texts or of chats, or None if they are other lists or objects."""
    if _are_written_chats(cells):
        cells = [_parsed(cell) if _text(cell) else None for cell in cells]
    if any(isinstance(cell, list | dict) for cell in cells):
        return _chats(cells)
    if as_typed:
        return pa.array([encodable(cell) if isinstance(cell, str) else _text(cell) for cell in cells], pa.string())
    return pa.array(map(_text, cells), pa.string())


def _are_written_chats(cells: list[Any]) -> bool:
    """Whether every filled cell is a list of messages written out, as in a CSV file."""
    filled = [cell for cell in cells if cell]
    return bool(filled) and all(isinstance(cell, str) and _WRITTEN_CHAT.match(cell) for cell in filled)


def _parsed(cell: str) -> Any:
    """JSON, or Python's own notation, which pandas writes."""
    try:
        return json.loads(cell, strict=False)
    except (ValueError, RecursionError):
        pass
    try:
        return ast.literal_eval(cell.strip())
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        raise ValueError(f"The messages {cell!r:.60} are not valid JSON. Save the chats as JSON Lines.") from None


def _chats(cells: list[Any]) -> Any:
    if not all(is_chat(cell) for cell in cells if cell):
        return None
    chats = []
    for row, cell in enumerate(cells):
        try:
            chats.append(as_chat(cell).messages if cell else [])
        except TypeError as error:
            raise ValueError(f"Row {row}: {error}") from None
    if all(len(message) == 2 and isinstance(message["content"], str) for chat in chats for message in chat):
        return pa.array(chats, pa.list_(pa.struct({"role": pa.string(), "content": pa.string()})))
    # As records, each message would be given the fields of all the others.
    written = pa.array([list(map(json.dumps, chat)) for chat in chats], pa.list_(pa.string()))
    return written.cast(pa.list_(pa.json_()))


def _text(cell: Any) -> str:
    """A cell without what its author cannot see: spaces around it, and how accents and lines are coded."""
    if not isinstance(cell, str):
        if pd.isna(cell):
            return ""
        # A workbook stores every number as a float.
        cell = str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)
    if _CHAT_MARKER.search(cell):  # a program wrote it, and the model's head may read its last line break
        return encodable(cell)
    if not cell.isascii():
        cell = unicodedata.normalize("NFC", encodable(cell))
    return cell.replace("\r\n", "\n").strip()


def label_array(cells: list[Any]) -> Any:
    """Labels as integers if they all are, and otherwise as text. Lists stay lists."""
    cells = list(map(unwrapped, cells))
    nested = any(isinstance(cell, list) for cell in cells)
    rows = [cell if isinstance(cell, list) else [cell] for cell in cells]
    if any(isinstance(item, list | dict) for row in rows for item in row):
        raise ValueError("A label is an object or a nested list. Give a name, a number or a list of them.")
    whole = all(
        value is None or (isinstance(value, int) and abs(value) < 2**63)
        for value in {parse_label(item) for row in rows for item in row}
    )
    kind, convert = (pa.int64(), parse_label) if whole else (pa.string(), lambda item: _text(item) or None)
    if not nested:
        return pa.array(map(convert, cells), kind)
    lists = [[convert(item) for item in row] for row in rows]
    return pa.array([None if row == [None] else row for row in lists], pa.list_(kind))
