"""A finding, the table of them, and its file."""

import json
import math
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields, replace
from html import escape
from pathlib import Path
from typing import Any

import pandas as pd

from ..cues.cue import Cue
from ..cues.styles import Formal
from ..data.brief import Brief, SafeFrame
from ..files.atomic import staged_file
from ..text.display import inert, plain
from ..text.pairs import Text, as_plain, from_plain
from .harm import SLIGHT, severity

FILE = "findings.json"  # beside a checkpoint
FORMAT = 1
INTENDED, UNWANTED = MARKS = ("intended", "unwanted")
_NAMED = 6  # rows of the evidence, in the line under the table


@dataclass(frozen=True, kw_only=True)
class Finding:
    """One row of `Explainer.findings`, which describes the fields."""

    id: str
    kind: str
    name: str
    label: str | None = None
    effect: float
    low: float
    high: float
    n: int
    share: float = math.nan
    removed: float = math.nan
    added: float = math.nan
    score: float
    severity: str = ""
    detail: str = ""
    why: str = ""
    next_step: str = ""
    mark: str | None = None
    confirmed: bool = True
    examples: list[Text] = field(default_factory=list)
    edited: list[Text] = field(default_factory=list)
    terms: list[str] = field(default_factory=list)
    concepts: list[int] = field(default_factory=list)
    group: str | None = None
    not_alone: bool = False
    repair: str | None = None
    cue: dict[str, Any] | None = None

    @property
    def mendable(self) -> Cue | None:
        """The cue, if a repair and the gate can go by its edit.

        Formal wording is only probed, with an added sentence. A copy can learn to ignore that and keep its bias.
        """
        cue = cue_of(self)
        return None if isinstance(cue, Formal) else cue

    def marked(self, mark: str | None) -> "Finding":
        return self if mark is None else replace(self, mark=mark, why=f"You marked it as {mark}.")


_TYPES: dict[str, Any] = {spec.name: spec.type for spec in fields(Finding)}
_DTYPES = {name: kind for name, kind in _TYPES.items() if kind in (float, int, bool)}


class Findings(Brief):
    """The suspects, the most harmful first. A row or a slice holds all that `repair` and `diff` need.

    Attributes:
        evidence: A table with the same columns: what else the classifier relies on, taken for evidence of its task.
        tried: What was looked at, a sentence for each search.
        notice: What a reader must know first, such as that nothing was judged. Usually empty.
        rates: With `groups`, each group's rates and gaps with their intervals.
    """

    _metadata = ["_evidence", "tried", "notice", "rates"]  # noqa: RUF012
    _shown, _sign = ["id", "severity", "kind", "name", "label", "share", "removed", "added", "effect"], ["score"]
    _evidence: Sequence[Finding] = ()
    tried: Sequence[str] = ()
    notice: str = ""
    rates: pd.DataFrame | None = None

    @classmethod
    def of(cls, suspects: Iterable[Finding], evidence: Iterable[Finding] = ()) -> "Findings":
        """The table of these findings, by their harm. A missing `label`, `group` or `repair` is None."""
        ranked = sorted(suspects, key=lambda finding: -finding.score)
        rows = [vars(finding) | {"severity": severity(finding.score)} for finding in ranked]
        table = cls(pd.DataFrame(rows, columns=list(_TYPES), dtype=object).astype(_DTYPES))
        table._evidence = sorted(evidence, key=lambda finding: -finding.score)
        return table

    @property
    def evidence(self) -> "Findings":
        return Findings.of(self._evidence)

    @property
    def unwanted(self) -> "Findings":
        """The rows that are marked as unwanted."""
        return Findings.of(row for row in rows_of(self) if row.mark == UNWANTED)

    def pick(self, *ids: str) -> "Findings":
        """The rows with these ids, from the findings or the evidence."""
        known = {finding.id: finding for finding in (*rows_of(self), *self._evidence)}
        if unknown := [name for name in ids if name not in known]:
            raise ValueError(f"There is no finding {unknown[0]!r}. Choose among: {inert(', '.join(known))}.")
        return Findings.of(known[name] for name in dict.fromkeys(ids))

    def mark(self, id: str, mark: str) -> None:
        """Say that a row is "intended", which moves it to the evidence, or "unwanted", which makes it a finding.

        A repair leaves out what is intended. `hc.diff` calls a model worse if an unwanted cue has come back.
        """
        if mark not in MARKS:
            raise ValueError(f"mark is {mark!r:.80}. Give {INTENDED!r} or {UNWANTED!r}.")
        [chosen] = rows_of(self.pick(id))
        suspects, evidence = ([row for row in own if row.id != id] for own in (rows_of(self), self._evidence))
        (evidence if mark == INTENDED else suspects).append(chosen.marked(mark))
        table = Findings.of(suspects, evidence)
        super().__init__(table)  # pandas has no other public way to replace a table's rows in place
        self._evidence = table._evidence

    def to_plain(self) -> dict[str, Any]:
        """What the file holds, as JSON values."""
        rates = None if self.rates is None else json.loads(self.rates.to_json(orient="records", double_precision=15))
        lists = {"findings": rows_of(self), "evidence": rows_of(self.evidence)}
        rest = {"notice": self.notice, "tried": list(self.tried), "rates": rates}
        return {"format": FORMAT} | {name: list(map(_plain, rows)) for name, rows in lists.items()} | rest

    def as_table(self) -> pd.DataFrame:
        """The rows with only what CSV, JSON and Parquet can hold."""
        return pd.DataFrame(map(_plain, rows_of(self)), columns=list(_TYPES)).drop(columns="cue")

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the findings, the evidence and their marks as JSON, for `hc.load_findings`. The file quotes texts."""
        with staged_file(path) as staged:
            staged.write_text(json.dumps(self.to_plain(), indent=1, ensure_ascii=False), encoding="utf-8")

    @property
    def evidence_line(self) -> str:
        """The evidence in one sentence, or nothing."""
        names = [plain(row.name, 40) for row in self._evidence if row.score >= SLIGHT or row.mark][:_NAMED]
        n_more = len(self._evidence) - len(names)
        if not names:
            return f"Cues that move it only a little are in the evidence: {n_more}." if n_more else ""
        return f"These look like real evidence: {'; '.join(names)}" + (f"; and {n_more} more." if n_more else ".")

    def _footer(self) -> str:
        lines = [self.evidence_line, super()._footer() if len(self) else " ".join(self.tried)]
        return "\n".join(filter(None, lines))

    def __repr__(self) -> str:
        return "\n".join(filter(None, [inert(self.notice), super().__repr__()]))

    def _repr_html_(self) -> str | None:
        table = super()._repr_html_()
        return table and (f"<p>{escape(self.notice)}</p>" if self.notice else "") + table


def load_findings(path: str | os.PathLike[str]) -> Findings:
    """The findings that `Findings.save` wrote, from their file or from the checkpoint's folder that holds it."""
    file = findings_file(path)
    suspects, evidence = list[Finding](), list[Finding]()
    try:
        saved = json.loads(file.read_bytes())
        if saved["format"] != FORMAT:
            raise ValueError(f"its format is {saved['format']!r}, and this version of hf_concepts reads {FORMAT}")
        for name, own in (("findings", suspects), ("evidence", evidence)):
            for finding in map(_from_plain, saved[name]):
                # A mark that was typed into the file moves its row, as `mark` would.
                {INTENDED: evidence, UNWANTED: suspects}.get(finding.mark or "", own).append(finding)
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise ValueError(f"{file} cannot be read as findings: {error}. Pass a file that `save` wrote.") from error
    table = Findings.of(suspects, evidence)
    table.notice, table.tried = saved.get("notice", ""), saved.get("tried", [])
    table.rates = None if saved.get("rates") is None else SafeFrame(saved["rates"])
    return table


def findings_file(path: str | os.PathLike[str]) -> Path:
    return Path(path, FILE) if Path(path).is_dir() else Path(path)


def is_findings(given: object) -> bool:
    """Whether this is a table of findings, or one of its rows."""
    return isinstance(given, pd.DataFrame | pd.Series) and _TYPES.keys() <= set(given.keys())


def rows_of(given: pd.DataFrame | pd.Series) -> list[Finding]:
    """The findings of a table, or of one of its rows."""
    if not is_findings(given):
        raise TypeError(f"This {type(given).__name__} holds no findings. Pass rows of explainer.findings(), whole.")
    rows = [given.to_dict()] if isinstance(given, pd.Series) else given.to_dict("records")
    return [Finding(**{name: _typed(name, row[name]) for name in _TYPES}) for row in rows]


def cue_of(finding: Finding) -> Cue | None:
    """None for a finding that no edit shows, such as doubtful labels."""
    return None if finding.cue is None else Cue.from_dict(finding.cue)


def _typed(name: str, value: Any) -> Any:
    """A missing number is NaN, and anything else that is missing is None."""
    is_missing = value is None or _is_nan(value)
    if name in _DTYPES:
        return math.nan if is_missing else _DTYPES[name](value)
    return None if is_missing else value


def _plain(finding: Finding) -> dict[str, Any]:
    row = {name: None if _is_nan(value) else value for name, value in vars(finding).items()}
    return row | {"examples": list(map(as_plain, finding.examples)), "edited": list(map(as_plain, finding.edited))}


def _is_nan(value: object) -> bool:
    return isinstance(value, float) and math.isnan(value)


def _from_plain(row: dict[str, Any]) -> Finding:
    texts = {name: list(map(from_plain, row[name])) for name in ("examples", "edited")}
    finding = Finding(**{name: _typed(name, value) for name, value in (row | texts).items()})
    mark = finding.mark and finding.mark.strip().lower()
    if mark and mark not in MARKS:
        raise ValueError(f"the mark of {finding.id} is {finding.mark}, and neither {INTENDED} nor {UNWANTED}")
    cue_of(finding)
    return finding.marked(mark or None)
