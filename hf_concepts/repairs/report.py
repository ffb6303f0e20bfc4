"""A repaired classifier, and the gate's verdict on it."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from huggingface_hub import ModelCardData

from ..classifier.classifier import Classifier
from ..files.hub import is_hub_id
from ..gate.checks import WORSE
from ..gate.verdict import Diff
from ..gate.watching import NOT_FIXED
from ..modeling.storage.card import as_text
from ..text.display import inert

_LIMITS = (
    "A repair takes an influence out and, without labels, teaches nothing new: the copy has the original's other "
    "faults. Other wordings may still sway it. Where what was taken out was real evidence, it is lost."
)


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class RepairReport(Diff):
    """The `Diff` of the original and the copy on the held-out texts. Its rows count among all the given texts.

    Attributes:
        aim: What the copy was trained to do, in words.
        method: What was trained.
    """

    aim: str
    method: str

    def __repr__(self) -> str:
        return f"{inert(f'Trained to {self.aim}.')}\n{super().__repr__()}"


class Repaired(Classifier):
    """What a repair returns: a `Classifier` with new weights, whose `report` is also on its card."""

    report: RepairReport


def reported(
    fixed: Repaired, original: Classifier, diff: Diff, rows: Sequence[int], aim: str, method: str, notes: list[str]
) -> Repaired:
    """`fixed` with its report and its card. What should stop a user from shipping it unread is also a warning.

    Args:
        rows: For each row of `diff`, its row among the texts that the user gave.
    """
    own = {name: getattr(diff, name) for name in ("changed", "fixed", "broken")}
    renumbered: dict[str, Any] = {name: places and [rows[place] for place in places] for name, places in own.items()}
    fixed.card = _card(diff, original, method)
    renumbered["limits"] = notes + diff.limits
    fixed.report = RepairReport(**vars(diff) | renumbered, aim=aim, method=method)
    alarms = list(notes)
    if diff.verdict == WORSE:
        alarms.append(f"The repaired copy is worse than the original. {' '.join(diff.worse[:3])} Read its report.")
    for row in diff.findings[(diff.findings["verdict"] == NOT_FIXED) & (diff.findings["n"] > 0)].itertuples():
        alarms.append(f'"{row.name}" is not fixed. {row.detail} Pass more texts or labels, or raise n_examples.')
    for alarm in alarms:
        warnings.warn(inert(alarm), stacklevel=4)
    return fixed


def _card(diff: Diff, original: Classifier, method: str) -> str:
    """It holds no text, no rare word and no local path."""
    base = original.source.get("base_model") or original.origin["id"]
    base = base if is_hub_id(base) else None
    data = ModelCardData(library_name="transformers", base_model=base, tags=["hf_concepts", "repaired"])
    lines = ["---", data.to_yaml(), "---", "", f"# {as_text(base or 'A text classifier')}, repaired", ""]
    lines += [f"This copy was trained by hf_concepts (method: {method}). {_LIMITS}", ""]
    if original.threshold is not None:
        lines += [as_text(f"It decides at the threshold {original.threshold}."), ""]
    return "\n".join([*lines, "## Against the original, on held-out texts", "", diff.to_markdown()])
