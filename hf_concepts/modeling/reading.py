"""Which concept each clause of a text has."""

import os
import re
from dataclasses import dataclass

import pandas as pd
import torch
from torch import Tensor

from ..classifier.classifier import Classifier
from ..classifier.passages import read_clauses
from ..data.activations import Activations, Clauses
from ..data.spans import Change
from ..data.task import Task
from ..data.texts import Text, joined, text_hashes
from .model import ACTIVE, ConceptModel

# What a fit reads of the clauses, at most. Concepts settle long before.
MAX_TEXTS, MAX_CHARACTERS = 10_000, 4_000_000
LEAST_CHANCE = 0.25  # a clause has no concept unless one is likelier than this
DEFINED_CHANCE = 0.5  # and has every defined one that is likelier than this
COLUMN_CHANCE = 0.7  # more for a column's: taught by whole texts, its detector gives bystanders some chance


@dataclass(frozen=True, eq=False, repr=False)
class Reading:
    """The concepts of `n` texts, and of their `m` clauses. It holds no states.

    Attributes:
        codes: The texts' activations `[n, concepts]`, as `Explainer.transform` gives them.
        rows, spans, texts, logits: As in `Clauses`.
        values: The clauses' activations `[m, concepts]`.
        concepts: Each clause's strongest concept `[m]`, or -1 if none is strong enough.
        holds: Whether each clause has each concept, `[m, concepts]`. Only defined concepts can share a clause.
        member: Whether each text has each concept, `[n, concepts]`.
        words: Those of each concept's name, if it was made of keywords.
    """

    codes: Tensor
    rows: Tensor
    spans: Tensor
    texts: list[str]
    logits: Tensor
    values: Tensor
    concepts: Tensor
    holds: Tensor
    member: Tensor
    words: list[list[str]]

    @classmethod
    def of(cls, model: ConceptModel, data: Activations, clauses: Clauses) -> "Reading":
        values = model.encode_clauses(clauses)
        strengths, concepts = values.max(1)
        if model.is_defined:
            holds = values > DEFINED_CHANCE
            for group in model.columns.values():  # one value at most, if it is likely enough that there is any
                own = values[:, group]
                holds[:, group] = (own == own.amax(1, keepdim=True)) & (own.sum(1, keepdim=True) > COLUMN_CHANCE)
        else:
            holds = concepts[:, None] == torch.arange(values.shape[1])
            holds &= strengths[:, None] > (LEAST_CHANCE if model.reads_clauses else ACTIVE)
        concepts[~holds.any(1)] = -1
        codes = of_texts(model, clauses, values, len(data)) if model.reads_clauses else model.encode_all(data.hidden)
        member = of_texts(model, clauses, holds.to(torch.uint8), len(data)).bool()
        words = [re.split("[,:] ", c.name) if c.named_by == "keywords" else [] for c in model.concepts]
        read = clauses.rows, clauses.spans, clauses.texts, clauses.logits
        return cls(codes, *read, values, concepts, holds, member, words)

    def sides(self, shares: Tensor, task: Task) -> Tensor:
        """Whether each clause, read alone, gets one of each concept's classes, `[m, concepts]`.

        Those are the classes that hold much of it by `shares` `[concepts, classes]`, such as one star and two.
        """
        return task.membership(self.logits).float() @ (shares >= 0.25 * shares.amax(1, keepdim=True)).float().T > 0

    def deletions(self, chosen: Tensor) -> dict[int, list[Change]]:
        """By text, the changes that delete the clauses in the mask `chosen`."""
        changes: dict[int, list[Change]] = {}
        for row, span in zip(self.rows[chosen].tolist(), self.spans[chosen].tolist(), strict=True):
            changes.setdefault(row, []).append(Change(*span))
        return changes

    def examples(self, concept: int, count: int, data: Activations) -> pd.DataFrame:
        """The `typical` clauses as a table, with the texts of `data` that they stand in."""
        if type(count) is not int or count < 1:
            raise ValueError(f"n is {count!r}. Give a whole number from 1.")
        texts, chosen = _texts(data), self.typical(concept, count)
        rows = [(texts[self.rows[i]], self.texts[i], float(self.values[i, concept])) for i in chosen]
        return pd.DataFrame(rows, columns=["text", "span", "strength"])

    def typical(self, concept: int, count: int) -> list[int]:
        """The concept's most typical clauses, with no wording twice. Short ones that show its name come first."""
        own = self.holds[:, concept].nonzero()[:, 0].tolist()
        sizes = torch.tensor([len(self.texts[index]) for index in own])
        # Under a dozen characters a clause seldom says what it is about.
        merit = self.values[own, concept] * (sizes / 12).clamp(max=1) * (60 / sizes).clamp(max=1) ** 0.25
        shown = torch.tensor([sum(word in self.texts[i].lower() for word in self.words[concept]) for i in own])
        merit *= 1 + 0.15 * shown.clamp(max=2)
        distinct: dict[str, int] = {}
        for _, text, index in sorted(zip((-merit).tolist(), (self.texts[i] for i in own), own, strict=True)):
            distinct.setdefault("".join(filter(str.isalnum, text.casefold())), index)
        return list(distinct.values())[:count]


def of_texts(model: ConceptModel, clauses: Clauses, values: Tensor, n_texts: int) -> Tensor:
    """Each text's activations, from 0 to 1, given those of its clauses."""
    codes = clauses.largest(values, n_texts)
    for silence, others in model.silences.items():
        codes[:, silence] = 1 - codes[:, others].amax(1)
    return codes


def read(
    model: ConceptModel, classifier: Classifier, data: Activations, cache_dir: str | os.PathLike[str] | None = None
) -> Reading:
    """The reading of `data` by any method. One that knows only sentence states is given each clause as a text."""
    return Reading.of(model, data, clauses_of(data, classifier, cache_dir))


def codes_of(model: ConceptModel, classifier: Classifier, data: Activations) -> Tensor:
    """`read(...).codes`, with no clause read that is not needed, and few held at once."""
    if not model.reads_clauses:
        return model.encode_all(data.hidden)
    return torch.cat([read(model, classifier, data.select(rows)).codes for rows in torch.arange(len(data)).split(4096)])


def clauses_of(data: Activations, classifier: object, cache_dir: str | os.PathLike[str] | None = None) -> Clauses:
    """The clauses of `data`, which keeps them, so that they are read once."""
    if data.clauses is None:
        if not isinstance(classifier, Classifier):
            raise TypeError("These concepts are read from clauses, which takes the classifier. Pass tail=classifier.")
        data.clauses = read_clauses(classifier, _texts(data), cache_dir)
    return data.clauses


def sample_rows(
    data: Activations, classifier: object, cache_dir: str | os.PathLike[str] | None = None, keep: Tensor | None = None
) -> Tensor:
    """The distinct texts that a fit reads, those in the mask `keep` first. The order of `data` changes nothing.

    If they are all of its distinct texts, `data` is given its clauses.
    """
    texts = _texts(data)
    later = [False] * len(texts) if keep is None else (~keep).tolist()
    first: dict[int, int] = {}
    for _, key, _, row in sorted(zip(later, text_hashes(texts).tolist(), texts, range(len(texts)), strict=True)):
        first.setdefault(key, row)
    rows = torch.tensor(list(first.values())[:MAX_TEXTS])
    sizes = torch.tensor([min(len(joined(texts[row])), 4000) for row in rows.tolist()])  # a model sees little more
    rows = rows[sizes.cumsum(0) <= MAX_CHARACTERS]
    if len(rows) == len(first):
        clauses_of(data, classifier, cache_dir)
    return rows


def clause_sample(
    data: Activations, classifier: object, cache_dir: str | os.PathLike[str] | None = None
) -> Activations:
    """The texts of `sample_rows`, with their clauses."""
    sample = data.select(sample_rows(data, classifier, cache_dir))
    clauses_of(sample, classifier, cache_dir)
    return sample


def _texts(data: Activations) -> list[Text]:
    if data.texts is None:
        raise ValueError("Clauses are read from texts. Put them in the Activations.")
    return data.texts
