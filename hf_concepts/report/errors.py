"""What the report says of the classifier's mistakes and shortcuts."""

from dataclasses import dataclass
from typing import Any

import pandas as pd
import torch

from ..audit.errors import errors_by_concept
from ..audit.shortcuts import MAX_SEARCHED, shortcut_hints
from ..data.activations import Activations
from ..data.task import is_labelled
from ..data.texts import joined
from ..modeling.model import ConceptModel
from ..scoring.evaluation import Evaluation
from ..scoring.intervals import share_interval
from .examples import decision_name

_CONFUSIONS = 3
_SEARCHED_CHARACTERS = 1_000_000  # the search for patterns is the slowest part of a report
_MIN_SEARCHED = 1000  # texts, however long

Records = dict[int, dict[str, Any]]


@dataclass(frozen=True)
class Errors:
    n_labelled: int
    n_wrong: int
    interval: list[float]
    confusions: list[tuple[str, str, int]]  # the commonest: true, predicted, and how often
    by_concept: Records  # rows of `errors_by_concept` that have texts, worst first

    @property
    def rate(self) -> float:
        return self.n_wrong / self.n_labelled

    @property
    def significant(self) -> list[int]:
        return [index for index, row in self.by_concept.items() if row["significant"]]


def find_errors(model: ConceptModel, data: Activations) -> Errors | None:
    """None if no text has a label."""
    if data.labels is None or not (labelled := is_labelled(data.labels)).any():
        return None
    wrong = labelled & ~data.task.matches(data.logits, data.labels)
    n_labelled, n_wrong, confusions = int(labelled.sum()), int(wrong.sum()), []
    if n_wrong:
        pairs, counts = torch.stack([data.labels[wrong], data.predictions[wrong]], 1).unique(dim=0, return_counts=True)
        for at in counts.argsort(descending=True, stable=True)[:_CONFUSIONS]:
            true, predicted = (decision_name(decision, data.classes) for decision in pairs[at])
            confusions.append((true, predicted, int(counts[at])))
    frame = errors_by_concept(model, data).query("n_texts > 0")
    frame = frame.sort_values(["significant", "error_rate"], ascending=False)
    return Errors(n_labelled, n_wrong, share_interval(n_wrong, n_labelled), confusions, _records(frame))


def find_shortcuts(model: ConceptModel, data: Activations, evaluation: Evaluation) -> tuple[Records | None, int]:
    """The hints by concept, or None without texts, and how many texts were searched."""
    if data.texts is None:
        return None, 0
    rows = torch.randperm(len(data), generator=torch.Generator().manual_seed(0))[:MAX_SEARCHED]
    lengths = torch.tensor([len(joined(data.texts[row])) for row in rows.tolist()])
    rows = rows[: max(_MIN_SEARCHED, int((lengths.cumsum(0) <= _SEARCHED_CHARACTERS).sum()))]
    hints = shortcut_hints(model, data if len(rows) == len(data) else data.select(rows), evaluation)
    return _records(hints.set_index("index")), len(rows)


def _records(frame: pd.DataFrame) -> Records:
    """Rows by their index, with None for NaN."""
    return frame.astype(object).where(frame.notna(), None).to_dict("index")
