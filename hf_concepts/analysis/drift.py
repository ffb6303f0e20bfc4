"""How the concepts' rates differ between two sets of texts."""

import math

import numpy as np
import pandas as pd
from scipy import stats

from ..data.activations import Activations
from ..modeling.model import ConceptModel
from .intervals import share_interval
from .slices import FALSE_DISCOVERY_RATE, corrected, membership


def drift(model: ConceptModel, before: Activations, after: Activations) -> pd.DataFrame:
    """The share of each set's texts that have each concept, by concept index.

    `low` and `high` bound `change`, after minus before, at 95%. `p_value` is Fisher's two-sided test,
    `q_value` corrects it for the number of concepts, and `significant` is `q_value < 0.05`.
    """
    old, new = (membership(model, data)[1].sum(0).tolist() for data in (before, after))
    n_old, n_new, rows = len(before), len(after), []
    for concept, a, b in zip(model.concepts, old, new, strict=True):
        low, high = change_interval(a, n_old, b, n_new)
        varies = 0 < a + b < n_old + n_new
        rows.append(
            {
                "name": concept.name,
                "label": concept.label,
                "before": a / n_old,
                "after": b / n_new,
                "change": b / n_new - a / n_old,
                "low": low,
                "high": high,
                "p_value": stats.fisher_exact([[a, n_old - a], [b, n_new - b]]).pvalue if varies else np.nan,
            }
        )
    frame = pd.DataFrame(rows).rename_axis("index")
    q_values = corrected(frame["p_value"])
    return frame.assign(q_value=q_values, significant=q_values < FALSE_DISCOVERY_RATE)


def change_interval(a: int, n_a: int, b: int, n_b: int) -> tuple[float, float]:
    """Newcombe's 95% interval for b/n_b − a/n_a, built from the two Wilson intervals."""
    (low_a, high_a), (low_b, high_b) = share_interval(a, n_a), share_interval(b, n_b)
    old, new = a / n_a, b / n_b
    return new - old - math.hypot(new - low_b, high_a - old), new - old + math.hypot(high_b - new, old - low_a)
