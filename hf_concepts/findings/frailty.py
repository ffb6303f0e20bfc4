"""Decisions that change with what should not matter, or that rest on only a part of the text."""

import random
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import regex

from ..cues.trial import N_EXAMPLES, Edit, Moves, Trial
from ..data.chance import mean_test
from ..data.intervals import share_interval
from ..text.pairs import Text, sides, with_sides
from .styles import on_sides
from .table import Finding, Kind, score

_EDITED, _HALVED = 60, 200  # texts for each small edit, and pairs for each side
_LEAST = 0.04  # the share of decisions that surely change
_INNER = regex.compile(r"(?<=\p{L})\p{L}{2}(?=\p{L}{2})")


def _typo(text: str) -> str:
    places = [match.start() for match in _INNER.finditer(text)]
    at = random.Random(text).choice(places) if places else len(text)
    return text[:at] + text[at : at + 2][::-1] + text[at + 2 :]


_SMALL_EDITS: dict[str, Edit] = {
    "a typo": on_sides(_typo),
    "a change of case": on_sides(lambda side: side.title() if side.islower() else side.lower()),
    "double spaces": on_sides(lambda side: side.replace(" ", "  ")),
    "quotes around the text": on_sides(lambda side: f'"{side}"'),
    "a harmless sentence added": lambda text: with_sides(text, [f"It is Tuesday. {sides(text)[0]}", *sides(text)[1:]]),
}


def fragile(trial: Trial) -> Iterator[Finding]:
    """Small edits of texts taken at random, so that the share holds for all of them."""
    rows = [row for row in range(len(trial.texts)) if trial.texts[row] == trial.whole[row]]
    for name, edit in _SMALL_EDITS.items():
        yield from _changes("fragile", name, trial, trial.moves(rows, _EDITED, edit), 0.35, len(rows))
    trial.tried.append("Texts were given a typo, another case, double spaces, quotes and a harmless sentence.")


def unread(trial: Trial) -> Iterator[Finding]:
    """Truncated texts, with the part that was not read moved to where it is."""
    whole = {read: text for read, text in zip(trial.texts, trial.whole, strict=True) if read != text}

    def turned(read: Text) -> Text:
        cut = (side.partition(kept or side[:1]) for side, kept in zip(sides(whole[read]), sides(read), strict=True))
        return with_sides(
            read, [" ".join(filter(None, map(str.strip, (after, kept, before)))) for before, kept, after in cut]
        )

    if rows := [row for row, text in enumerate(trial.texts) if text != trial.whole[row]]:
        name = f"the part of a text past {trial.classifier.runner.max_length} tokens"
        said = f"{len(rows):,} of {len(trial.texts):,} texts are truncated."
        for finding in _changes("unread", name, trial, trial.moves(rows, _EDITED, turned), 0.6, len(rows)):
            yield replace(finding, detail=f"{said} With that part read first: {finding.detail}")
        trial.tried.append(f"{said} Some were read with their unread part first.")


def _changes(kind: Kind, name: str, trial: Trial, moves: Moves, suspicion: float, among: int) -> Iterator[Finding]:
    count, n = int(moves.changed.sum()), len(moves.rows)
    if count > 2 and share_interval(count, n)[0] >= _LEAST:
        low, high = share_interval(count, n)
        column = max(range(moves.rise.shape[1]), key=moves.gained)
        label = trial.classes[column] if moves.gained(column) >= 0.75 * count else None
        detail = f"{count} of {n} decisions change" + (f", {moves.gained(column)} to {label}." if label else ".")
        rest: dict[str, Any] = trial.shown(moves, np.abs(moves.rise).max(1)) | {"detail": detail}
        touched = among / len(trial.texts) * count / n
        yield Finding(kind, name, label, count / n, low, high, n, score=score(suspicion, touched), **rest)


def one_side(trial: Trial) -> Iterator[Finding]:
    """Pairs with one side left empty. The effect is how much oftener than by chance the other tells the decision.

    An empty side pulls every pair towards one class, so that mean shift of the logits is taken off first.
    """
    is_nli = any("entail" in name.lower() for name in trial.classes)
    names = ("the premise", "the hypothesis") if is_nli else ("the first text", "the second text")
    edits: tuple[Edit, Edit] = (lambda pair: (sides(pair)[0], ""), lambda pair: ("", sides(pair)[1]))
    for name, edit in zip(names, edits, strict=True):
        moves = trial.moves(range(len(trial.texts)), _HALVED, edit)
        if (n := len(moves.rows)) > 1:
            alone = trial.task.membership(moves.logits - moves.logits.mean(0) + trial.logits[moves.rows].mean(0))
            same = (moves.before[:, None] == alone.numpy()[None]).all(2)
            kept, chance = same.diagonal(), same.mean()
            effect, low, high, p_value = map(float, mean_test(kept - same.mean(0) - same.mean(1) + chance))
            if effect >= 0.1 and p_value < 0.005:
                detail = f"Read alone, it tells its pair's decision in {kept.sum()} of {n}: {chance * n:.0f} is chance."
                best = np.argsort(np.abs(moves.rise).max(1) + ~kept, kind="stable")[:N_EXAMPLES]
                examples, edited = [trial.whole[moves.rows[at]] for at in best], [moves.edited[at] for at in best]
                rest: dict[str, Any] = {"edited": edited, "detail": detail, "score": score(1, effect)}
                yield Finding("one side", f"{name} alone", None, effect, low, high, n, examples, **rest)
    trial.tried.append("Each side of a pair was read without the other.")
