"""Which falls are no fault of the new classifier.

A shortcut agrees with most labels, so a classifier that gives it up makes more mistakes on the texts as they are.
A fall therefore counts only if it also shows where the shortcut is no help. For accuracy, that is in the texts
without the cue (`free`). But the lack of a cue is a signal too, which favours one class. So for a class or a group
it is in the texts with the cue dealt out at random, to as many as had it (`fair`).

A shortcut also drowns out the rest of a text, so every other word counts for more once it is gone.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from ..cues.cue import Cue
from ..data.arrays import Array
from ..data.duplicates import row_groups
from ..text.pairs import Text, is_blank
from .cases import Cases, Decisions
from .checks import Check
from .paired import growth_test
from .readers import Readers

_MOST_GAIN = 4  # a classifier that knew nothing but its shortcut would excuse any effect


def without_cues(cases: Cases, readers: Readers, cues: Sequence[Cue], seed: int) -> tuple[Cases, float]:
    """The cases with their `free` and `fair` decisions, and how many changed that the cues do not account for."""
    if not cues:
        return cases, cases.count(cases.changed)
    texts = readers.texts
    held = np.array([[cue.has(text) for cue in cues] for text in texts])
    free = readers.decisions(_edited(texts, cues, np.zeros_like(held)))
    if cases.labelled.any():
        dealt = np.random.default_rng(seed).random(held.shape)[row_groups(texts)] < held.mean(0)
        return replace(cases, free=free, fair=readers.decisions(_edited(texts, cues, dealt))), 0
    having = readers.decisions(_edited(texts, cues, np.ones_like(held))).before
    left = cases.changed & (cases.plain.after != free.before).any(1)
    # The lack of a cue turns texts only as far as the cue is common.
    n_turned = held.any(1).mean() * cases.count((having != free.before).any(1))
    n_explained = min(n_turned, cases.count(left & (cases.plain.after == having).all(1)))
    return replace(cases, free=free, fair=free), cases.count(left) - n_explained


def excuse_unmasked(checks: Sequence[Check], readers: Readers, cues: Sequence[Cue]) -> None:
    """Let an effect count as grown only if it clearly grew more than the weight of all else that the texts say."""
    if not cues:
        return
    before, after = readers.spreads(_edited(readers.texts, cues, np.zeros((len(readers.texts), len(cues)), bool)))
    gain = np.clip(after / max(before, 1e-9), 1, _MOST_GAIN)
    for check in checks:
        if check.shifts is not None:
            check.excuse = max(check.excuse, growth_test(gain * check.shifts[0], check.shifts[1]))


def forgiving(cases: Cases, columns: Collection[int], is_multi_label: bool) -> Cases:
    """The cases, with no `fair` decision losing one of these classes where it was right or has no label."""
    if not columns:
        return cases
    before, after = cases.fair
    may_fall = np.isin(np.arange(len(cases.classes)), list(columns))
    lost = before & ~after & may_fall & (cases.truth | ~cases.labelled[:, None])
    kept = lost if is_multi_label else lost.any(1, keepdims=True)
    return replace(cases, fair=Decisions(before, np.where(kept, before, after)))


def _edited(texts: Sequence[Text], cues: Sequence[Cue], wanted: Array) -> list[Text]:
    """Each text with the cues that its row of `wanted` says, and without the others."""
    edited = []
    for text, row in zip(texts, wanted, strict=True):
        for cue, is_wanted in zip(cues, row, strict=True):
            if cue.has(text) != is_wanted and not is_blank(text):
                text = cue.added(text) if is_wanted else cue.removed(text)
        edited.append(text)
    return edited
