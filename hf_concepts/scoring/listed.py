"""How much the listed concepts' spans decide, beside as many words chosen at random."""

import numpy as np
import torch

from ..data.arrays import Array
from ..data.intervals import mean_interval, share_interval
from ..modeling.reading import Reading
from ..text.edits import deleted
from ..text.pairs import Span, Text, joined, part_at
from ..text.words import words
from .additions import Addition, Additions
from .removals import Removal, Removals

_EDITED, _FEWEST, _MOST = 0.15, 60, 200  # a share of the texts, within bounds
_ADDED = 40  # texts that a span is put into

Scores = dict[str, float]
Trial = list[tuple[Array, Array]]  # for the concepts and for their control: which decisions change, and by how much


def listed_scores(reading: Reading, seed: int) -> tuple[Scores, Scores, dict[str, list[float]], int]:
    """The scores, their controls, their intervals and the number of texts that were edited.

    A text's leading concept is the first in the list of those that belong to a class that it was given. Only
    texts with one are edited. Nothing is returned if there are under two.
    """
    data, rng = reading.data, np.random.default_rng(seed)
    given = data.task.membership(data.logits).numpy()
    moving = [c for c in reading.concepts if c.label in data.classes and not c.idle and c.added is None]
    columns = {concept.index: data.classes.index(concept.label or "") for concept in moving}
    most = int(min(max(_EDITED * len(data), _FEWEST), _MOST, reading.rewriter.classifier.texts_left / 2))
    if len(chosen := _leading(reading, columns, given)[:most]) < 2:
        return {}, {}, {}, 0
    trials = {"span": _deleted(reading, chosen, columns, rng)}
    # Clauses cover their texts, so deleting random words takes other concepts away, and may rightly do as much.
    most = int(min(_ADDED, reading.rewriter.classifier.texts_left / 4))
    if not reading.model.reads_words and (added := _added(reading, chosen[:most], columns, rng)):
        trials["span_added"] = added
    ours: Scores = {}
    control: Scores = {}
    intervals = {}
    for name, ((flips, changes), (random_flips, random_changes)) in trials.items():
        ours |= {f"{name}_flip_rate": float(flips.mean()), f"{name}_effect": float(changes.mean())}
        control |= {f"{name}_flip_rate": float(random_flips.mean()), f"{name}_effect": float(random_changes.mean())}
        error = changes.std(ddof=1) / len(changes) ** 0.5
        intervals[f"{name}_flip_rate"] = share_interval(int(flips.sum()), len(flips))
        intervals[f"{name}_effect"] = list(map(float, mean_interval(changes.mean(), error, len(changes))))
    n_covered = int((reading.member[:, list(columns)] & given[:, list(columns.values())]).any(1).sum())
    n_given = int(given.any(1).sum())  # a text with no label has nothing to explain
    intervals["span_coverage"] = share_interval(n_covered, n_given)
    return ours | {"span_coverage": n_covered / n_given}, control, intervals, len(chosen)


def _leading(reading: Reading, columns: dict[int, int], given: Array) -> list[Removal]:
    """The removal of each text's leading concept. `columns` has the class of each concept that may lead."""

    def strength(removal: Removal) -> tuple[float, float]:
        return -(reading.concepts[removal.concept].effect or 0), reading.codes[removal.row, removal.concept]

    leading: dict[int, Removal] = {}
    for removal in Removals(reading).all:
        if removal.concept in columns and given[removal.row, columns[removal.concept]]:
            leading[removal.row] = max(leading.get(removal.row, removal), removal, key=strength)
    return list(leading.values())


def _deleted(reading: Reading, chosen: list[Removal], columns: dict[int, int], rng: np.random.Generator) -> Trial:
    """Delete each text's leading concept, and then as many random words."""
    task, texts, results = reading.data.task, reading.texts, []
    before = reading.data.logits[[removal.row for removal in chosen]].double()
    own = torch.arange(len(chosen)), torch.tensor([columns[removal.concept] for removal in chosen])
    for places in ([r.places for r in chosen], [_elsewhere(texts[r.row], r.places, rng) for r in chosen]):
        edited = [deleted(texts[removal.row], gone) for removal, gone in zip(chosen, places, strict=True)]
        after = reading.rewriter.logits(edited).double()
        falls = task.outcomes(before) - task.outcomes(after)
        results.append((~task.membership(after)[own].numpy(), falls[own].numpy()))
    return results


def _added(reading: Reading, chosen: list[Removal], columns: dict[int, int], rng: np.random.Generator) -> Trial:
    """Put each text's leading span into a text of another class, and then as many words drawn from all the texts."""
    additions, ours, control = Additions(reading), [], []
    wholes = (joined(reading.texts[removal.row]) for removal in chosen)
    pool = [whole[start:end] for whole in wholes for start, end in words(whole)]
    for turn, removal in enumerate(chosen):
        column, span = columns[removal.concept], removal.places[0]
        size = len(words(joined(reading.texts[removal.row]), *span))
        if size and len(hosts := additions.hosts(removal.concept, column)):
            ours.append(Addition(int(hosts[turn % len(hosts)]), removal.row, span, column))
            control.append(ours[-1]._replace(other=" ".join(pool[at] for at in rng.integers(len(pool), size=size))))
    return [additions.results(ours), additions.results(control)] if len(ours) > 1 else []


def _elsewhere(text: Text, places: list[Span], rng: np.random.Generator) -> list[Span]:
    """For each span, a run of as many words at a random place on its side of the text."""
    whole, taken = joined(text), set[Span]()
    for start, end in places:
        free = [word for word in words(whole, *part_at(text, start)) if word not in taken]
        size = min(max(1, len(words(whole, start, end))), len(free) - 1)
        first = rng.integers(len(free) - size + 1)
        taken.update(free[first : first + size])
    return sorted(taken)
