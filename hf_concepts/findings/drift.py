"""How the concepts' rates differ between two sets of texts."""

import pandas as pd

from ..charts.tables import DriftTable
from ..data.chance import FALSE_DISCOVERY_RATE, corrected, fisher
from ..data.duplicates import distinct_rows, row_groups
from ..data.intervals import change_interval, effective_counts
from ..modeling.reading import Reading


def drift(before: Reading, after: Reading) -> pd.DataFrame:
    """The share of each set's texts that have each concept, by concept index. Repeats add no certainty."""
    old, new = before.member, after.member
    old_groups, new_groups = row_groups(before.data), row_groups(after.data)
    old_once, new_once = old[distinct_rows(before.data)], new[distinct_rows(after.data)]
    n_old, n_new, rows = len(old_once), len(new_once), []
    for concept, had, has, a, b in zip(before.concepts, old.T, new.T, old_once.sum(0), new_once.sum(0), strict=True):
        low, high = change_interval(*effective_counts(had, old_groups), *effective_counts(has, new_groups))
        rows.append(
            {
                "name": concept.name,
                "label": concept.label,
                "before": had.mean(),
                "after": has.mean(),
                "change": has.mean() - had.mean(),
                "low": low,
                "high": high,
                "p_value": fisher(a, n_old, b, n_new, "two-sided"),
            }
        )
    frame = DriftTable(rows).rename_axis("index")
    q_values = corrected(frame["p_value"])
    return frame.assign(q_value=q_values, significant=q_values < FALSE_DISCOVERY_RATE)
