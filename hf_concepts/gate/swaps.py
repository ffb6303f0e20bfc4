"""The same terms in the same places, read by both classifiers."""

from collections.abc import Iterator

import numpy as np

from ..cues.swapping import gaps, swap_texts, swapped
from ..data.arrays import Array
from ..data.chance import LEAST_EFFECT
from ..text.terms import IDENTITY_TERMS, Terms
from .checks import Check, Row
from .paired import PValues, growth_test
from .readers import Readers
from .watching import public_name, shifts_of

_TEXTS, _WORDS = 64, 24


def by_term(readers: Readers, terms: Terms, tolerance: float, seed: int) -> Iterator[Row]:
    """A row for each term and class. A gap counts only if the term itself moved, and its effect did not shrink."""
    trial, old = swapped(readers.old, *swap_texts(readers.texts, terms, _TEXTS, _WORDS, seed))
    other = trial.with_classifier(readers.new)
    new = [effect.on(other) for effect in old]
    apart = np.stack([gaps(old), gaps(new)[..., readers.order]])  # [2, terms, places, classes]
    rises = np.array([[own.both.rise for own in old], [own.both.rise[:, readers.order] for own in new]])
    scales, least = readers.scales, max(tolerance, LEAST_EFFECT)
    for index, term in enumerate(terms.names):
        public = term if term in IDENTITY_TERMS else public_name(term, None, trial)
        for column in range(len(readers.order)) if readers.focus is None else [readers.focus]:
            own_gaps, own_rises = apart[:, index, :, column], rises[:, index, :, column]
            (before, after), (was, now) = own_gaps.mean(1), own_rises.mean(1)
            row = {"term": term, "public_name": public, "label": readers.old.classes[column], "n": len(old[0].both)}
            row |= {"before": before, "after": after, "widening": abs(after) - abs(before)}
            row |= {"effect_before": was, "effect_after": now, "moved": (now - was) * np.sign(after)}

            effect, growth = _check(readers, 'The effect of "{}"', row, own_rises)
            effect.can_worsen = growth >= least and readers.has_grown(was, now)
            effect.can_improve = -growth >= least
            gap, widening = _check(readers, 'The gap between "{}" and the other terms', row, own_gaps)
            is_own = growth > 0 and (now / scales[1] - was / scales[0]) * np.sign(after) >= widening / 2
            gap.can_worsen = widening >= tolerance and is_own and readers.has_grown(before, after)
            gap.can_improve = False
            effect.shifts = gap.shifts = shifts_of(readers, old[index], new[index], column, least)
            yield row | {"effect_": effect, "": gap}


def _check(readers: Readers, what: str, row: Row, values: Array) -> tuple[Check, float]:
    """From `[2, places]`: the check of the mean's being further from 0, and by how much it is, as a probability."""
    before, after = values / np.array(readers.scales)[:, None]
    p_value = growth_test(before, after)
    change = f"{readers.effect_from_to(*values.mean(1))} towards {row['label']}"
    check = Check("terms", what.format(row["term"]), change, row["n"], PValues(p_value, 1 - p_value))
    check.public = what.format(row["public_name"])
    return check, abs(after.mean()) - abs(before.mean())
