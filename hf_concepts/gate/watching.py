"""Findings and other cues, measured again on both classifiers."""

import math
import os
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..cues.cue import Cue, Group, Words
from ..cues.measuring import Effect, measure
from ..cues.styles import Length, Style
from ..cues.trial import Trial, sample_of
from ..data.arrays import Array
from ..data.chance import LEAST_EFFECT
from ..data.task import SCORE_CLASSES
from ..findings.table import INTENDED, UNWANTED, load_findings, rows_of
from ..naming.keywords import FEWEST_HOLDERS
from ..text.shapes import masked
from .checks import Check, Row
from .paired import PValues, growth_test
from .readers import Readers

FIXED, NOT_FIXED = "fixed", "not fixed"
N_DECIDING = 100  # texts in each direction. The search's own are too few to tell that little is left
SMALL, _LEFT = 0.1, 1 / 3  # the most that a fixed cue may still do, and the most of its effect that it may keep
_NOTHING = 0.02  # an effect that any word has


class Watched(NamedTuple):
    """A cue that the new classifier should ignore.

    Attributes:
        cue: None if no edit shows it.
        label: The class that it raises; None for the one that it moves most.
        unwanted: Whether the new classifier is worse if the cue's effect has clearly grown.
        effect: What it did when it was found, which the old classifier may have lost already.
    """

    id: str
    name: str
    cue: Cue | None
    label: str | None = None
    unwanted: bool = False
    effect: float = math.nan


def watched_findings(findings: Any) -> list[Watched]:
    """From a table of findings, one of its rows, the path of their file, or None. Intended ones are left out."""
    if findings is None:
        return []
    rows = rows_of(load_findings(findings) if isinstance(findings, str | os.PathLike) else findings)
    kept = [row for row in rows if row.mark != INTENDED]
    return [Watched(row.id, row.name, row.mendable, row.label, row.mark == UNWANTED, row.effect) for row in kept]


def by_finding(readers: Readers, watched: Sequence[Watched], tolerance: float) -> Iterator[Row]:
    """A row for each. `before` and `after` are measured as a search measures, and the verdict on more texts."""
    if not watched:
        return
    trial = Trial(readers.old, sample_of(readers.texts), readers.before)
    other = trial.with_classifier(readers.new, readers.after)
    cues = [own.cue for own in watched if own.cue is not None]
    wide = {effect.cue: effect for effect in measure(trial, cues, N_DECIDING)}
    narrow = {effect.cue: effect for effect in measure(trial, cues)}
    for own in watched:
        row: Row = {"id": own.id, "name": own.name, "label": own.label, "unwanted": own.unwanted, "cue": own.cue}
        row |= {"verdict": NOT_FIXED, "n": 0, "wide_n": 0, "public_name": public_name(own.name, own.cue, trial)}
        if own.cue is None or not wide[own.cue].sides:
            reason = "no edit takes it out of a text" if own.cue is None else "none of these texts can take its edit"
            yield row | {"detail": f"Not measured, since {reason}."}
            continue
        both = wide[own.cue], wide[own.cue].on(other)
        column = _column(own, readers, *both)
        row |= _figures("", narrow[own.cue], narrow[own.cue].on(other), column, readers.order)
        row |= _figures("wide_", *both, column, readers.order)
        row["label"] = None if _is_fragile(own.cue) else readers.old.classes[column]
        yield row | _judged(own, row, readers, *both, column, tolerance)


def public_name(name: str, cue: Cue | None, trial: Trial) -> str:
    """For a model card: the parts of a name that several texts hold, with numbers and addresses as their shapes."""
    if isinstance(cue, Style | Length | Group):
        return name
    parts = [part for part in masked(name).split(", ") if part.strip()]
    common = [part for part in parts if len(trial.holders(Words((part.partition(" (")[0],)))) >= FEWEST_HOLDERS]
    return ", ".join(common) or "(not named)"


def shifts_of(readers: Readers, old: Effect, new: Effect, column: int, least: float) -> tuple[Array, Array]:
    """The `shifts` of a cue's `Check`."""
    new_column = readers.order[column]
    size = abs(new.both.rise[:, new_column].mean()) / readers.scales[1]
    beyond = 1 - least / size if size > least else 0.0
    return old.both.shift[:, column], beyond * new.both.shift[:, new_column]


def _is_fragile(cue: Cue) -> bool:
    return isinstance(cue, Style) and cue.is_small_change


def _column(own: Watched, readers: Readers, old: Effect, new: Effect) -> int:
    if own.label is None:
        old_scale, new_scale = readers.scales
        rises = old.both.rise.mean(0) / old_scale, new.both.rise.mean(0)[readers.order] / new_scale
        return int(max(rises, key=np.max).argmax())
    of_new = [readers.new.classes[at] for at in readers.order]
    for classes in (readers.old.classes, of_new, SCORE_CLASSES if readers.old.task.has_one_output else []):
        if own.label in classes:
            return classes.index(own.label)
    raise ValueError(
        f"The finding {own.id!r} is about the class {own.label!r}, which is not among {readers.old.classes}. "
        "Pass the findings of a classifier with these classes."
    )


def _figures(prefix: str, old: Effect, new: Effect, column: int, order: list[int]) -> Row:
    if _is_fragile(old.cue):
        before, after = old.added.changed.mean(), new.added.changed.mean()
    else:
        before, after = old.figures(column)["effect"], new.figures(order[column])["effect"]
    n = min(len(old.stronger(column)), len(new.stronger(order[column])))
    return {f"{prefix}before": before, f"{prefix}after": after, f"{prefix}n": n}


def _moves(effect: Effect, scale: float, order: Sequence[int]) -> tuple[list[Array], list[Array]]:
    """For each direction, `[texts, classes]`: the rise on the scale of a probability, and the decisions gained.

    Decisions count too, since a model with a low threshold or with flat probabilities turns on a small rise.
    """
    if _is_fragile(effect.cue):
        changed = [np.tile(effect.added.changed[:, None], len(order)).astype(float)]
        return changed, changed
    sides = effect.sides.values()
    gains = [moves.after.astype(float) - moves.before for moves in sides]
    return [moves.rise[:, order] / scale for moves in sides], [gained[:, order] for gained in gains]


def _size(moves: list[Array]) -> float:
    """The largest mean, in any direction, for any class and of either sign."""
    return float(max(np.abs(own.mean(0)).max() for own in moves))


def _growth_p(before: list[Array], after: list[Array], least: float) -> float:
    """The p-value of an effect's having grown; 1 unless one now exceeds all the earlier ones by `least`."""
    grown = [(was, now) for was, now in zip(before, after, strict=True) if abs(now.mean()) >= _size(before) + least]
    return min([1.0, *(len(after) * growth_test(was, now) for was, now in grown)])


def _judged(own: Watched, row: Row, readers: Readers, old: Effect, new: Effect, column: int, tolerance: float) -> Row:
    old_scale, new_scale = (1.0, 1.0) if _is_fragile(old.cue) else readers.scales
    old_rises, old_gains = _moves(old, old_scale, range(len(readers.order)))
    rises, gains = _moves(new, new_scale, readers.order)
    found = 3 * _NOTHING if math.isnan(own.effect) else abs(own.effect) / old_scale
    is_quiet = _size(rises) <= min(SMALL, _LEFT * max(found, _size(old_rises)))
    is_fixed = is_quiet and _size(gains) <= np.clip(_LEFT * _size(old_gains), LEAST_EFFECT, SMALL)

    before, after = ([moves[:, column] for moves in side] for side in (old_rises + old_gains, rises + gains))
    least, was, now = max(tolerance, LEAST_EFFECT), row["wide_before"], row["wide_after"]
    p_values = PValues(_growth_p(before, after, least), _growth_p(after, before, least))
    if _is_fragile(old.cue):
        change = f"it changed {was:.0%} of {row['wide_n']} decisions, and now changes {now:.0%}"
    else:
        sample = "a larger sample of " if row["wide_n"] > row["n"] else ""
        change = f"{readers.effect_from_to(was, now)} towards {row['label']}, on {sample}{row['wide_n']} texts"
    what = 'The effect of "{}"' + ", which is unwanted" * own.unwanted
    check = Check("findings", what.format(own.name), change, row["wide_n"], p_values)
    check.public, check.excuse = what.format(row["public_name"]), float(not own.unwanted)
    check.can_worsen = readers.has_grown(was, now)
    check.can_improve = is_fixed or was * now > 0
    detail = f"{change[0].upper()}{change[1:]}."
    if not _is_fragile(old.cue):
        check.shifts = shifts_of(readers, old, new, column, least)
        detail += f" It turned {_size(old_gains):.0%} of the decisions, and now turns {_size(gains):.0%}."
    return {"verdict": FIXED if is_fixed else NOT_FIXED, "detail": detail, "": check}
