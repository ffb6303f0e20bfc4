"""Match people's labels to a classifier's classes, or refuse where that would be a guess."""

import json
import re
import unicodedata
import warnings
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from functools import lru_cache
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import torch

Labels = Iterable[object]  # a list or a column: class names or indices, or sets of them; None for no label

UNLABELLED = -1

Label = int | str

_SHORT_FORMS = {"neg": "negative", "neu": "neutral", "pos": "positive"}
_TRUTH_VALUES = {"false": 0, "true": 1}
_NUMBER = re.compile(r"[+-]?\d{1,18}(\.\d*)?(e[+-]?\d{1,2})?", re.IGNORECASE)
_WORD_GAP = re.compile(r"(?<=[^\W\d])[\s_/-]+(?=\w)")


def match_labels(labels: Any, classes: Sequence[str], multi_label: bool = False) -> torch.Tensor:
    """Turn labels into int64 class indices `[n]`, with -1 for an unlabelled text.

    With `multi_label` the result is `[n, classes]` of 0 and 1, with a row of -1 for an unlabelled
    text, and a cell is a list of names, a list of indices or a multi-hot row.

    Match all the labels at once, and only once: what -1 or 1 means depends on the other values.
    """
    cells, names = _cells(labels)
    if multi_label:
        return _match_sets(cells, names, classes)
    keys = {_key(name) for name in classes}
    values = [parse_label(_only_label(cell, keys)) for cell in cells]
    index = _index({value for value in values if value is not None}, names, classes)
    return torch.tensor([UNLABELLED if v is None else index[v] for v in values], dtype=torch.int64)


def class_names(labels: Any) -> list[str]:
    """The classes that labels imply: a ClassLabel's names, or else the values in sorted order."""
    cells, names = _cells(labels)
    if names is not None:
        return names
    rows = [(parse_list(cell) or []) if _is_list(cell) else [parse_label(cell)] for cell in cells]
    rows = [row for row in rows if _without_gaps(row)]
    width = max(map(len, rows), default=0)
    if width > 1 and _is_multi_hot(rows, width):
        return [str(column) for column in range(width)]
    values = {value for row in rows for value in row if value is not None}
    if values == {-1, 0, 1}:
        raise ValueError(
            "The labels are -1, 0 and 1, so -1 may be a class or mean unlabelled. "
            "Name the classes, or leave the unlabelled cells empty."
        )
    numbers = sorted(value for value in values if isinstance(value, int))
    words = sorted((value for value in values if isinstance(value, str)), reverse=True)
    if any(_NUMBER.fullmatch(word) for word in words):
        raise ValueError(f"The labels {_show(values)} are scores, not classes. Give names or whole numbers.")
    if numbers[:1] == [UNLABELLED] and len(values) > 2:
        del numbers[0]
    spelling = {_key(word): word for word in words}
    found = [str(number) for number in numbers] + [spelling[key] for key in sorted(spelling)]
    if len(found) < 2:
        raise ValueError(f"The labels hold {_show(found)}, and a classifier needs two classes or more.")
    return found


def check_order(classes: Sequence[str], own: Iterable[object], whose: str) -> None:
    """Refuse `classes` that give one of a head's `own` names to another output. Numbers may just start elsewhere."""
    own = [str(parse_label(name)) for name in own]
    given, known = [_key(name) for name in classes], [_key(name) for name in own]
    moved = [name for name, other in zip(given, known, strict=False) if name != other and name in known]
    if moved and (set(given) == set(known) or not all(_NUMBER.fullmatch(name) for name in moved)):
        raise ValueError(
            f"The classes {_show(classes)} are in another order than {whose}, {_show(own)}, so the labels would be "
            "swapped. Classes name the outputs in their order: give them in that one."
        )


def unwrapped(cell: Any) -> Any:
    """The list in Label Studio's `{"choices": [...]}`, which may be text; any other cell as it is."""
    found = cell
    if isinstance(cell, str) and cell.lstrip().startswith("{"):
        with suppress(ValueError, RecursionError):
            found = json.loads(cell)
    return found["choices"] if isinstance(found, dict) and "choices" in found else cell


def _only_label(cell: Any, classes: Collection[str]) -> Any:
    """The label in a list of one, which may be written as text, and None for an empty list."""
    if _is_list(cell) or (isinstance(cell, str) and cell.lstrip().startswith("[")):
        listed = parse_list(cell, classes) or []
        if not _is_multi_hot([listed], len(listed)):  # in a row of 0 and 1, a gap holds a class's place
            listed = _without_gaps(listed)
        return next(iter(listed), None) if len(listed) < 2 else cell
    return cell


def parse_label(cell: Any) -> Label | None:
    """One cell as a whole number or a name, or None if it is empty. 1, 1.0 and "1" are the same."""
    if type(cell) is int:
        return cell
    if isinstance(cell, str):
        return _parse_text(cell)
    if isinstance(cell, np.generic | torch.Tensor) and cell.ndim == 0:
        return parse_label(cell.item())
    if _is_list(cell):
        raise ValueError(
            f"The label {cell!r} is a list, but the classifier gives a text one class. Give one label a text."
        )
    if pd.isna(cell):
        return None
    if isinstance(cell, Real) and not isinstance(cell, bool) and float(cell).is_integer():
        return int(float(cell))
    return _parse_text(str(cell))


@lru_cache(maxsize=4096)
def _parse_text(cell: str) -> Label | None:
    text = unicodedata.normalize("NFC", cell).strip()
    if _NUMBER.fullmatch(text) and float(text).is_integer():
        return int(text) if text.isdigit() else int(float(text))
    return text or None


def _is_list(cell: Any) -> bool:
    return isinstance(cell, list | tuple | set | frozenset) or getattr(cell, "ndim", 0) > 0


def _cells(labels: Any) -> tuple[list[Any], list[str] | None]:
    """The labels as a list, and the names of their ClassLabel feature if they have one."""
    if isinstance(labels, str | bytes | dict | pd.DataFrame) or not isinstance(labels, Iterable):
        raise TypeError(f"The labels are a {type(labels).__name__}. Give a list or a column, a label a text.")
    source: Any = labels
    if hasattr(source, "column_names"):
        raise TypeError("The labels are a whole data set. Give one column, such as data['label'].")
    names = None
    if hasattr(source, "column_name"):  # a datasets Column, which is far quicker to slice than to iterate
        names = getattr(getattr(source.features, "feature", source.features), "names", None)
        source = source[:]
    for method in ("to_pylist", "tolist"):
        if hasattr(source, method):
            source = getattr(source, method)()
    return list(map(unwrapped, source)), None if names is None else list(names)


def _key(name: Label) -> str:
    """What is left of a name without its letter case and the gaps between its words."""
    key = _WORD_GAP.sub("", unicodedata.normalize("NFKC", str(name)).casefold().strip())
    return _SHORT_FORMS.get(key, key)


def _unnamed(classes: Sequence[str]) -> bool:
    return all(_key(name) in (f"label{i}", str(i)) for i, name in enumerate(classes))


def _index(values: set[Label], names: list[str] | None, classes: Sequence[str]) -> dict[Label, int]:
    """The class of each distinct value. `names` are those of a ClassLabel, which the values index."""
    if names is None:
        return _index_values(values, classes)
    if stray := values - set(range(UNLABELLED, len(names))):
        raise ValueError(f"The labels {_show(stray)} are outside their own ClassLabel, {_show(names)}.")
    parsed = [name if (label := parse_label(name)) is None else label for name in names]
    index: dict[Label, int] = {UNLABELLED: UNLABELLED}
    if _unnamed(names):
        parsed = list(range(len(names)))
    elif _unnamed(classes) and len(names) == len(classes) and set(parsed) != set(range(len(names))):
        return index | {position: position for position in range(len(names))}
    used = {value: parsed[int(value)] for value in values - {UNLABELLED}}
    wanted = {name for name in used.values() if isinstance(name, str)}
    if wanted - _index_names(wanted, classes).keys():
        remedy = (
            "If they are the same classes in the same order, give the labels as plain indices, with "
            "list(data['label']). Otherwise map them, or set `id2label` in the classifier's config."
        )
        raise _mismatch(names, classes, remedy)
    # A name that no row uses needs no class, but every number shows where the numbering starts.
    found = _index_values({*used.values(), *(name for name in parsed if isinstance(name, int))}, classes)
    if UNLABELLED in found.values():
        raise _mismatch(parsed, classes, "Drop the rows of the class named -1, or rename it.")
    return index | {value: found[name] for value, name in used.items()}


def _index_values(values: set[Label], classes: Sequence[str]) -> dict[Label, int]:
    index = _index_names([value for value in values if isinstance(value, str)], classes)
    if unknown := {value for value in values if isinstance(value, str) and value not in index}:
        remedy = (
            "The classifier does not name its classes: name them with classes= or --classes, or give indices."
            if _unnamed(classes)
            else f"Rename {_show(unknown)} to a class or its index, or leave those cells empty."
        )
        raise _mismatch(values, classes, remedy)
    numbers = {value for value in values if isinstance(value, int)}
    numbered = {_parse_text(name): i for i, name in enumerate(classes)}
    if len(numbered) == len(classes) and numbers - {UNLABELLED} <= numbered.keys():
        index |= {number: numbered[number] for number in numbers if number in numbered}
    elif numbers - {UNLABELLED} <= set(range(len(classes))):
        index |= {number: number for number in numbers - {UNLABELLED}}
        if len(numbers) > 1 and min(numbers) > 0:
            warnings.warn(
                f"The labels {_show(numbers)} hold no 0. They are read as indices from 0 into "
                f"{_show(classes)}; if they count from 1, subtract 1.",
                stacklevel=2,
            )
    else:
        from_one = numbers - {UNLABELLED} <= set(range(1, len(classes) + 1))
        hint = " These seem to count from 1: subtract 1." if from_one else ""
        raise _mismatch(values, classes, f"Give class names, or indices from 0 to {len(classes) - 1}.{hint}")
    if UNLABELLED in numbers and UNLABELLED not in index:
        _check_unlabelled(values, set(index.values()), classes)
        index[UNLABELLED] = UNLABELLED
    return index


def _index_names(names: Iterable[str], classes: Sequence[str]) -> dict[Label, int]:
    """The class of each name that fits exactly one. Other names are left out."""
    exact: dict[str, list[int]] = {}
    loose: dict[str, list[int]] = {}
    for position, name in enumerate(classes):
        exact.setdefault(name, []).append(position)
        loose.setdefault(_key(name), []).append(position)
    if len(classes) == 2 and not loose.keys() & _TRUTH_VALUES.keys():
        loose |= {word: [position] for word, position in _TRUTH_VALUES.items()}
    fits = {name: exact.get(name) or loose.get(_key(name), []) for name in names}
    return {name: positions[0] for name, positions in fits.items() if len(positions) == 1}


def _check_unlabelled(values: set[Label], seen: set[int], classes: Sequence[str]) -> None:
    """Refuse a -1 that may be a class, as in labels of -1 and 1, or of -1, 0 and 1 for three classes."""
    if len(seen) == len(classes):
        return
    if seen and not {0, len(classes) - 1} <= seen:
        remedy = (
            "-1 may be a class or mean unlabelled. If it is a class, give class names or indices from 0; "
            "if not, leave those cells empty."
        )
        raise _mismatch(values, classes, remedy)
    warnings.warn(
        f"-1 is read as unlabelled, although the other labels cover {len(seen)} of {len(classes)} classes.",
        stacklevel=2,
    )


def parse_list(cell: Any, classes: Collection[str] = ()) -> list[Label | None] | None:
    """A multi-label cell as a list with None for a gap, or None if unlabelled.

    Text is split as in "a, b" and "['a', 'b']".
    """
    if not _is_list(cell):
        value = parse_label(cell)
        if value is None:
            return None
        cell = [value]
        if isinstance(value, str) and _key(value) not in classes:
            inner = value.removeprefix("[").removesuffix("]").strip()
            gap = r"\s+" if re.fullmatch(r"[\d.\s]+", inner) else "[,;|]"
            cell = [part.strip().strip("'\"") for part in re.split(gap, inner)] if inner else []
    parsed = [parse_label(item) for item in (cell.tolist() if hasattr(cell, "tolist") else cell)]
    if parsed and set(parsed) <= {None, UNLABELLED}:
        return None
    return parsed


def _without_gaps(row: list[Label | None]) -> list[Any]:
    return [value for value in row if value is not None]


def _is_multi_hot(rows: Collection[list[Label | None]], width: int) -> bool:
    values = {value for row in rows for value in _without_gaps(row)}
    return all(len(row) == width for row in rows) and all(_bit(value) is not None for value in values)


def _bit(value: Label) -> int | None:
    return {"0": 0, "1": 1, **_TRUTH_VALUES}.get(str(value).lower())


def _match_sets(cells: list[Any], names: list[str] | None, classes: Sequence[str]) -> torch.Tensor:
    keys = {_key(name) for name in classes}
    given = {i: row for i, cell in enumerate(cells) if (row := parse_list(cell, keys)) is not None}
    rows = {i: _without_gaps(row) for i, row in given.items()}
    values = {value for row in rows.values() for value in row}
    result = np.full((len(cells), len(classes)), UNLABELLED, dtype=np.int64)
    if names is None and (_is_multi_hot(given.values(), len(classes)) or _is_multi_hot(rows.values(), len(classes))):
        bits = {value: _bit(value) or 0 for value in values}
        whole = {i: row for i, row in rows.items() if len(row) == len(classes)}
        for i, row in whole.items():
            result[i] = [bits[value] for value in row]
        if len(whole) < len(rows):
            warnings.warn(
                f"{len(rows) - len(whole):,} of {len(rows):,} rows of 0 and 1 have a missing value, so they are read "
                "as unlabelled. If a gap means no, fill it with 0.",
                stacklevel=2,
            )
        return torch.from_numpy(result)
    for i, row in rows.items():
        numbers = [value for value in row if isinstance(value, int)]
        if UNLABELLED in row or (names is None and len(set(numbers)) < len(numbers)):
            raise ValueError(
                f"The label {cells[i]!r} in row {i} does not fit the classes {_show(classes)}. In every row "
                f"give either a list of distinct classes, or {len(classes)} values that are each 0 or 1."
            )
    index = _index(values, names, classes)
    for i in rows:
        result[i] = 0
        result[i, [index[value] for value in rows[i]]] = 1
    return torch.from_numpy(result)


def _mismatch(values: Collection[Label], classes: Sequence[str], remedy: str) -> ValueError:
    return ValueError(
        f"The labels {_show(values)} do not match the classifier's classes {_show(classes)}. {remedy} "
        "Finding concepts needs no labels: leave them out, with --label-column '' on the command line."
    )


def _show(values: Collection[Label], limit: int = 20) -> str:
    """Values for a message: a sequence in its order, a set sorted, and neither at any length."""
    items = sorted(values, key=lambda v: (isinstance(v, str), v)) if isinstance(values, set) else list(values)
    shown = [repr(item[:60] if isinstance(item, str) else item) for item in items[:limit]]
    return f"[{', '.join(shown)}{f', and {len(items) - limit} more' if len(items) > limit else ''}]"
