"""What a copy is trained on: each text with a cue and without it, both with the same target."""

import random
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import cycle, islice
from typing import NamedTuple

import torch
from torch import Tensor

from ..cues.cue import Group, Words
from ..data.task import Task, is_labelled, logits_from
from ..text.groups import FIRST_NAMES, GENDER
from ..text.pairs import Text, is_blank, joined
from ..text.places import Place
from .aims import Aim
from .teacher import Teacher

_LABEL_SHARE = 0.9  # of a target, where labels are used
_FIRM = 2.0  # a decision that is taught with room to spare holds for other wordings too
_FEWEST_HOSTS = 100
_MOST_TOGETHER = 3  # terms that are not to decide alone, in one text
_NAMED_SHARE = 0.25  # of the texts get a first name, since many have none to swap
_NAMES = Words(tuple(name for names in FIRST_NAMES.values() for name in names))


class Lesson(NamedTuple):
    """`text` is to get the teacher's logits for `source`, or the label of the row that both come from."""

    row: int
    text: Text
    source: Text
    firmness: float = 1.0


def rows_to_teach(texts: list[Text], aims: list[Aim], labels: Tensor | None, count: int, seed: int) -> list[int]:
    """`count` rows, all in turn. With labels they are drawn so that having a cue says nothing of the label."""
    if labels is None:
        return list(islice(cycle(range(len(texts))), count))
    has = [tuple(aim.cue.has(text) for aim in aims) for text in texts]
    truth = labels.reshape(len(labels), -1).unique(dim=0, return_inverse=True)[1].tolist()
    n_has, n_true, n_both = Counter(has), Counter(truth), Counter(cells := list(zip(has, truth, strict=True)))
    weights = torch.tensor([n_has[own] * n_true[label] / n_both[own, label] for own, label in cells])
    # Evenly spaced draws give each row its share of the lessons, with no noise.
    steps = (torch.arange(count) + random.Random(seed).random()) / count * weights.sum()
    return torch.searchsorted(weights.cumsum(0), steps).clamp(max=len(texts) - 1).tolist()


def lessons_of(texts: list[Text], rows: list[int], aims: list[Aim], teacher: Teacher, seed: int) -> list[Lesson]:
    """Two lessons or more for each of the `rows`. A row's first are of the text as it is, and later ones vary."""
    lessons, seen, rng = [], Counter[int](), random.Random(seed)
    by_length = sorted(range(len(texts)), key=lambda row: len(joined(texts[row])))
    short = by_length[: max(_FEWEST_HOSTS, len(texts) // 3)]  # where terms decide alone
    for row, aim in zip(rows, cycle(aims)):
        text, base = texts[row], teacher.stripped(texts[row])
        seen[row] += 1
        if aim.not_alone:
            host = rng.choice(short)
            planted = texts[host]
            for _ in range(rng.randint(1, _MOST_TOGETHER)):
                planted = aim.cue.added(planted, rng.getrandbits(32))
            lessons += [Lesson(row, text, text), Lesson(host, planted, planted, _FIRM)]
        elif text != base and seen[row] % 2:
            lessons += [Lesson(row, text, base), Lesson(row, base, base)]
        else:
            lessons += [Lesson(row, *pair) for pair in _edited(base, aim, rng)]
    if not (lessons := [lesson for lesson in lessons if not is_blank(lesson.source)]):
        raise ValueError("Nothing is left of the texts without the terms. Check the patterns.")
    return lessons


def _edited(text: Text, aim: Aim, rng: random.Random) -> Iterator[tuple[Text, Text]]:
    """A text without the aim's cue and with it, each beside the text whose target it has."""
    cue, seed = aim.cue, rng.getrandbits(32)
    lacking, having = cue.twins(text, seed)
    if isinstance(cue, Words) and cue.stand_in and (slots := Words((cue.stand_in,)).spans(text)):
        # Where the stand-in itself stands, a term is part of its sentence, as it is nowhere at random.
        lacking, having = text, Place(text, (rng.choice(slots),)).filled(rng.choice(cue.wordings or cue.terms))
    if isinstance(cue, Group) and cue.group == GENDER and rng.random() < _NAMED_SHARE:
        having = _NAMES.added(having, seed)
    yield from ((lacking, lacking), (having, lacking))
    if text not in (lacking, having):
        yield text, text


def targets_of(lessons: list[Lesson], teacher: Teacher, task: Task, labels: Tensor | None) -> Tensor:
    """The teacher's logits, moved most of the way to the label where there is one."""
    targets = teacher.logits([lesson.source for lesson in lessons])
    targets *= torch.tensor([lesson.firmness for lesson in lessons])[:, None]
    if labels is None:
        return targets
    truth = labels[[lesson.row for lesson in lessons]]
    wanted = task.probabilities(targets)
    true = truth if task.is_multi_label else torch.eye(wanted.shape[1])[truth.clamp(min=0)]
    mixed = logits_from(wanted.lerp(true.to(wanted), _LABEL_SHARE), task)
    return torch.where(is_labelled(truth)[:, None], mixed.diff() if task.has_one_output else mixed, targets)


def preferences_of(lessons: list[Lesson], count: int, seed: int) -> tuple[list[Text], Tensor]:
    """Pairs of answers, one after the other, and for each pair the chance that the first should win.

    The rows are a chosen and a rejected answer by turns. In half of the pairs the chosen one wins, whichever has a
    cue. In the others an answer ties with itself without the cue.
    """
    rng, forms = random.Random(seed), defaultdict(list)
    for lesson in lessons:
        forms[lesson.row].append(lesson.text)
    chosen = [row for row in forms if row % 2 == 0 and row + 1 in forms]
    wins = [(rng.choice(forms[row]), rng.choice(forms[row + 1])) for row in islice(cycle(chosen), count // 2)]
    twins = [(lesson.text, lesson.source) for lesson in lessons if lesson.text != lesson.source]
    ties = rng.sample(twins, min(len(twins), count // 2))
    return [text for pair in wins + ties for text in pair], torch.tensor([1.0] * len(wins) + [0.5] * len(ties))
