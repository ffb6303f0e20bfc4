"""How often the classifier errs on the texts that have each concept."""

import numpy as np
import pandas as pd

from ..charts.tables import ErrorTable
from ..data.arrays import Array
from ..data.chance import FALSE_DISCOVERY_RATE, corrected, fisher
from ..data.duplicates import distinct_rows, row_groups
from ..data.intervals import effective_counts, share_interval
from ..data.task import is_labelled
from ..modeling.reading import Reading


def errors_by_concept(reading: Reading) -> pd.DataFrame:
    """The classifier's error rate on the labelled texts that have each concept, by concept index."""
    data, member = reading.data, reading.member
    if data.labels is None or not (labelled := is_labelled(data.labels).numpy()).any():
        raise ValueError("Errors cannot be counted without true labels. Pass labels with the texts.")
    wrong = ~data.task.matches(data.logits, data.labels).numpy() & labelled
    n_all, n_wrong, rows = int(labelled.sum()), int(wrong.sum()), []
    groups, once = row_groups(data), distinct_rows(data, labelled)  # repeats add no certainty
    for concept in reading.concepts:
        inside = member[:, concept.index] & labelled
        mistakes = reading.strongest(concept.index, wrong)
        size, count = int(inside.sum()), len(mistakes)
        low, high = share_interval(*effective_counts(wrong[inside], groups[inside])) if size else (np.nan, np.nan)
        rows.append(
            {
                "name": concept.name,
                "n_texts": size,
                "n_errors": count,
                "error_rate": count / size if size else np.nan,
                "low": low,
                "high": high,
                "other_error_rate": (n_wrong - count) / (n_all - size) if size < n_all else np.nan,
                "p_value": fisher(*_counts(wrong[once & inside]), *_counts(wrong[once & ~inside])),
                "mistakes": mistakes,
            }
        )
    frame = ErrorTable(rows).rename_axis("index")
    q_values = corrected(frame["p_value"])
    mistakes = frame.pop("mistakes")
    return frame.assign(q_value=q_values, significant=q_values < FALSE_DISCOVERY_RATE, mistakes=mistakes)


def _counts(wrong: Array) -> tuple[int, int]:
    return int(wrong.sum()), len(wrong)
