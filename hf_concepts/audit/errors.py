"""How often the classifier errs on the texts that have each concept."""

import numpy as np
import pandas as pd
from scipy import stats

from ..charts.tables import ErrorTable
from ..data.activations import Activations
from ..data.duplicates import distinct_rows, row_groups
from ..data.task import is_labelled
from ..modeling.membership import Array, membership
from ..modeling.model import ConceptModel
from ..scoring.intervals import FALSE_DISCOVERY_RATE, corrected, effective_counts, share_interval


def errors_by_concept(model: ConceptModel, data: Activations) -> pd.DataFrame:
    """The classifier's error rate on the labelled texts that have each concept, by concept index."""
    codes, member = membership(model, data)
    if data.labels is None or not (labelled := is_labelled(data.labels).numpy()).any():
        raise ValueError("Errors cannot be counted without true labels. Pass labels with the texts.")
    wrong = ~data.task.matches(data.logits, data.labels).numpy() & labelled
    n_all, n_wrong, rows = int(labelled.sum()), int(wrong.sum()), []
    groups, once = row_groups(data), distinct_rows(data, labelled)  # repeats add no certainty
    for concept in model.concepts:
        inside = member[:, concept.index] & labelled
        mistakes = np.flatnonzero(inside & wrong)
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
                "p_value": _enriched(wrong[once], inside[once]),
                "mistakes": mistakes[np.argsort(-codes[mistakes, concept.index], kind="stable")].tolist(),
            }
        )
    frame = ErrorTable(rows).rename_axis("index")
    q_values = corrected(frame["p_value"])
    mistakes = frame.pop("mistakes")
    return frame.assign(q_value=q_values, significant=q_values < FALSE_DISCOVERY_RATE, mistakes=mistakes)


def _enriched(wrong: Array, inside: Array) -> float:
    """Fisher's one-sided test of there being more errors inside than outside."""
    if inside.all() or not inside.any():
        return np.nan
    return float(stats.hypergeom.sf(wrong[inside].sum() - 1, len(wrong), wrong.sum(), inside.sum()))
