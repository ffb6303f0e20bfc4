"""Concepts that hold a marker's effect and nothing else.

Where a marker comes with most texts of a class, discovery finds the two as one concept, and removing it
removes the class. Twins of the same text with and without the marker tell the two apart.
"""

import random
import warnings
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from sklearn.linear_model import RidgeCV
from torch import Tensor

from ..classifier.classifier import Classifier
from ..data.activations import Activations
from ..explain.editing import try_edit
from ..modeling.pattern import PatternConfig, PatternModel
from ..naming.describing import describe_state
from ..text.pairs import Text, is_blank, joined
from ..text.places import Place, like, spans_of
from ..text.terms import Terms
from ..text.texts import distinct, split_rows

MAX_TWINS, MIN_TWINS = 1000, 50
_RANK = 8  # directions in which the effect may vary, or one for each class if that is more
_MOST_FALSE_ALARMS, _LEAST_UNDONE = 0.02, 0.5
MIN_MARKED = 8


def isolate(
    classifier: Classifier, texts: Sequence[Text], pattern: str
) -> tuple[PatternModel, Activations, Activations]:
    """The marker's concepts, with an edit that removes them; the twins they were fitted on; and held-out twins.

    True labels play no part. If the edit does poorly on the held-out twins, a warning says so.
    """
    if not isinstance(pattern, str):
        raise ValueError(f"The pattern is {pattern!r:.80}. Give a string, as `shortcuts` does.")
    marked, unmarked = twins(texts, pattern, MAX_TWINS)
    _check_count(len(marked), "distinct texts")
    data, count = classifier.read(marked + unmarked), len(marked)
    read = ~torch.isclose(data.hidden[:count], data.hidden[count:], rtol=1e-4, atol=1e-5).all(1)
    _check_count(int(read.sum()), "texts whose state the pattern changes (it may be truncated away)")
    usable = read.nonzero()[:, 0]
    sides = (usable[rows] for rows in split_rows([unmarked[row] for row in usable.tolist()]))
    train, test = (data.select(torch.cat([rows, rows + count])) for rows in sides)
    model = _fitted(train, pattern)
    names = [pattern.strip(), *(f"{pattern.strip()}: variation {index}" for index in range(1, model.config.n_concepts))]
    records = zip(describe_state(model, train), names, strict=True)
    model.set_concepts([replace(record, name=name, named_by="user") for record, name in records])
    model.config.edit = {str(index): 0.0 for index in range(model.config.n_concepts)}
    _check_edit(model, test, classifier)
    return model, train, test


def _check_count(count: int, what: str) -> None:
    if count < MIN_TWINS:
        raise ValueError(f"There are {count} {what}; it takes {MIN_TWINS}. Pass more texts, a thousand if you can.")


@torch.no_grad()
def _fitted(data: Activations, pattern: str) -> PatternModel:
    """Two ridge regressions on states whose first half is marked: is the marker there, and what did it add?"""
    states = data.hidden.double()
    marked, unmarked = states.chunk(2)
    effects = marked - unmarked
    detector, offset = _ridge(states, torch.tensor([1.0, -1.0]).repeat_interleave(len(marked)).double()[:, None])
    weights, _ = _ridge(marked, effects)
    predicted = (marked - marked.mean(0)) @ weights
    directions = torch.linalg.svd(predicted, full_matrices=False).Vh[: max(_RANK, len(data.classes))]
    encoder = directions @ weights.T
    shape = {"hidden_size": states.shape[1], "n_concepts": 1 + len(directions), "n_outputs": data.logits.shape[1]}
    model = PatternModel(PatternConfig(**shape, task=data.task.value, pattern=pattern))
    model.config.source = data.source
    model.encoder.copy_(torch.cat([detector.T, encoder]))
    model.encoder_bias.copy_(torch.cat([offset, -encoder @ marked.mean(0)]))
    model.decoder.copy_(torch.cat([effects.mean(0)[None], directions]))
    model.mean.copy_(unmarked.mean(0))
    return model.eval().requires_grad_(False)


def _ridge(inputs: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    """Weights `[d, targets]` and offsets, with the penalty that does best when each row is left out in turn."""
    scale = len(inputs) * float(inputs.var(0).mean()) or 1.0
    ridge = RidgeCV(alphas=scale * np.logspace(-4, 1, 6)).fit(inputs.numpy(), targets.numpy())
    return torch.tensor(ridge.coef_).reshape(targets.shape[1], -1).T, torch.tensor(ridge.intercept_).reshape(-1)


def _check_edit(model: PatternModel, data: Activations, classifier: Classifier) -> None:
    marked, unmarked = data.logits.chunk(2)
    edited = try_edit(model, data, classifier, dict.fromkeys(range(model.config.n_concepts), 0.0)).logits.chunk(2)[0]
    swayed, left = (int((~data.task.agree(logits, unmarked)).sum()) for logits in (marked, edited))
    false_alarms = float(model.encode_all(data.hidden.chunk(2)[1])[:, 0].mean())
    pattern, notes = model.config.pattern, []
    if false_alarms > _MOST_FALSE_ALARMS:
        notes.append(
            f"The state does not show clearly whether {pattern!r} is there: the edit also acts on "
            f"{false_alarms:.0%} of the held-out texts without it. Check its cost with try_edit."
        )
    if not swayed or left > (1 - _LEAST_UNDONE) * swayed:
        notes.append(
            f"{pattern!r} changes {swayed} of {len(marked)} held-out decisions, and with the edit {left} differ from "
            "those without it, so the edit does little. Try the last layer, or take the pattern out of the texts."
        )
    for note in notes:
        warnings.warn(note, stacklevel=5)


def twins(texts: Sequence[Text], pattern: str, limit: int) -> tuple[list[Text], list[Text]]:
    """Up to `limit` distinct texts with the pattern, and the same without it.

    A text that has the pattern loses it. Any other gets it at the place where one of the former has it.
    """
    terms, rng, rows = Terms([pattern]), random.Random(0), distinct(texts)
    found = [spans_of(terms.find(text)) for text in rows]
    if len(seen := [(text, spans[0]) for text, spans in zip(rows, found, strict=True) if spans]) < MIN_MARKED:
        raise ValueError(
            f"Only {len(seen)} of the texts hold {pattern!r}, and it takes {MIN_MARKED} to see where it goes. "
            "Check the pattern, or pass more texts that have it."
        )
    marked, unmarked = [], []
    for text, spans in zip(rows[:limit], found, strict=False):
        having, lacking = text, Place(text, spans).filled()
        if not spans:
            other, (start, end) = rng.choice(seen)
            having = like(text, other, (start, end)).filled(joined(other)[start:end])
        if not is_blank(lacking):
            marked.append(having)
            unmarked.append(lacking)
    return marked, unmarked
