"""One thing that may have got worse or better, and the correction for testing many of them."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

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
    """Give each check its `q_value` and its `mark`, by a weighted correction (Genovese et al., 2006)."""
    made = [check for check in checks if not np.isnan(check.p.worse)]
    sizes = Counter(check.family for check in made)
    total = sum(_SHARES[family] for family in sizes)
    weights = np.array([_SHARES[check.family] / total * len(made) / sizes[check.family] for check in made])
    p_values = np.array([(check.p_value, *check.p) for check in made]).reshape(-1, 3)
    q_values = [corrected(column / weights) for column in p_values.T]
    for check, fair, plain, better in zip(made, *q_values, strict=True):
        check.q_value = fair
        if check.can_worsen and min(fair, plain) < FALSE_DISCOVERY_RATE:
            check.mark = WORSE if fair < FALSE_DISCOVERY_RATE else ALLOWED
        elif check.can_improve and better < FALSE_DISCOVERY_RATE:
            check.mark = BETTER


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
