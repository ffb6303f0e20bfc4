"""Which files of a folder hold the texts."""

import re
import warnings
from collections.abc import Collection
from pathlib import Path
from typing import Any

import xxhash

ALL = "all"
# The words by which the datasets library knows a split's files.
_SPLITS = {"train": "train|training", "validation": "validation|valid|dev|val", "test": "test|testing|eval|evaluation"}
_WORD = "(?<![a-z])(?:{})(?![a-z])"
_SHARD = re.compile(r"\d+-of-\d+|[\W\d_]+")
_ABOUT = re.compile(r"(readme|licen[cs]e|citation|dataset_infos?)(\..*)?|.*\.(md|py)", re.IGNORECASE)
_DECLARES = re.compile(rb"^(configs|dataset_info):", re.MULTILINE)


def declares_its_files(folder: Path) -> bool:
    """Whether the folder has a data set's card that says how to read it."""
    card = folder / "README.md"
    return card.is_file() and bool(_DECLARES.search(card.read_bytes()))


def data_files(folder: Path) -> list[Path]:
    """The files under a folder, relative to it, less hidden ones, an editor's locks and those about the data."""
    names = sorted(path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    shown = [name for name in names if not any(part.startswith((".", "__", "~$")) for part in name.parts)]
    return [name for name in shown if not _ABOUT.fullmatch(name.name)]


def files_of_split(files: list[Path], split: str | None) -> list[Path]:
    """The files of `split`; by default the train split's if the names plainly are splits, or all if none is."""
    splits = {file: _split_of(file) for file in files}
    found = set(splits.values())
    if split == ALL or (found == {None} and split in (None, "train")):
        return files
    if split is None:
        if len(files) == 1 or (len(found) == 1 and None not in found):
            return files
        train = [file for file in files if splits[file] == "train"]
        alike = None not in found and len({_rest(file) for file in files}) == 1
        if not train or not (alike or all(_is_named_plainly(file) for file in train)):
            raise ValueError(
                f"{listed([file for file in files if splits[file]])} may be named after splits, so it is not clear "
                f"which files to read. Read all with split={ALL!r} (--split {ALL}), or name a split or one file."
            )
    split = split or "train"
    chosen = [file for file in files if splits[file] == split or (not splits[file] and _names(file, re.escape(split)))]
    if not chosen:
        choices = [*sorted(filter(None, found)), ALL]
        raise ValueError(f"There is no split {split!r}. Name one of {choices} with split= or --split.")
    leave_out([file for file in files if not splits[file] and file not in chosen], f"not named as the split {split!r}")
    return chosen


def joined_rows(tables: dict[Path, list[Any]]) -> list[Any]:
    """The files' rows end to end. A file that is another's copy, or its export in another format, counts once."""
    first: dict[bytes, Path] = {}
    for file, rows in tables.items():
        cells = [["" if cell is None else str(cell).removesuffix(".0") for cell in row] for row in rows]
        if (original := first.setdefault(xxhash.xxh3_128_digest(repr(cells).encode()), file)) != file:
            leave_out([file], f"the same rows as {listed([original])}")
    return [row for file in first.values() for row in tables[file]]


def leave_out(files: Collection[Path], reason: str) -> None:
    if files:
        warnings.warn(f"Left out {listed(files)}: {reason}.", stacklevel=2)


def listed(files: Collection[Path]) -> str:
    return ", ".join(repr(file.as_posix()) for file in list(files)[:5]) + (", ..." if len(files) > 5 else "")


def _names(file: Path, words: str) -> bool:
    return bool(re.search(_WORD.format(words), file.as_posix(), re.IGNORECASE))


def _split_of(file: Path) -> str | None:
    """By the folder's name before the file's: train/test kitchen.csv is for training."""
    return next((split for part in file.parts for split, words in _SPLITS.items() if _names(Path(part), words)), None)


def _rest(file: Path) -> str:
    """A name without its split and its numbers."""
    return _SHARD.sub("", re.sub(_WORD.format("|".join(_SPLITS.values())), "", file.as_posix().lower()))


def _is_named_plainly(file: Path) -> bool:
    """As in train.csv, data/train-00001-of-00002.parquet and training/may.csv."""
    words = (_SHARD.sub("", part.lower().partition(".")[0]).removesuffix("data") for part in file.parts)
    return any(re.fullmatch(_SPLITS["train"], word) for word in words)
