"""What may need a reader's attention: mistakes, suspect labels, shortcuts and bias, each as plain data."""

from typing import Any

import pandas as pd
import torch

from ..audit.confusions import concept_rows
from ..audit.errors import errors_by_concept
from ..audit.shortcuts import MAX_SEARCHED, shortcut_hints
from ..audit.suspects import suspect_labels
from ..audit.swapping import swap_test
from ..audit.triggers import all_hints
from ..classifier.classifier import Classifier
from ..data.activations import Activations
from ..data.duplicates import row_groups
from ..data.intervals import effective_counts, share_interval
from ..data.task import is_labelled
from ..modeling.reading import Reading
from ..scoring.evaluation import Evaluation
from ..text.pairs import joined
from ..text.texts import as_texts
from .listing import SUSPECT
from .sample import mistakes, shuffled

_CONFUSIONS, _HINTS, _SWAPS = 6, 12, 40  # that are shown
_SEARCHED_CHARACTERS = 1_000_000  # the search for patterns is the slowest part of a report
_MIN_SEARCHED = 1000  # texts, however long
_SWAP_OPTIONS: dict[str, Any] = {"max_texts": 32, "max_words": 12}  # about 11,000 tokens

Record = dict[str, Any]


def find_errors(reading: Reading) -> Record | None:
    """None if no text has a label."""
    data = reading.data
    if data.labels is None or not (labelled := is_labelled(data.labels)).any():
        return None
    wrong = mistakes(data)[labelled]
    frame = errors_by_concept(reading).query("n_texts > 0").drop(columns="mistakes")
    frame = frame.sort_values(["significant", "error_rate"], ascending=False)
    return {
        "n_labelled": len(wrong),
        "n_wrong": int(wrong.sum()),
        "rate": int(wrong.sum()) / len(wrong),
        "interval": share_interval(*effective_counts(wrong, row_groups(data)[labelled.numpy()])),
        "confusions": _confusions(reading),
        "by_concept": dict(zip(frame.index.tolist(), records(frame), strict=True)),
        "significant": frame.index[frame["significant"]].tolist(),
        "n_suspects": int((suspect_labels(data)["probability"] < SUSPECT).sum()),
        "suspect_below": SUSPECT,
    }


def _confusions(reading: Reading) -> list[Record]:
    """The commonest kinds of mistake, with the concepts that clearly come with each."""
    frame, found = concept_rows(reading), []
    for (true, predicted), rows in list(frame.groupby(["true", "predicted"], sort=False))[:_CONFUSIONS]:
        clear = rows[rows["significant"]].sort_values("p_value")["index"].drop_duplicates().tolist()
        found.append(
            {"true": true, "predicted": predicted, "count": int(rows["n_mistakes"].iloc[0]), "concepts": clear}
        )
    return found


def find_shortcuts(reading: Reading, classifier: Classifier | None, evaluation: Evaluation) -> Record:
    """The hints of `Explainer.shortcuts`, and how many texts were searched."""
    rows, texts = shuffled(len(reading.data))[:MAX_SEARCHED], reading.texts
    lengths = torch.tensor([len(joined(texts[row])) for row in rows.tolist()])
    rows = rows[: max(_MIN_SEARCHED, int((lengths.cumsum(0) <= _SEARCHED_CHARACTERS).sum()))]
    reading = reading if len(rows) == len(texts) else reading.select(rows)
    if classifier is None:
        hints = records(shortcut_hints(reading, evaluation))
    else:
        hints = records(all_hints(reading, classifier, evaluation))
    concepts = [hint["index"] for hint in hints if hint["index"] is not None]
    distinct: dict[tuple[str, str], Record] = {}
    for hint in hints:
        distinct.setdefault((hint["pattern"], hint["label"]), {"flip_rate": None} | hint)
    shown = sorted(distinct.values(), key=lambda hint: -(hint["flip_rate"] or 0))[:_HINTS]
    return {"hints": shown, "n_hints": len(distinct), "concepts": concepts, "n_searched": len(rows)}


def alerts(bias: Record | None, shortcuts: Record | None, errors: Record | None) -> list[str]:
    """The kinds of finding that there are, the gravest first."""
    found = {
        "bias": bias and bias["flagged"],
        "shortcuts": shortcuts and shortcuts["hints"],
        "slices": errors and errors["significant"],
        "suspects": errors and errors["n_suspects"],
    }
    return [name for name, any_found in found.items() if any_found]


def find_bias(classifier: Classifier, data: Activations) -> Record | None:
    """A short swap test of the identity terms: the classes that each raises. None if every text is blank."""
    if not any(joined(text).strip() for text in as_texts(data.texts)):
        return None
    frame = swap_test(classifier, as_texts(data.texts), **_SWAP_OPTIONS).sort_values(
        "effect", ascending=False, kind="stable"
    )
    flagged = frame[frame["flagged"] & (frame["effect"] > 0)]
    # Beside the terms that raise a class most stand all the others, for that class.
    label = (flagged if len(flagged) else frame)["label"].iloc[0]
    frame = frame.assign(n_flips=frame["flips"].map(len), flip=frame.pop("flips").map(_shortest))
    return _SWAP_OPTIONS | {
        "flagged": records(frame.loc[flagged.index[:_SWAPS]]),
        "label": label,
        "terms": records(frame[frame["label"] == label]),
    }


def _shortest(flips: list[Any]) -> str | None:
    """Of the few texts that moved most."""
    return min(map(joined, flips[:3]), key=len, default=None)


def records(frame: pd.DataFrame) -> list[Record]:
    """Rows of plain values, with None for NaN."""
    return list(frame.astype(object).where(frame.notna(), None).to_dict("records"))
