"""Texts as the rest of the package takes them, and the held-out split."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import xxhash
from numpy.typing import NDArray

from .pairs import Text, is_blank, key_of

# A list or a column of texts or of pairs; or a `Dataset`, `DataFrame` or dict with a "text" column.
Texts = Iterable[str | Sequence[str]]

HUB_PAGE, FILE = "https://huggingface.co/datasets/", "file:"
MAX_CHARACTERS = 1_000_000
MAX_HELD_OUT = 10_000
_HUB_FILE = re.compile(r"hf://datasets/([^@]+)@")
_SURROGATE = re.compile("[\ud800-\udfff]")


def as_texts(texts: Any) -> list[Text]:
    """Check a list or column of texts, or of pairs of texts, and return it as a list.

    A `Dataset` or `DataFrame` stands for its `text` column, paired with `text_pair` if it has one.
    """
    if isinstance(texts, str | bytes | os.PathLike):
        raise TypeError(
            "Expected a list of texts, got one string. Pass [text], or read a file with hc.load_texts(path)."
        )
    columns = getattr(texts, "column_names", getattr(texts, "columns", None))
    if isinstance(texts, Mapping) or columns is not None:
        names = list(texts if isinstance(texts, Mapping) else columns)  # type: ignore[arg-type]
        if "text" not in names:
            raise ValueError(f"There is no 'text' among {names}. Pass the column that holds the texts.")
        texts = zip(texts["text"], texts["text_pair"], strict=True) if "text_pair" in names else texts["text"]
    if not isinstance(texts, Iterable):
        raise TypeError(f"Expected a list of texts, got {type(texts).__name__}.")
    checked = [_as_text(text, row) for row, text in enumerate(texts)]
    if not checked:
        raise ValueError("There are no texts. Pass a list with at least one.")
    if len({type(text) for text in checked}) > 1:
        raise ValueError("Single texts and pairs are mixed. Pass only one kind.")
    return checked


def is_single(given: object) -> bool:
    """Whether this is one text, or one pair as a tuple, where a list of them could stand too."""
    return isinstance(given, str) or (isinstance(given, tuple) and [isinstance(t, str) for t in given] == [True] * 2)


def _as_text(text: Any, row: int) -> Text:
    is_pair = isinstance(text, tuple | list | np.ndarray) and len(text) == 2
    for part in text if is_pair else [text]:
        if not isinstance(part, str):
            raise TypeError(f"Text {row} is {text!r:.60}, not a string or a pair of them. Remove or fill it.")
        if len(part) > MAX_CHARACTERS:
            raise ValueError(
                f"Text {row} has {len(part):,} characters; the limit is {MAX_CHARACTERS:,}. Split or cut it."
            )
    return (encodable(text[0]), encodable(text[1])) if is_pair else encodable(text)


def encodable(text: str) -> str:
    """Text that UTF-8 can hold. Half an emoji, as cut JSON leaves it, becomes one replacement character."""
    return str(text) if text.isascii() else _SURROGATE.sub("\ufffd", str(text))


def dataset_name(texts: Any) -> str | None:
    """Where a `Dataset`, or a column of one, was read from: a Hub id, or `FILE` and a name without its path."""
    info = getattr(getattr(texts, "source", texts), "info", None)
    if isinstance(page := getattr(info, "homepage", None), str) and page.startswith((HUB_PAGE, FILE)):
        return page.removeprefix(HUB_PAGE)
    files = (_HUB_FILE.match(url) for url in getattr(info, "download_checksums", None) or ())  # from load_dataset
    names = {file and file[1] for file in files}
    return names.pop() if len(names) == 1 else None


def rows_in_file(texts: Any) -> list[int] | None:
    """Each text's row in its file, if these are what `load_texts` gave, or a column of that."""
    table = getattr(texts, "source", texts)
    page = getattr(getattr(table, "info", None), "homepage", None) or ""
    return list(table["row"]) if page.startswith((HUB_PAGE, FILE)) and "row" in table.column_names else None


def text_hashes(texts: Sequence[Text]) -> NDArray[np.uint64]:
    """A hash of each text that ignores case and spacing."""
    hashes = [xxhash.xxh3_64_intdigest(key_of(text).encode()) for text in texts]
    return np.array(hashes, dtype=np.uint64)


def distinct(texts: Iterable[Text], seed: int = 0) -> list[Text]:
    """One of each text that is not blank, in a random order that does not depend on the rows' order."""
    kept = {key_of(text): text for text in sorted(set(texts)) if not is_blank(text)}
    return [kept[key] for key in sorted(kept, key=lambda key: xxhash.xxh3_64_intdigest(f"{seed} {key}".encode()))]


def split_rows(texts: Sequence[Text], held_out: float = 0.2) -> tuple[list[int], list[int]]:
    """Rows to fit on and rows to score on (about `held_out` of them, at most `MAX_HELD_OUT`).

    A hash of the text decides, ignoring case and spacing. Duplicates therefore stay on one side, and
    the split depends on neither the seed nor the order of the rows.
    """
    if not 0 < held_out < 1:
        raise ValueError(f"held_out is {held_out}. Give a share between 0 and 1, such as 0.2.")
    _, group, sizes = np.unique(text_hashes(texts), return_inverse=True, return_counts=True)
    room = min(round(held_out * len(texts)), MAX_HELD_OUT)
    chosen = np.zeros(len(sizes), dtype=bool)
    for index, size in enumerate(sizes):
        if size <= room:
            chosen[index], room = True, room - size
    if not chosen.any() or chosen.all():
        raise ValueError(f"The {len(sizes)} distinct texts are too few to hold some out. Pass more texts.")
    return np.flatnonzero(~chosen[group]).tolist(), np.flatnonzero(chosen[group]).tolist()
