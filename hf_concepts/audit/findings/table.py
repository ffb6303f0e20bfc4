"""A finding, and the table of them."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, fields
from typing import Literal

import pandas as pd

from ...text.pairs import Text

Kind = Literal["phrase", "group", "style", "fragile", "one side", "unread", "mistakes", "labels"]


@dataclass(frozen=True)
class Finding:
    """One row of `Explainer.findings`, which describes the fields."""

    kind: Kind
    name: str
    label: str | None
    effect: float
    low: float
    high: float
    n: int
    examples: list[Text]
    terms: list[str] = field(default_factory=list)
    concepts: list[int] = field(default_factory=list)
    group: str | None = None
    not_alone: bool = False
    repair: str | None = None


class Findings(pd.DataFrame):
    """The findings, the most suspicious first. Any row or slice holds all that a repair needs."""

    @property
    def _constructor(self) -> type["Findings"]:
        return type(self)

    @classmethod
    def of(cls, found: Sequence[Finding]) -> "Findings":
        """The table of these findings. A missing `label`, `group` or `repair` is None."""
        table = cls([asdict(finding) for finding in found], columns=[f.name for f in fields(Finding)], dtype=object)
        return cls(table.astype({"effect": float, "low": float, "high": float, "n": int, "not_alone": bool}))
