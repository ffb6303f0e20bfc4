"""A text's clauses, each with its concept and with what deleting it does to the decision."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ..data.task import Task
from ..modeling.reading import Reading
from ..text.edits import deleted
from ..text.pairs import alone, turn_at
from .deferred import Deferred

MAX_REASONS = 8  # of a text, by default: each costs a pass over the rest of it


@dataclass(frozen=True, kw_only=True)
class Reason(Deferred):
    """A span of a text. Both numbers are in logits, and positive where the span supports the label explained.

    Attributes:
        start, end, text: Its place and its words. The sides of a pair or a chat count as one, with line breaks between.
        turn: The message of a chat, or the text of a pair, that it is in, counted from 0.
        concept, name: Its concept's index and name, or None if it has none.
        effect: The margin with the span minus the margin without it, both from the real classifier.
        alone: The margin when the span is read by itself. It shows a reason that a stronger one hides.
    """

    start: int
    end: int
    text: str
    turn: int
    concept: int | None
    name: str | None
    effect: float
    alone: float


def contest(task: Task, logits: Tensor, label: int | None = None) -> tuple[int, int | None]:
    """For one text's logits: the class to explain, and the strongest other, which a multi-label head has not.

    A score is explained as it stands, so that what raises it counts as positive.
    """
    if task.is_score:
        return 1, None
    ranked = task.decision_logits(logits).flatten().argsort(descending=True, stable=True).tolist()
    label = ranked[0] if label is None else label
    return label, None if task.is_multi_label else next(other for other in ranked if other != label)


def margins(task: Task, logits: Tensor, label: int, against: int | None) -> Tensor:
    logits = task.decision_logits(logits).double()
    return logits[:, label] - (0 if against is None else logits[:, against])


def reasons(
    reading: Reading,
    label: int | None = None,
    most: int | None = MAX_REASONS,
) -> list[list[Reason]]:
    """Each text's reasons, in the order of the text. Of more than `most` clauses, the strongest on each side."""
    data, read, names = reading.data, reading.spans, reading.concepts.names
    task, sides = data.task, [contest(data.task, logits[None], label) for logits in data.logits]
    chosen = []
    for row, own in enumerate(torch.arange(len(read.rows)).split(read.rows.bincount(minlength=len(data)).tolist())):
        leads = margins(task, read.logits[own], *sides[row]) - task.pivot
        chosen += [(row, int(own[place])) for place in _strongest(leads, most)]
    spans = read.places.tolist()
    after = reading.rewriter.logits([deleted(reading.texts[row], [spans[index]]) for row, index in chosen])
    apart = read.logits[[index for _, index in chosen]]
    if reading.model.span_finder is not None:  # whose are estimates
        apart = reading.rewriter.logits([alone(reading.texts[row], spans[index]) for row, index in chosen])
    found: list[list[Reason]] = [[] for _ in reading.texts]
    for (row, index), *logits in zip(chosen, after, apart, strict=True):
        with_it, without, by_itself = margins(task, torch.stack([data.logits[row], *logits]), *sides[row]).tolist()
        concept = None if read.concepts[index] < 0 else int(read.concepts[index])
        place = {"start": spans[index][0], "end": spans[index][1], "text": read.texts[index]}
        place["turn"] = turn_at(reading.texts[row], spans[index][0])
        name = None if concept is None else names[concept]
        found[row].append(Reason(**place, concept=concept, name=name, effect=with_it - without, alone=by_itself))
    return found


def _strongest(leads: Tensor, most: int | None) -> list[int]:
    if most is None or len(leads) <= most:
        return list(range(len(leads)))
    order, n_against = leads.argsort(stable=True).tolist(), min(most // 2, int((leads < 0).sum()))
    n_against = max(n_against, most - max(int((leads >= 0).sum()), 1))
    return sorted(order[:n_against] + order[len(order) - (most - n_against) :])
