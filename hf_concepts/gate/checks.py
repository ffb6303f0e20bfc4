"""One thing that may have got worse or better, and the correction for testing many of them."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..data.arrays import Array
from ..data.brief import SafeFrame
from ..data.chance import FALSE_DISCOVERY_RATE, corrected
from .paired import PValues

WORSE, BETTER, ALLOWED, UNCHANGED = MARKS = ("worse", "better", "allowed", "unchanged")
# Each family's part of the 5%, however many tests it holds, so that many terms or cells cannot drown a class.
_SHARES = {"accuracy": 5, "classes": 5, "groups": 1, "cells": 1, "slices": 1, "findings": 1, "terms": 1}
LEVEL = FALSE_DISCOVERY_RATE * _SHARES["accuracy"] / sum(_SHARES.values())  # the least that accuracy or the classes get


@dataclass(eq=False)
class Check:
    """A figure before and after, with its tests.

    Attributes:
        what, change: The two halves of its sentence.
        n: The texts behind the figure.
        excuse: The p-value of its being worse where that is judged fairly. It counts if it is the larger.
        can_worsen, can_improve: Whether the change is large enough to count.
        shifts: For a cue, what it adds to the log odds of some texts by the old classifier, and by the new one
            beyond the least growth that counts.
        public: `what` for a model card, if it holds words that may be private.
    """

    family: str
    what: str
    change: str
    n: int
    p: PValues
    excuse: float = 0.0
    can_worsen: bool = True
    can_improve: bool = True
    shifts: tuple[Array, Array] | None = None
    public: str | None = None
    q_value: float = np.nan
    mark: str = UNCHANGED

    @property
    def p_value(self) -> float:
        return float(np.maximum(self.p.worse, np.nan_to_num(self.excuse, nan=1.0)))

    @property
    def sentence(self) -> str:
        return f"{self.what}: {self.change}."


Row = dict[str, Any]  # of a table. A `Check` in it stands for its p-value and its q-value


def checks_in(rows: Iterable[Row]) -> list[Check]:
    return [cell for row in rows for cell in row.values() if isinstance(cell, Check)]


def decide(checks: Sequence[Check]) -> None:
    """Give each check its `q_value` and its `mark`."""
    made = [check for check in checks if not np.isnan(check.p.worse)]
    families = np.array([check.family for check in made])
    fair = _corrected(families, [check.p_value if check.can_worsen else 1 for check in made])
    plain = _corrected(families, [check.p.worse if check.can_worsen else 1 for check in made])
    better = _corrected(families, [check.p.better if check.can_improve else 1 for check in made])
    for at, check in enumerate(made):
        check.q_value = fair[at]
        marks = {WORSE: fair[at], ALLOWED: plain[at], BETTER: better[at]}
        check.mark = next((mark for mark, q_value in marks.items() if q_value < FALSE_DISCOVERY_RATE), UNCHANGED)


def _corrected(families: Array, p_values: Sequence[float]) -> Array:
    """Weighted q-values (Genovese et al., 2006). None is below that within its family, however much else was found."""
    sizes = Counter(families)
    total = sum(_SHARES[family] for family in sizes)
    weights = [_SHARES[family] / total * len(families) / sizes[family] for family in families]
    q_values = corrected(np.array(p_values) / weights)
    for family in sizes:
        own = families == family
        q_values[own] = np.maximum(q_values[own], corrected(np.array(p_values)[own]))
    return q_values


def gravest(marks: Iterable[str]) -> str:
    return min(marks, key=MARKS.index, default=UNCHANGED)


def table_of(rows: Sequence[Row], columns: Sequence[str]) -> pd.DataFrame:
    """The rows, once their checks are decided. A check under "recall_" fills `recall_p_value` and `recall_q_value`."""
    records = []
    for row in rows:
        checks = {prefix: cell for prefix, cell in row.items() if isinstance(cell, Check)}
        mark = gravest(check.mark for check in checks.values())
        record = row | {"change": mark, "worse": mark == WORSE}
        for prefix, check in checks.items():
            record |= {f"{prefix}p_value": check.p_value, f"{prefix}q_value": check.q_value}
        records.append(record)
    return SafeFrame(records, columns=[*columns, "change", "worse"]).astype({"worse": bool})
