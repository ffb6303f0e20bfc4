"""Texts as the rest of the package takes them, and the held-out split."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import xxhash
from numpy.typing import NDArray

from .chats import Chat, answered, as_chat, is_chat, preferred
from .pairs import Reply, Text, is_blank, key_of, sides
from .words import encodable as encodable

# A list or a column of texts, pairs or chats; or a `Dataset`, `DataFrame` or dict with the columns of `as_texts`.
Texts = Iterable[Text | Sequence[str] | Sequence[Mapping[str, Any]] | Mapping[str, Any]]

HUB_PAGE, FILE = "https://huggingface.co/datasets/", "file:"
MAX_CHARACTERS = 1_000_000
MAX_HELD_OUT = 10_000
_HUB_FILE = re.compile(r"hf://datasets/([^@]+)@")


def as_texts(texts: Any) -> list[Text]:
    """Check a list or column of texts, of pairs of texts or of chats, and return it as a list.

    A table stands for the first that it has of: `text`, paired with any `text_pair`; `chosen` and `rejected`, after
    any `prompt`, which give two texts a row in that order; `messages`; `prompt` and its `response` or `completion`.
    """
    if isinstance(texts, str | bytes | os.PathLike):
        raise TypeError(
            "Expected a list of texts, got one string. Pass [text], or read a file with hc.load_texts(path)."
        )
    if isinstance(texts, Chat) or is_chat(texts):
        raise TypeError("Expected a list of texts, got the messages of one chat. Pass [messages].")
    if (names := _column_names(texts)) is not None:
        texts = _of_table(texts, names)
    if not isinstance(texts, Iterable):
        raise TypeError(f"Expected a list of texts, got {type(texts).__name__}.")
    checked = [_as_text(text, row) for row, text in enumerate(texts)]
    if not checked:
        raise ValueError("There are no texts. Pass a list with at least one.")
    if len({isinstance(text, tuple) for text in checked}) > 1:
        raise ValueError("Single texts and pairs are mixed. Pass only one kind.")
    return checked


def is_single(given: object) -> bool:
    """Whether this is one text, one chat, or one pair as a tuple, where a list of them could stand too."""
    is_pair = isinstance(given, tuple) and [isinstance(side, str) for side in given] == [True, True]
    return isinstance(given, str | Chat) or is_pair or is_chat(given)


def is_preferences(data: object) -> bool:
    """Whether this is a table of chosen and rejected answers, of which `as_texts` gives two texts a row."""
    names = _column_names(data) or []
    return "chosen" in names and "rejected" in names and "text" not in names


def _column_names(data: Any) -> list[str] | None:
    """Those of a `Dataset`, a `DataFrame`, a dict of columns or a list of records; None for anything else."""
    if isinstance(data, list) and data and isinstance(data[0], Mapping):
        return list(data[0])
    names = data if isinstance(data, Mapping) else getattr(data, "column_names", getattr(data, "columns", None))
    return None if names is None else list(names)


def _of_table(table: Any, names: list[str]) -> Iterable[Any]:
    def column(name: str) -> Iterable[Any]:
        cells: Iterable[Any] = [record.get(name) for record in table] if isinstance(table, list) else table[name]
        if isinstance(cells, str):
            raise TypeError(f"The column {name!r} is one string. Give a list with an item for each row.")
        return cells

    if "text" in names:
        return zip(column("text"), column("text_pair"), strict=True) if "text_pair" in names else column("text")
    if is_preferences(table):
        chosen = list(column("chosen"))
        prompts = column("prompt") if "prompt" in names else [None] * len(chosen)
        return [chat for row in zip(prompts, chosen, column("rejected"), strict=True) for chat in preferred(*row)]
    if "messages" in names:
        return column("messages")
    for name in ("response", "completion"):
        if "prompt" in names and name in names:
            return [answered(*row) for row in zip(column("prompt"), column(name), strict=True)]
    raise ValueError(f"There is no 'text' among {names}. Pass the column that holds the texts.")


def _as_text(given: Any, row: int) -> Text:
    is_pair = isinstance(given, tuple | list | np.ndarray) and [isinstance(side, str) for side in given] == [True, True]
    text: Text
    if isinstance(given, str):
        text = encodable(given)
    elif is_pair:
        pair = encodable(given[0]), encodable(given[1])
        text = Reply(*pair) if isinstance(given, Reply) else pair
    elif isinstance(given, Chat):
        text = given
    elif is_chat(given):
        text = as_chat(given)
    else:
        raise TypeError(
            f"Text {row} is {given!r:.60}, not a string, a pair of them or a list of messages. Remove or fill it."
        )
    if (size := max(map(len, sides(text)))) > MAX_CHARACTERS:
        raise ValueError(f"Text {row} has {size:,} characters; the limit is {MAX_CHARACTERS:,}. Split or cut it.")
    return text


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
    if not page.startswith((HUB_PAGE, FILE)) or "row" not in table.column_names:
        return None
    return per_text(texts, table["row"])


def per_text(data: object, values: Iterable[Any]) -> list[Any]:
    """From a value for each row of `data`, one for each of its texts: both answers of a preference get their row's."""
    count = 2 if is_preferences(data) else 1
    return [value for value in values for _ in range(count)]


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
    if chosen.mean() > (1 + held_out) / 2:  # most rows are copies of a few texts, which would be all that is fitted on
        chosen[np.flatnonzero(chosen)[max(1, round(held_out * len(sizes))) :]] = False
    if not chosen.any() or chosen.all():
        raise ValueError(f"The {len(sizes)} distinct texts are too few to hold some out. Pass more texts.")
    return np.flatnonzero(~chosen[group]).tolist(), np.flatnonzero(chosen[group]).tolist()
