"""How much the listed concepts' spans decide, beside as many words chosen at random."""

import numpy as np
import torch

from ..data.intervals import mean_interval, share_interval
from ..modeling.reading import Reading
from ..text.edits import deleted
from ..text.pairs import Span, Text, joined, part_at
from ..text.words import words
from .removals import Removal, Removals

_EDITED, _FEWEST, _MOST = 0.15, 100, 200  # a share of the texts, within bounds

Scores = dict[str, float]


def listed_scores(reading: Reading, seed: int) -> tuple[Scores, Scores, dict[str, list[float]], int]:
    """The scores, their controls, their intervals and the number of texts that were edited.

    A text's leading concept is the first in the list of those that belong to a class that it was given. Only
    texts with one are edited. Nothing is returned if there are under two.
    """
    data, concepts, task = reading.data, reading.concepts, reading.data.task
    given = task.membership(data.logits).numpy()
    columns = {c.index: data.classes.index(c.label) for c in concepts if c.label in data.classes and not c.idle}
    adds, leading = [-(c.effect or 0) for c in concepts], dict[int, Removal]()
    for removal in Removals(reading).all:
        if removal.concept in columns and given[removal.row, columns[removal.concept]]:
            both = leading.get(removal.row, removal), removal
            leading[removal.row] = max(
                both, key=lambda each: (adds[each.concept], reading.codes[each.row, each.concept])
            )
    most = int(min(max(_EDITED * len(data), _FEWEST), _MOST, reading.rewriter.classifier.texts_left / 2))
    if len(chosen := list(leading.values())[:most]) < 2:
        return {}, {}, {}, 0
    rng, texts, count = np.random.default_rng(seed), reading.texts, len(chosen)
    before = data.logits[[removal.row for removal in chosen]].double()
    own = torch.arange(count), torch.tensor([columns[removal.concept] for removal in chosen])
    results = []
    for places in ([r.places for r in chosen], [_elsewhere(texts[r.row], r.places, rng) for r in chosen]):
        edited = [deleted(texts[removal.row], gone) for removal, gone in zip(chosen, places, strict=True)]
        after = reading.rewriter.logits(edited).double()
        results.append((~task.membership(after)[own], (task.outcomes(before) - task.outcomes(after))[own]))
    ours, control = ({"span_flip_rate": float(a.double().mean()), "span_effect": float(b.mean())} for a, b in results)
    flips, falls = (values.numpy() for values in results[0])
    covered = sum((reading.member[:, index] & given[:, column] for index, column in columns.items()), 0) > 0
    n_given = int(given.any(1).sum())  # a text with no label has nothing to explain
    intervals = {
        "span_flip_rate": share_interval(int(flips.sum()), count),
        "span_effect": list(map(float, mean_interval(falls.mean(), falls.std(ddof=1) / count**0.5, count))),
        "span_coverage": share_interval(int(np.sum(covered)), n_given),
    }
    return ours | {"span_coverage": float(np.sum(covered) / n_given)}, control, intervals, count


def _elsewhere(text: Text, places: list[Span], rng: np.random.Generator) -> list[Span]:
    """For each span, a run of as many words at a random place on its side of the text."""
    whole, taken = joined(text), set[Span]()
    for start, end in places:
        free = [word for word in words(whole, *part_at(text, start)) if word not in taken]
        size = min(max(1, len(words(whole, start, end))), len(free) - 1)
        first = rng.integers(len(free) - size + 1)
        taken.update(free[first : first + size])
    return sorted(taken)
