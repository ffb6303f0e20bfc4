"""Texts and labels from a file, a folder or the Hub, as one kind of Dataset."""

import glob
import logging
import os
import re
import uuid
import warnings
from pathlib import Path
from typing import Any

import datasets
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ..text.texts import FILE, HUB_PAGE, encodable
from . import folders, readers
from .annotations import verdict_columns, without_rejected_labels
from .cells import decoded, label_array, stored_texts, typed_texts
from .columns import N_SAMPLED, Columns, column_error, names_given
from .workbooks import read_workbook

logger = logging.getLogger(__name__)

_DELIMITED = (".csv", ".tsv")
_JSON = (".json", ".jsonl", ".ndjson")
_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
_PLAIN = (".txt", ".text")
_SUFFIXES = (*_DELIMITED, *_JSON, ".parquet", *_WORKBOOKS, *_PLAIN)
_PACKED = (".arrow", ".gz", ".bz2", ".xz", ".zst", ".zip")  # left to datasets
_HUB_ID = re.compile(r"\w[\w-]*|\w[\w.-]*/\w[\w.-]*", re.ASCII)


def load_texts(
    path_or_hub_id: str | os.PathLike[str],
    text_column: str | None = None,
    label_column: str | None = None,
    *,
    pair_column: str | None = None,
    config: str | None = None,
    split: str | None = None,
    encoding: str = "utf-8",
) -> datasets.Dataset:
    """Read texts, and their labels if there are any.

    Args:
        path_or_hub_id: a CSV, TSV, JSON, JSON Lines, Parquet, xlsx or text file, a folder of such
            files, a data set's folder, or the id of a data set on the Hub.
        text_column: found by its name if None. A field of a nested record is named as in "data.text".
        label_column: found by its name if None. Give "" to read no labels.
        pair_column: the second text, for a classifier of pairs.
        config: the configuration of a data set on the Hub.
        split: the split of a data set (by default "train", or its only one), or a workbook's sheet.
            "all" reads every file of a folder, whatever its name.
        encoding: that of a CSV, TSV, JSON or text file.

    Returns:
        A Dataset with the columns `text`[, `text_pair`][, `label`] and `row`. `row` counts the
        source's records from 0. Records skipped for having no text are counted; titles, the header
        and wholly empty rows are not records. A text may be a list of messages. In place of `text`,
        preferences have [`prompt`, ]`chosen` and `rejected`, and answers have `prompt` and `response`.
    """
    columns = Columns(text_column, pair_column, label_column)
    path = Path(path_or_hub_id).expanduser()
    if not path.exists() and not _may_be_hub_id(path_or_hub_id):
        raise FileNotFoundError(f"{path}: no such file or folder. Check the path.")
    try:
        if path.is_file():
            source = _read_file(path, columns, config, split, encoding)
        elif _is_plain_folder(path) and config is None and re.fullmatch(r"\w*", split or ""):
            source, columns = _read_folder(path, columns, split, encoding)
        else:
            source = _with_nested(_read_dataset(path, config, split), columns)
        home = FILE + encodable(Path(os.path.abspath(path)).name) if path.exists() else HUB_PAGE + path.as_posix()
        return _to_dataset(source, columns, home)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error


def _may_be_hub_id(source: str | os.PathLike[str]) -> bool:
    if not isinstance(source, str) or not _HUB_ID.fullmatch(source):
        return False
    owner, _, name = source.rpartition("/")
    # The dot also catches a bare "csv" or "json", for which datasets would read the working folder.
    return not f"{'' if owner else '.'}{name}".lower().endswith(_SUFFIXES) and not os.path.isdir(owner)


def _read_file(
    path: Path, columns: Columns, config: str | None, split: str | None, encoding: str
) -> readers.Table | pa.Table:
    suffix = path.suffix.lower()
    if suffix not in _SUFFIXES:
        raise ValueError(f"The suffix {suffix!r} names no known format. Use one of {', '.join(_SUFFIXES)}.")
    if config is not None or (split is not None and suffix not in _WORKBOOKS):
        raise ValueError(f"A file has no config or split. Leave out {config or split!r}.")
    if path.stat().st_size == 0:
        raise ValueError("The file is empty. Export it again.")
    if suffix in _DELIMITED:
        return readers.read_delimited(path, columns, encoding)
    if suffix in _JSON:
        return readers.read_json(path, columns, encoding)
    if suffix in _WORKBOOKS:
        return read_workbook(path, columns, split)
    if suffix in _PLAIN:
        return readers.read_lines(path, columns, encoding)
    with path.open("rb") as file, pq.ParquetFile(file) as parquet:
        schema = parquet.schema_arrow
        if _with_nested(schema.empty_table(), columns).num_columns > len(schema):
            return _with_nested(parquet.read(), columns)

        def sample(position: int) -> list[Any]:
            batches = parquet.iter_batches(N_SAMPLED, columns=[schema.names[position]])
            return next((batch.column(0).to_pylist() for batch in batches), [])

        found = columns.find(schema.names, _class_labels(schema), sample)
        read = [*found.values(), *verdict_columns(schema.names, found)]
        table = parquet.read([schema.names[position] for position in read])
    # The other columns may be large, and only their names are needed, for messages.
    unread = pa.nulls(len(table))
    arrays = [table[name] if i in read else unread for i, name in enumerate(schema.names)]
    return pa.table(arrays, names=schema.names, metadata=schema.metadata)


def _with_nested(table: pa.Table, columns: Columns) -> pa.Table:
    """`table`, and as further columns those fields of its records that may be wanted."""
    flat = table
    while any(pa.types.is_struct(field.type) for field in flat.schema):
        flat = flat.flatten()
    for name, column in zip(flat.column_names, flat.columns, strict=True):
        if name not in table.column_names and columns.wants(name):
            table = table.append_column(name, column)
    return table


def _was_saved_to_disk(path: Path) -> bool:
    return (path / "state.json").is_file() or (path / "dataset_dict.json").is_file()


def _is_plain_folder(path: Path) -> bool:
    return path.is_dir() and not _was_saved_to_disk(path) and not folders.declares_its_files(path)


def _read_folder(
    folder: Path, columns: Columns, split: str | None, encoding: str
) -> tuple[readers.Table | pa.Table, Columns]:
    """The files of a split, each read as it would be alone, as one table; and the columns to take from that."""
    files = folders.files_of_split(_files_of_texts(folder, columns, encoding), split)
    if files[0].suffix.lower() in _PACKED:
        data = datasets.load_dataset(str(folder.resolve()), data_files=[glob.escape(f.as_posix()) for f in files])
        return _with_nested(_as_arrow(data["train"]), columns), columns
    if len(files) > 1 and files[0].suffix.lower() in _PLAIN:  # notes and documents look like lists of texts
        warnings.warn(
            f"Each line of these {len(files):,} files is read as a text: {folders.listed(files)}. If one is a note, "
            "or each file is one text, name one file or make a CSV of them.",
            stacklevel=3,
        )
    parts = {}
    for file in files:
        try:
            part: Any = _read_file(folder / file, columns, None, None, encoding)
            typed = isinstance(part, pa.Table)
            if len(part if typed else part.rows):
                parts[file] = part, _found(part, columns)
        except ValueError as error:
            raise ValueError(f"{file}: {error}") from error
    if not parts:
        return readers.Table([], []), columns
    (first, (head, roles)), *others = parts.items()
    for file, (part, found) in others:
        if type(part) is not type(head) or found.keys() != roles.keys() or _layout(part) != _layout(head):
            raise ValueError(f"{folders.listed([first, file])} do not have the same columns. Name one file.")
    if isinstance(head, pa.Table):
        return pa.concat_tables([part for part, _ in parts.values()], promote_options="permissive"), columns
    rows = {
        file: list(zip(*map(without_rejected_labels(part, found).column, found.values()), strict=True))
        for file, (part, found) in parts.items()
    }
    table = readers.Table(names_given(roles), folders.joined_rows(rows))
    return table, Columns(label="label" if "label" in roles else "")


def _found(source: readers.Table | pa.Table, columns: Columns) -> dict[str, int]:
    if isinstance(source, readers.Table):
        return columns.find(source.names, (), source.sample)
    top = source[:N_SAMPLED]
    return columns.find(source.column_names, _class_labels(source.schema), lambda at: top.column(at).to_pylist())


def _layout(part: Any) -> Any:
    return (part.column_names, _class_labels(part.schema)) if isinstance(part, pa.Table) else None


def _files_of_texts(folder: Path, columns: Columns, encoding: str) -> list[Path]:
    """Tables, or else packed files, or else whatever can be read as texts. What is passed over is named."""

    def rank(file: Path) -> int:
        suffix = file.suffix.lower()
        if suffix in _JSON and len(suffixes) > 1:  # beside other files it may be their metadata
            try:
                names = readers.read_json(folder / file, columns, encoding).names
                return 0 if any(map(columns.is_text, names)) else 2
            except ValueError as error:
                raise ValueError(f"{file}: {error}") from error
        return 3 if suffix in _PLAIN else 1 if suffix in _PACKED else 0 if suffix in _SUFFIXES else 4

    files = folders.data_files(folder)
    suffixes = {file.suffix.lower() for file in files} & {*_SUFFIXES, *_PACKED}
    if not suffixes:
        raise ValueError(f"The folder holds no file that ends in one of {', '.join(_SUFFIXES)}.")
    ranks = {file: rank(file) for file in files}
    best = min(ranks.values())
    chosen = [file for file in files if ranks[file] == best]
    if best == 2 and 3 in ranks.values():
        raise ValueError("It is not clear whether the JSON files or the text files hold the texts. Name one file.")
    folders.leave_out([file for file in files if ranks[file] != best], f"not like {folders.listed(chosen[:1])}")
    return chosen


def _read_dataset(path: Path, config: str | None, split: str | None) -> pa.Table:
    if _was_saved_to_disk(path):
        data = datasets.load_from_disk(str(path.resolve()))
        if config is not None or (split is not None and isinstance(data, datasets.Dataset)):
            raise ValueError(f"This folder has no {config or split!r} to choose. Leave it out.")
    elif path.is_dir():
        data = datasets.load_dataset(str(path.resolve()), config, split=split)
    else:
        try:
            data = datasets.load_dataset(path.as_posix(), config, split=split)
        except (FileNotFoundError, ConnectionError) as error:
            kind = ConnectionError if isinstance(error, ConnectionError) else FileNotFoundError
            raise kind(f"{path}: no such file or folder, and not loaded from the Hub. {error}") from error
    if isinstance(data, datasets.DatasetDict):
        name = split or (next(iter(data)) if len(data) == 1 else "train")
        if name not in data:
            raise ValueError(f"There is no split {name!r}. Name one of {list(data)} with split= or --split.")
        logger.info("Reading the split %r of %s", name, path)
        data = data[name]
    return _as_arrow(data)


def _as_arrow(data: datasets.Dataset) -> pa.Table:
    return data.with_format("arrow")[:].replace_schema_metadata(data.features.arrow_schema.metadata)


def _class_labels(schema: pa.Schema) -> dict[str, Any]:
    """The columns that a data set declares as a ClassLabel or a list of them, with their features."""
    if b"huggingface" not in (schema.metadata or {}):
        return {}
    return {
        name: feature
        for name, feature in datasets.Features.from_arrow_schema(schema).items()
        if isinstance(getattr(feature, "feature", feature), datasets.ClassLabel)
    }


def _to_dataset(source: readers.Table | pa.Table, columns: Columns, homepage: str) -> datasets.Dataset:
    typed = isinstance(source, pa.Table)
    arrow: Any = source
    names = arrow.column_names if typed else source.names
    if not (arrow.num_rows if typed else source.rows):
        raise ValueError("There are no rows of texts.")
    declared = _class_labels(arrow.schema) if typed else {}
    found = _found(source, columns)
    logger.info("Reading the columns %s", {role: names[position] for role, position in found.items()})
    arrays, source = {}, without_rejected_labels(source, found)
    for name, position in zip(names_given(found), found.values(), strict=True):
        cells = source.column(position)
        if name == "label":
            arrays[name] = decoded(cells) if typed else label_array(cells)
            continue
        arrays[name] = stored_texts(decoded(cells)) if typed else typed_texts(cells, not name.startswith("text"))
        if arrays[name] is None:
            role = name if name == "text_pair" else "text"
            raise column_error(f"The column {names[position]!r} does not hold texts.", names, role)
    table = _with_texts(pa.table({**arrays, "row": np.arange(len(cells))}))
    features = datasets.Features.from_arrow_schema(table.schema)
    if "label" in found and names[found["label"]] in declared:
        features["label"] = declared[names[found["label"]]]
    # Without a fingerprint, datasets would copy every text to hash it.
    return datasets.Dataset(
        table, datasets.DatasetInfo(features=features, homepage=homepage), fingerprint=uuid.uuid4().hex
    )


def _with_texts(table: pa.Table) -> pa.Table:
    """The rows that have a text, or both texts of a pair. The others are counted aloud."""
    keep = np.ones(len(table), dtype=bool)
    for column in (table[name] for name in table.column_names if name not in ("label", "row")):
        if pa.types.is_list(column.type):
            blank = pc.equal(pc.list_value_length(column), 0)
        else:
            blank = pc.or_(pc.utf8_is_space(column), pc.equal(column, ""))
        keep &= ~blank.fill_null(True).to_numpy()
    if keep.all():
        return table
    if not keep.any():
        raise ValueError("Every text is empty. Check the column, or name one with text_column= or --text-column.")
    skipped = np.flatnonzero(~keep)
    rows = ", ".join(map(str, skipped[:10])) + (", ..." if len(skipped) > 10 else "")
    warnings.warn(f"Skipped {len(skipped)} of {len(table)} rows that have no text: row {rows}.", stacklevel=4)
    return table.filter(keep)
