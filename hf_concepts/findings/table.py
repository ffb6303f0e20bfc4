"""A finding, and the table of them."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, fields
from typing import Any, Literal

import pandas as pd

from ..cues.trial import Moves, Trial
from ..data.brief import Brief
from ..data.chance import mean_test
from ..text.pairs import Text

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
    detail: str = ""
    edited: list[Text] = field(default_factory=list)
    confirmed: bool = True
    score: float = 0.0

    @classmethod
    def of_rise(cls, kind: Kind, name: str, trial: Trial, moves: Moves, column: int, **rest: Any) -> "Finding":
        """An edit that raises a class. Its examples are texts that it moved most, short ones first."""
        effect, low, high, _ = map(float, mean_test(moves.rise[:, column]))
        shown = trial.shown(moves, moves.rise[:, column]) | rest
        return cls(kind, name, trial.classes[column], effect, low, high, len(moves.rows), **shown)


def score(suspicion: float, share: float) -> float:
    """What findings are ranked by: how suspicious their kind is, and the share of all decisions that they touch."""
    return float(suspicion * max(share, 0) ** 0.25)


class Findings(Brief):
    """The findings, the most suspicious first. Any row or slice holds all that a repair needs.

    Attributes:
        tried: What was looked at, a sentence for each search.
        rates: With `groups`, each group's rates and gaps with their intervals, as `hc.diff` gives them.
    """

    _metadata = ["tried", "rates"]  # noqa: RUF012
    _shown, _sign = ["kind", "name", "label", "effect", "low", "high", "n"], ["score"]
    tried: Sequence[str] = ()
    rates: pd.DataFrame | None = None

    @classmethod
    def of(cls, found: Sequence[Finding]) -> "Findings":
        """The table of these findings. A missing `label`, `group` or `repair` is None."""
        table = cls([asdict(finding) for finding in found], columns=[f.name for f in fields(Finding)], dtype=object)
        numbers = dict.fromkeys(("effect", "low", "high", "score"), float)
        return cls(table.astype(numbers | {"n": int, "not_alone": bool, "confirmed": bool}))

    def _footer(self) -> str:
        return super()._footer() if len(self) else " ".join(self.tried)
