"""How the concepts' rates differ between two sets of texts."""

import numpy as np
import pandas as pd
from scipy import stats

from ..data.activations import Activations
from ..modeling.membership import membership
from ..modeling.model import ConceptModel
from ..scoring.intervals import FALSE_DISCOVERY_RATE, change_interval, corrected


def drift(model: ConceptModel, before: Activations, after: Activations) -> pd.DataFrame:
    """The share of each set's texts that have each concept, by concept index."""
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
