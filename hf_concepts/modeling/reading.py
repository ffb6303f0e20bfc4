"""Which concepts some texts have, and in which of their spans. Nothing else answers that."""

import math
import os
import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import chain

import pandas as pd
import torch
import torch.nn.functional as F
from torch import Tensor

from ..classifier.classifier import Classifier
from ..classifier.identity import same_weights
from ..classifier.passages import read_clauses
from ..classifier.rewriting import Rewriter
from ..data.activations import Activations, Clauses, spans_of_rows
from ..data.arrays import Array
from ..data.brief import SafeFrame
from ..data.counts import whole_number
from ..data.labels import Labels
from ..data.task import Task
from ..spans.finder import SpanFinder, key_of
from ..spans.passes import read_with_spans
from ..text.clauses import clauses
from ..text.pairs import Span, Text, alone, joined
from ..text.phrases import is_slight
from ..text.texts import Texts, text_hashes
from .interfaces import SpanConcepts
from .model import ACTIVE, ConceptModel

# What a fit reads of the clauses, at most. Concepts settle long before.
MAX_TEXTS, MAX_CHARACTERS = 10_000, 4_000_000
_FEWEST_READ = 20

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

    @classmethod
    def of(cls, clauses: Clauses, values: Tensor, concepts: SpanConcepts) -> "Spans":
        return cls(clauses.rows, clauses.spans, clauses.texts, clauses.logits, values, concepts.holds(values))

    @cached_property
    def concepts(self) -> Tensor:
        """The strongest concept that each span has, `[m]`, or -1."""
        return torch.where(self.holds.any(1), self.values.masked_fill(~self.holds, -torch.inf).argmax(1), -1)

    def class_shares(self, task: Task) -> Tensor:
        """`[concepts, classes]`: how each concept's spans, read alone, are spread over the classes."""
        return F.normalize(self.holds.double().T @ task.membership(self.logits).double(), p=1)

    def sides(self, task: Task, shares: Tensor) -> Array:
        """Whether each span, read alone, gets one of each concept's classes, `[m, concepts]`.

        Those are the classes that hold much of it by `shares` `[concepts, classes]`, such as one star and two.
        """
        held = shares >= 0.25 * shares.amax(1, keepdim=True)
        return (task.membership(self.logits).float() @ held.float().T > 0).numpy()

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
        texts = classifier.as_texts(texts)
        if (finder := model.span_finder) is None or (of_spans := model.of_spans) is None:
            return cls(model, classifier.read(texts, labels), classifier)
        encode = of_spans.encode if len(texts) > MAX_TEXTS else None
        data, [found] = read_with_spans(classifier, [finder], texts, labels, encode=encode)
        reading = cls(model, data, classifier)
        if encode is None:
            data.clauses = found
        else:
            reading.spans = Spans.of(found, found.pooled, of_spans)
        return reading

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
        if not self.is_read and len(self.data) > MAX_TEXTS:  # so that the states of few are held at once
            chunks = torch.arange(len(self.data)).split(MAX_TEXTS // 2)
            parts = [replace(own := self._part(rows).spans, rows=rows[own.rows]) for rows in chunks]
            tensors = {
                f.name: torch.cat([getattr(p, f.name) for p in parts]) for f in fields(Spans) if f.name != "texts"
            }
            return Spans(texts=[text for part in parts for text in part.texts], **tensors)
        of_spans = self.model.of_spans or SpanConcepts(self.model.encode_clauses, ACTIVE)
        return Spans.of(clauses := self.clauses, of_spans.encode(clauses), of_spans)

    @property
    def clauses(self) -> Clauses:
        """The spans with their states."""
        return clauses_of(self.data, self._classifier, self._cache_dir, self.model.span_finder)

    @property
    def is_read(self) -> bool:
        """Whether `data` holds this model's spans, so that they take no pass."""
        return _holds(self.data, self.model.span_finder)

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

    def examples(self, concept: int, count: int) -> pd.DataFrame:
        """The `typical` spans as a table, with the texts that they stand in."""
        spans, chosen = self.spans, self.typical(concept, whole_number("n", count))
        rows = [(self.texts[spans.rows[i]], spans.texts[i], float(spans.values[i, concept])) for i in chosen]
        return SafeFrame(rows, columns=["text", "span", "strength"])

    def typical(self, concept: int, count: int) -> list[int]:
        """The concept's most typical spans, with no wording twice. Short ones with its keywords come first."""
        spans, words = self.spans, self.concepts[concept].keywords[:4]
        own = spans.holds[:, concept].nonzero()[:, 0].tolist()
        sizes = torch.tensor([len(spans.texts[index]) for index in own])
        # Under a dozen characters a clause seldom says what it is about.
        merit = spans.values[own, concept] * (sizes / 12).clamp(max=1) * (60 / sizes).clamp(max=1) ** 0.25
        shown = torch.tensor([sum(word in spans.texts[i].lower() for word in words) for i in own])
        merit *= 1 + 0.15 * shown.clamp(max=2)
        merit *= torch.tensor([0.7 if is_slight(spans.texts[i].rpartition(" ")[2]) else 1 for i in own])  # broken off
        if self.model.reads_words:  # the commonest
            counts = Counter(said := [spans.texts[index].casefold() for index in own])
            merit = spans.values[own, concept] * torch.tensor([counts[word] for word in said])
        distinct: dict[str, int] = {}
        for _, text, index in sorted(zip((-merit).tolist(), (spans.texts[i] for i in own), own, strict=True)):
            distinct.setdefault("".join(filter(str.isalnum, text.casefold())) or text, index)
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


def clauses_of(
    data: Activations, classifier: object, cache_dir: Folder | None = None, finder: SpanFinder | None = None
) -> Clauses:
    """The spans that `finder` finds in `data`, or else its clauses read alone. It keeps them, to read them once."""
    if data.clauses is None or not _holds(data, finder):
        if not isinstance(classifier, Classifier):
            raise TypeError("These concepts are read from spans, which takes the classifier. Pass tail=classifier.")
        if finder is None:
            data.clauses = read_clauses(classifier, _texts(data), cache_dir)
        else:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", ".* texts were truncated")  # as was said when `data` was read
                _, [data.clauses] = read_with_spans(classifier, [finder], _texts(data), None, cache_dir)
    return data.clauses


def together(first: Activations, second: Activations) -> Activations:
    """Both, end to end. They keep their spans only if one finder found them all."""
    both = Activations(
        torch.cat([first.hidden, second.hidden]),
        torch.cat([first.logits, second.logits]),
        None if first.texts is None or second.texts is None else chain(first.texts, second.texts),
        classes=first.classes,
        task=first.task,
        source=first.source,
    )
    if first.labels is not None or second.labels is not None:
        both.labels = torch.cat(
            [torch.full_like(side.predictions, -1) if side.labels is None else side.labels for side in (first, second)]
        )
    if first.rows is not None and second.rows is not None:
        both.rows = torch.cat([first.rows, second.rows])
    one, other = first.clauses, second.clauses
    if one is not None and other is not None and key_of(one.finder) == key_of(other.finder):
        both.clauses = Clauses.joined([one, replace(other, rows=other.rows + len(first))])
    return both


def sample_rows(texts: list[Text], keep: Tensor | None = None) -> tuple[Tensor, bool]:
    """The distinct texts that a fit reads, those in the mask `keep` first, and whether that is all of them.

    The order of `texts` changes nothing.
    """
    later = [False] * len(texts) if keep is None else (~keep).tolist()
    first: dict[int, int] = {}
    for _, key, _, row in sorted(zip(later, text_hashes(texts).tolist(), texts, range(len(texts)), strict=True)):
        first.setdefault(key, row)
    rows = torch.tensor(list(first.values())[:MAX_TEXTS])
    sizes = torch.tensor([min(len(joined(texts[row])), 4000) for row in rows.tolist()])  # a model sees little more
    rows = rows[sizes.cumsum(0) <= MAX_CHARACTERS]
    return rows, len(rows) == len(first)


def affordable(data: Activations, rows: Tensor, classifier: object) -> Tensor:
    """The first of `rows` whose clauses take half of the texts that a function may still be sent."""
    if data.clauses is not None or not isinstance(classifier, Classifier) or math.isinf(classifier.texts_left):
        return rows
    texts = (_texts(data)[row] for row in rows.tolist())
    costs = torch.tensor(
        [classifier.texts_to_send([alone(text, span) for span in clauses(text)] or [text]) for text in texts]
    )
    return rows[: max(int((costs.cumsum(0) <= classifier.texts_left / 2).sum()), _FEWEST_READ)]


def _holds(data: Activations, finder: SpanFinder | None) -> bool:
    return data.clauses is not None and key_of(data.clauses.finder) == key_of(finder)


def _texts(data: Activations) -> list[Text]:
    if data.texts is None:
        raise ValueError("This takes the texts. Put them in the Activations.")
    return data.texts
