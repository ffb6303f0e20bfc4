"""How the concepts' rates differ between two sets of texts."""

import numpy as np
import pandas as pd
from scipy import stats

from ..charts.tables import DriftTable
from ..data.activations import Activations
from ..data.duplicates import distinct_rows, row_groups
from ..modeling.membership import membership
from ..modeling.model import ConceptModel
from ..scoring.intervals import FALSE_DISCOVERY_RATE, change_interval, corrected, effective_counts


def drift(model: ConceptModel, before: Activations, after: Activations) -> pd.DataFrame:
    """The share of each set's texts that have each concept, by concept index. Repeats add no certainty."""
    old, new = (membership(model, data)[1] for data in (before, after))
    old_groups, new_groups = row_groups(before), row_groups(after)
    old_once, new_once = old[distinct_rows(before)], new[distinct_rows(after)]
    n_old, n_new, rows = len(old_once), len(new_once), []
    for concept, had, has, a, b in zip(model.concepts, old.T, new.T, old_once.sum(0), new_once.sum(0), strict=True):
        low, high = change_interval(*effective_counts(had, old_groups), *effective_counts(has, new_groups))
        varies = 0 < a + b < n_old + n_new
        rows.append(
            {
                "name": concept.name,
                "label": concept.label,
                "before": had.mean(),
                "after": has.mean(),
                "change": has.mean() - had.mean(),
                "low": low,
                "high": high,
                "p_value": stats.fisher_exact([[a, n_old - a], [b, n_new - b]]).pvalue if varies else np.nan,
            }
        )
    frame = DriftTable(rows).rename_axis("index")
    q_values = corrected(frame["p_value"])
    return frame.assign(q_value=q_values, significant=q_values < FALSE_DISCOVERY_RATE)
