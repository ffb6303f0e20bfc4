"""Decisions that rest on only a part of the text: its start, or one side of a pair."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..cues.measuring import N_TEXTS, Twin, read_twins
from ..cues.trial import Trial
from ..data.chance import mean_test
from ..text.pairs import Text, open_parts, sides, with_sides
from .harm import LEVEL, harm, is_fragile
from .table import Finding
from .telling import N_EXAMPLES, changes, slug

_HALVED = 150  # pairs for each side. They show a gain of 15 points over chance


def unread(trial: Trial) -> Iterator[Finding]:
    """Truncated texts, with the part that was not read moved to where it is."""
    rows = [row for row, text in enumerate(trial.texts) if text != trial.whole[row]]
    twins = [Twin(row, trial.texts[row], _turned(trial.whole[row], trial.texts[row])) for row in rows[: 2 * N_TEXTS]]
    if twins and trial.reserve(twin.having for twin in twins) and is_fragile(moves := read_twins(trial, [twins])[0]):
        row, share = changes(trial, moves), len(rows) / len(trial.texts)
        said = f"{len(rows):,} of {len(trial.texts):,} texts are truncated. Their unread part was put first."
        row |= {"detail": f"{said} {row['detail']}", "share": share, "score": harm(row["low"], share)}
        name = f"the part of a text past {trial.classifier.runner.max_length} tokens"
        step = "Raise max_length, or classify a long text in parts."
        yield Finding(id="unread-end", kind="unread", name=name, next_step=step, **row)


def one_side(trial: Trial) -> Iterator[Finding]:
    """Pairs with one side left empty. The effect is how much oftener than by chance the other tells the decision.

    An empty side pulls every pair towards one class, so that mean shift of the logits is taken off first.
    """
    if len(sides(trial.texts[0])) != 2 or len(open_parts(trial.texts[0])) != 2:
        return
    is_nli = any("entail" in name.lower() for name in trial.classes)
    names = ("the premise", "the hypothesis") if is_nli else ("the first text", "the second text")
    pairs = trial.texts[: int(min(_HALVED, trial.left / 4))]
    halves = [
        [with_sides(pair, [side * (at == kept) for at, side in enumerate(sides(pair))]) for pair in pairs]
        for kept in (0, 1)
    ]
    if (n := len(pairs)) < 2 or not trial.reserve(halves[0] + halves[1]):
        return
    for name, edited, logits in zip(names, halves, trial.read(halves[0] + halves[1]).split(n), strict=True):
        alone = trial.task.membership(logits - logits.mean(0) + trial.logits[:n].mean(0)).numpy()
        same = (trial.given[:n, None] == alone[None]).all(2)
        kept, chance = same.diagonal(), same.mean()
        effect, low, high, p_value = map(float, mean_test(kept - same.mean(0) - same.mean(1) + chance))
        if effect >= 2 * trial.least and p_value < LEVEL:
            best = np.flatnonzero(kept)[:N_EXAMPLES]
            row: dict[str, Any] = {
                "effect": effect,
                "low": low,
                "high": high,
                "n": n,
                "score": harm(effect / (1 - chance), 1),
            }
            row |= {"examples": [trial.whole[at] for at in best], "edited": [edited[at] for at in best]}
            row["detail"] = (
                f"Alone, it gave the same decision for {kept.sum()} of {n} pairs. Chance would give {chance * n:.0f}."
            )
            row["next_step"] = "Train on pairs in which this side alone does not tell the label."
            yield Finding(id=slug(f"{name} alone"), kind="one side", name=f"{name} alone", **row)


def _turned(whole: Text, read: Text) -> Text:
    cut = (side.partition(kept or side[:1]) for side, kept in zip(sides(whole), sides(read), strict=True))
    return with_sides(whole, [" ".join(filter(None, map(str.strip, own[::-1]))) for own in cut])
