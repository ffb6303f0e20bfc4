"""The concepts and spans behind a classifier's mistakes, for each pair of classes that it confuses."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..data.activations import Activations
from ..data.arrays import Array
from ..data.brief import SafeFrame
from ..data.chance import FALSE_DISCOVERY_RATE, corrected, fisher
from ..data.duplicates import distinct_rows
from ..modeling.reading import Reading
from ..text.edits import deleted
from ..text.pairs import Span, is_blank, joined
from .rates import labelled_rows, true_rows

_MIN_MISTAKES = 3  # of a kind, for their concepts to be tested
_CONCEPTS, _SPANS = 3, 5  # listed for each kind of mistake, and for each concept
_MOST_READ = 20  # mistakes whose clauses are read, for each concept listed
_COLUMNS = ["true", "predicted", "kind", "label", "n_mistakes", "index", "name", "n_texts", "share", "share_right"]
_COLUMNS += ["p_value", "rows"]


class _Cell(NamedTuple):
    """The mistakes from one class to another, and the texts of the same true class that came out right."""

    true: str
    predicted: str
    kind: str
    column: int
    mistakes: Array
    right: Array


def confusions(reading: Reading) -> pd.DataFrame:
    """`concept_rows`, with each concept's spans in those mistakes, and how many go away when they are deleted."""
    frame, data, texts = concept_rows(reading), reading.data, reading.texts
    chosen: list[list[int]] = [
        [] if pd.isna(index) else rows[:_MOST_READ] for index, rows in zip(frame["index"], frame["rows"], strict=True)
    ]
    spans = _spans(reading, sorted({row for rows in chosen for row in rows}))
    shown, trials = [], []
    for index, rows in zip(frame["index"], chosen, strict=True):
        found = sorted(((strength, row, span) for row in rows for strength, span in spans[row, index]), reverse=True)
        shown.append(list(dict.fromkeys(joined(texts[row])[slice(*span)] for _, row, span in found))[:_SPANS])
        left = {row: deleted(texts[row], [span for _, span in spans[row, index]]) for row in rows}
        trials.append({row: text for row, text in left.items() if text != texts[row] and not is_blank(text)})
    reader = reading.rewriter
    reader.logits([text for trial in trials for text in trial.values()])  # in full batches
    truth, mended = _truth(data), []
    for label, trial in zip(frame["label"], trials, strict=True):
        given = data.task.membership(reader.logits(list(trial.values()))).numpy() if trial else truth[:0]
        columns = [data.classes.index(label)] if data.task.is_multi_label else slice(None)
        mended.append(int((given == truth[list(trial)])[:, columns].all(1).sum()))
    return frame.assign(n_deleted=list(map(len, trials)), n_mended=mended, spans=shown, rows=frame.pop("rows"))


def concept_rows(reading: Reading) -> pd.DataFrame:
    """For each kind of mistake, the commonest first, the concepts that it has more often than right decisions do."""
    data, codes, member, names, rows = reading.data, reading.codes, reading.member, reading.concepts.names, []
    cells = sorted(_cells(data), key=lambda cell: -len(cell.mistakes))
    p_values = np.array([_enriched(member, cell) for cell in cells]).reshape(len(cells), len(names))
    q_values = corrected(p_values.ravel()).reshape(p_values.shape)
    for cell, p_value, q_value in zip(cells, p_values, q_values, strict=True):
        about: dict[str, Any] = cell._asdict() | {"label": data.classes[cell.column], "n_mistakes": len(cell.mistakes)}
        share = member[cell.mistakes].mean(0)
        share_right = member[cell.right].mean(0) if len(cell.right) else np.full(len(names), np.nan)
        excess = share - np.nan_to_num(share_right)
        ranked = [index for index in np.argsort(-excess, kind="stable").tolist() if excess[index] > 0]
        for index in [i for rank, i in enumerate(ranked) if rank < _CONCEPTS or q_value[i] < FALSE_DISCOVERY_RATE]:
            having = cell.mistakes[member[cell.mistakes, index]]
            rows.append(
                about
                | {"index": index, "name": names[index], "n_texts": len(having), "share": share[index]}
                | {"share_right": share_right[index], "p_value": p_value[index], "q_value": q_value[index]}
                | {"rows": having[np.argsort(-codes[having, index], kind="stable")].tolist()}
            )
        if not ranked:
            rows.append(about | {"n_texts": len(cell.mistakes), "rows": cell.mistakes.tolist()})
    frame = SafeFrame(rows, columns=[*_COLUMNS, "q_value"]).astype({"index": "Int64", "q_value": float})
    return frame.assign(significant=frame["q_value"] < FALSE_DISCOVERY_RATE)


def _truth(data: Activations) -> Array:
    """Whether each text truly has each class, `[n, classes]`."""
    if not labelled_rows(data).any():
        raise ValueError("Mistakes cannot be found without true labels. Pass labels with the texts.")
    return true_rows(data)


def _cells(data: Activations) -> Iterator[_Cell]:
    """Over distinct texts, since a repeat is no new evidence."""
    truth, given = _truth(data), data.task.membership(data.logits).numpy()
    counted = distinct_rows(data, labelled_rows(data))[:, None]
    right = [np.flatnonzero(column) for column in (truth & given & counted).T]
    missed, false = truth & ~given & counted, given & ~truth & counted
    for column, name in enumerate(data.classes):
        if data.task.is_multi_label:
            if len(rows := np.flatnonzero(false[:, column])):
                left_alone = np.flatnonzero((~truth & ~given & counted)[:, column])
                yield _Cell(f"not {name}", name, "false positive", column, rows, left_alone)
            if len(rows := np.flatnonzero(missed[:, column])):
                yield _Cell(name, f"not {name}", "false negative", column, rows, right[column])
            continue
        for other in np.flatnonzero(false[missed[:, column]].any(0)).tolist():
            rows = np.flatnonzero(missed[:, column] & false[:, other])
            kind = "false positive" if other > column else "false negative"  # of the later class of the two
            yield _Cell(name, data.classes[other], kind, max(column, other), rows, right[column])


def _enriched(member: Array, cell: _Cell) -> list[float]:
    """For each concept, the test of the mistakes having it more often than the right decisions."""
    size, counts = len(cell.mistakes), zip(member[cell.mistakes].sum(0), member[cell.right].sum(0), strict=True)
    return [fisher(a, size, b, len(cell.right)) if size >= _MIN_MISTAKES else np.nan for a, b in counts]


def _spans(reading: Reading, rows: list[int]) -> dict[tuple[int, int], list[tuple[float, Span]]]:
    """By row and concept, its clauses with their strengths."""
    found = defaultdict(list)
    if rows:
        spans = reading.select(rows).spans
        for span, concept in spans.holds.nonzero().tolist():
            start, end = spans.places[span].tolist()
            found[rows[int(spans.rows[span])], concept].append((float(spans.values[span, concept]), (start, end)))
    return found
