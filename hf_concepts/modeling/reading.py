"""Which concepts some texts have, and in which of their spans. Nothing else answers that."""

import os
import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property

import pandas as pd
import torch
from torch import Tensor

from ..classifier.classifier import Classifier
from ..classifier.identity import same_weights
from ..classifier.passages import read_clauses
from ..classifier.rewriting import Rewriter
from ..data.activations import Activations, Clauses, spans_of_rows
from ..data.arrays import Array
from ..data.counts import whole_number
from ..data.labels import Labels
from ..text.pairs import Span, Text, joined
from ..text.texts import Texts, text_hashes
from .interfaces import SpanConcepts
from .model import ACTIVE, ConceptModel

# What a fit reads of the clauses, at most. Concepts settle long before.
MAX_TEXTS, MAX_CHARACTERS = 10_000, 4_000_000

Folder = str | os.PathLike[str]


@dataclass(frozen=True, eq=False, repr=False)
class Spans:
    """`m` spans in the order of their texts, each with its concepts. It holds no states.

    Attributes:
        rows, texts, logits: As in `Clauses`, whose `spans` are the `places`.
        values: The activations `[m, concepts]`.
        holds: Whether each span has each concept, `[m, concepts]`. Only a user's concepts can share a span.
    """

    rows: Tensor
    places: Tensor
    texts: list[str]
    logits: Tensor
    values: Tensor
    holds: Tensor

    @cached_property
    def concepts(self) -> Tensor:
        """The strongest concept that each span has, `[m]`, or -1."""
        return torch.where(self.holds.any(1), self.values.masked_fill(~self.holds, -torch.inf).argmax(1), -1)

    def holders(self, n_texts: int) -> Tensor:
        """Whether each text has a span of each concept, `[n_texts, concepts]`."""
        return torch.zeros(n_texts, self.holds.shape[1]).index_add(0, self.rows, self.holds.float()) > 0

    def by_text(self, chosen: Tensor) -> dict[int, list[Span]]:
        """The places of the spans in the mask `chosen`, by their text's row."""
        found: dict[int, list[Span]] = {}
        for row, (start, end) in zip(self.rows[chosen].tolist(), self.places[chosen].tolist(), strict=True):
            found.setdefault(row, []).append((start, end))
        return found


class Reading:
    """The concepts of the texts of `data`, by any method. Each part is worked out when it is first asked for.

    Args:
        classifier: To read the spans with, unless `data` holds them already.
    """

    def __init__(
        self, model: ConceptModel, data: Activations, classifier: object = None, cache_dir: Folder | None = None
    ) -> None:
        check_states(model, data)
        self.model, self.data, self._classifier, self._cache_dir = model, data, classifier, cache_dir
        self.concepts = model.concepts

    @classmethod
    def of_texts(
        cls, model: ConceptModel, classifier: Classifier, texts: Texts, labels: Labels | None = None
    ) -> "Reading":
        """The reading of texts that the classifier has yet to read."""
        return cls(model, classifier.read(texts, labels), classifier)

    @property
    def texts(self) -> list[Text]:
        return _texts(self.data)

    @cached_property
    def codes(self) -> Array:
        """The texts' activations `[n, concepts]`, as `Explainer.transform` gives them."""
        if (of_spans := self.model.of_spans) is None:
            return self.model.of_state.encode(self.data.hidden).numpy()
        return of_spans.of_texts(self.spans.rows, self.spans.values, len(self.data)).numpy()

    @cached_property
    def member(self) -> Array:
        """Whether each text has each concept, `[n, concepts]`."""
        if (of_spans := self.model.of_spans) is None:
            return self.model.of_state.holds(self.codes)
        return of_spans.of_texts(self.spans.rows, self.spans.holds.to(torch.uint8), len(self.data)).bool().numpy()

    @cached_property
    def spans(self) -> Spans:
        """A method that knows only sentence states is given each clause as a text."""
        if self.data.clauses is None and len(self.data) > MAX_TEXTS:  # so that the states of few are held at once
            chunks = torch.arange(len(self.data)).split(MAX_TEXTS // 2)
            parts = [replace(own := self._part(rows).spans, rows=rows[own.rows]) for rows in chunks]
            tensors = {
                f.name: torch.cat([getattr(p, f.name) for p in parts]) for f in fields(Spans) if f.name != "texts"
            }
            return Spans(texts=[text for part in parts for text in part.texts], **tensors)
        of_spans = self.model.of_spans or SpanConcepts(self.model.encode_clauses, ACTIVE)
        values = of_spans.encode(clauses := self.clauses)
        return Spans(clauses.rows, clauses.spans, clauses.texts, clauses.logits, values, of_spans.holds(values))

    @property
    def clauses(self) -> Clauses:
        """The spans with their states."""
        return clauses_of(self.data, self._classifier, self._cache_dir)

    @cached_property
    def rewriter(self) -> Rewriter:
        """The classifier for edited texts. It knows the logits of the texts, and of any spans that were read alone."""
        if not isinstance(self._classifier, Classifier):
            raise TypeError("Edited texts are read by the classifier. Pass it.")
        return Rewriter(self._classifier, self.data)

    def select(self, rows: Sequence[int] | Tensor) -> "Reading":
        """The reading of some rows. What has been read is not read again."""
        part = self._part(index := torch.as_tensor(rows, dtype=torch.long))
        if "spans" in vars(self):
            chosen, owners = spans_of_rows((all_ := self.spans).rows, index)
            texts, rest = [all_.texts[i] for i in chosen.tolist()], (all_.logits, all_.values, all_.holds)
            part.spans = Spans(owners, all_.places[chosen], texts, *(values[chosen] for values in rest))
        return part

    def strongest(self, concept: int, among: Array | bool = True) -> list[int]:
        """The rows in the mask `among` that have the concept, the strongest first."""
        rows = (self.member[:, concept] & among).nonzero()[0]
        return list(rows[(-self.codes[rows, concept]).argsort(kind="stable")].tolist())

    def passages(self, concept: int, count: int) -> list[str]:
        """What shows a concept best, with no wording twice: its typical spans, or whole texts if those have it."""
        if self.model.of_spans is not None:
            return [self.spans.texts[index] for index in self.typical(concept, count)]
        return list(dict.fromkeys(joined(self.texts[row]) for row in self.strongest(concept)))[:count]

    def concept_at(self, row: int, span: Span) -> int | None:
        """The concept of the span of this text that overlaps `span` most, if it has one."""
        own = spans_of_rows(self.spans.rows, torch.tensor([row]))[0]
        overlaps = self.spans.places[own].clamp(*span).diff()[:, 0] * (self.spans.concepts[own] >= 0)
        return int(self.spans.concepts[own[overlaps.argmax()]]) if overlaps.any() else None

    def sides(self, shares: Tensor) -> Array:
        """Whether each span, read alone, gets one of each concept's classes, `[m, concepts]`.

        Those are the classes that hold much of it by `shares` `[concepts, classes]`, such as one star and two.
        """
        held = shares >= 0.25 * shares.amax(1, keepdim=True)
        return (self.data.task.membership(self.spans.logits).float() @ held.float().T > 0).numpy()

    def examples(self, concept: int, count: int) -> pd.DataFrame:
        """The `typical` spans as a table, with the texts that they stand in."""
        spans, chosen = self.spans, self.typical(concept, whole_number("n", count))
        rows = [(self.texts[spans.rows[i]], spans.texts[i], float(spans.values[i, concept])) for i in chosen]
        return pd.DataFrame(rows, columns=["text", "span", "strength"])

    def typical(self, concept: int, count: int) -> list[int]:
        """The concept's most typical spans, with no wording twice. Short ones that show its name come first."""
        spans, record = self.spans, self.concepts[concept]
        words = re.split("[,:] ", record.name) if record.named_by == "keywords" else []
        own = spans.holds[:, concept].nonzero()[:, 0].tolist()
        sizes = torch.tensor([len(spans.texts[index]) for index in own])
        # Under a dozen characters a clause seldom says what it is about.
        merit = spans.values[own, concept] * (sizes / 12).clamp(max=1) * (60 / sizes).clamp(max=1) ** 0.25
        shown = torch.tensor([sum(word in spans.texts[i].lower() for word in words) for i in own])
        merit *= 1 + 0.15 * shown.clamp(max=2)
        distinct: dict[str, int] = {}
        for _, text, index in sorted(zip((-merit).tolist(), (spans.texts[i] for i in own), own, strict=True)):
            distinct.setdefault("".join(filter(str.isalnum, text.casefold())), index)
        return list(distinct.values())[:count]

    def _part(self, rows: Tensor) -> "Reading":
        return Reading(self.model, self.data.select(rows), self._classifier, self._cache_dir)


def check_states(model: ConceptModel, data: Activations) -> None:
    """Refuse states of another shape than the model's, and warn of those from another classifier or layer."""
    if not isinstance(data, Activations):
        raise TypeError(f"Expected Activations, got {type(data).__name__}. Use classifier.activations(texts).")
    if data.hidden.shape[1] != model.config.hidden_size:
        raise ValueError(
            f"These concepts take states of width {model.config.hidden_size}, not {data.hidden.shape[1]}. "
            "Use the classifier that they were fitted on."
        )
    ours, theirs = model.config.source, data.source
    if (
        ours
        and theirs
        and not (same_weights(ours["fingerprint"], theirs["fingerprint"]) and ours["layer"] == theirs["layer"])
    ):
        warnings.warn(
            "These states come from other weights or another layer than the concepts were fitted on "
            f"({ours.get('id')}, layer {ours['layer']!r}), so the concepts may mean nothing here.",
            stacklevel=3,
        )


def clauses_of(data: Activations, classifier: object, cache_dir: Folder | None = None) -> Clauses:
    """The clauses of `data`, which keeps them, so that they are read once."""
    if data.clauses is None:
        if not isinstance(classifier, Classifier):
            raise TypeError("These concepts are read from clauses, which takes the classifier. Pass tail=classifier.")
        data.clauses = read_clauses(classifier, _texts(data), cache_dir)
    return data.clauses


def sample_rows(
    data: Activations, classifier: object, cache_dir: Folder | None = None, keep: Tensor | None = None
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


def clause_sample(data: Activations, classifier: object, cache_dir: Folder | None = None) -> Activations:
    """The texts of `sample_rows`, with their clauses."""
    sample = data.select(sample_rows(data, classifier, cache_dir))
    clauses_of(sample, classifier, cache_dir)
    return sample


def _texts(data: Activations) -> list[Text]:
    if data.texts is None:
        raise ValueError("This takes the texts. Put them in the Activations.")
    return data.texts
