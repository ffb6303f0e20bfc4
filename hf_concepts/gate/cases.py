"""The two classifiers' decisions on the same cases: texts, or pairs of a chosen and a rejected answer."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..data.arrays import Array
from .checks import Check
from .paired import Changes, fall_test


class Decisions(NamedTuple):
    """A mask for each of the two classifiers. That of all the classes is `[cases, classes]`."""

    before: Array
    after: Array


@dataclass(frozen=True)
class Cases:
    """Whether each case gets each class. A pair has one class, which it gets if the chosen answer scores higher.

    Attributes:
        truth: Whether it truly has each class. A case that is not `labelled` has none.
        repeats: A number that copies share, since a repeat is no new evidence.
        plain: The decisions on the cases as they are.
        free, fair: Those by which a fall is confirmed: see `fairness.py`. Both are `plain` if nothing excuses one.
        focus: Of two classes, the one that is looked for. What is said of it need not be said of the other.
    """

    classes: list[str]
    truth: Array
    labelled: Array
    repeats: Array
    plain: Decisions
    free: Decisions
    fair: Decisions
    focus: int | None = None
    unit: str = "texts"

    def __len__(self) -> int:
        return len(self.truth)

    @cached_property
    def changed(self) -> Array:
        return np.asarray((self.plain.before != self.plain.after).any(1))

    def hits(self, decisions: Decisions, column: int | None = None) -> Decisions:
        """Which cases get the class `column`; without one, which are decided rightly."""
        if column is None:
            return Decisions(*((side == self.truth).all(1) & self.labelled for side in decisions))
        return Decisions(*(side[:, column] for side in decisions))

    def count(self, among: Array) -> int:
        """How many distinct cases a mask holds."""
        return len(np.unique(self.repeats[among]))

    def changes(self, hits: Decisions, among: Array) -> Changes:
        return Changes(self.count(among & hits.before & ~hits.after), self.count(among & hits.after & ~hits.before))

    def fall(
        self, family: str, what: str, among: Array, column: int | None = None, fair: Decisions | None = None
    ) -> Check:
        """The check of a fall in the share of `hits`."""
        hits = self.hits(self.plain, column)
        changes, fair = self.changes(hits, among), fair or self.fair
        confirmed = changes if fair is self.plain else self.changes(self.hits(fair, column), among)
        lost, won = ("broken", "fixed") if column is None else ("lost", "gained")
        change = f"{from_to(*shares(hits, among))} ({changes.lost:,} {lost}, {changes.won:,} {won})"
        return Check(family, what, change, self.count(among), fall_test(changes), fall_test(confirmed).worse)


def shares(hits: Decisions, among: Array) -> tuple[float, float]:
    if not among.any():
        return np.nan, np.nan
    return float(hits.before[among].mean()), float(hits.after[among].mean())


def from_to(before: float, after: float) -> str:
    return f"from {before:.1%} to {after:.1%}"


def figures(name: str, before: float, after: float) -> dict[str, float]:
    return {f"{name}_before": before, f"{name}_after": after}
