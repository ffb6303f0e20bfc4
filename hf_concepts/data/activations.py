"""Sentence states with the logits that followed from them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, TypedDict

import torch
from numpy.typing import ArrayLike
from torch import Tensor

from ..text.display import inert
from ..text.pairs import Text
from ..text.texts import Texts, as_texts
from .labels import Labels, match_labels
from .task import SCORE_CLASSES, Task

_CHUNK = 4096


class Source(TypedDict, total=False):
    """The classifier behind some states: how to load it again, and how to know it from another.

    `id` is a Hub id or a folder, and None for weights that are saved nowhere. An adapter has a `base_model`, and
    is `bundled` if a checkpoint holds it. A `kind` is "zero_shot" or "function". The keys from `layer` on
    are arguments of `Classifier`.
    """

    id: str | None
    revision: str | None
    subfolder: str
    base_model: str | None
    bundled: bool
    kind: str
    precision: str
    fingerprint: list[str]
    tokenizer: str
    layer: int | str
    classes: list[str]
    task: str
    threshold: float | dict[str, float]
    max_length: int
    truncation: str
    template: str
    label_tokens: list[str]
    special_tokens: bool
    cross_encoder: dict[str, Any]


@dataclass(frozen=True, eq=False, repr=False)
class Clauses:
    """The spans of some texts, in the texts' order, with what the classifier makes of each when read alone.

    With a `finder`, the `SpanFinder` that found them, they come from the texts' own pass: `logits` are then
    estimates, and `hidden` has no columns.
    """

    rows: Tensor  # [m]: the text of each
    spans: Tensor  # [m, 2], in `joined(text)`
    texts: list[str]
    sizes: Tensor  # [m], in tokens
    hidden: Tensor  # [m, d]: the sentence states
    pooled: Tensor  # [m, d]: the states that keep the subject
    logits: Tensor  # [m, outputs]
    n_pieces: Tensor  # [m]: words and signs, by `n_rough_pieces`
    finder: Any = None

    @property
    def tensors(self) -> dict[str, Tensor]:
        return {name: values for name, values in vars(self).items() if isinstance(values, Tensor)}

    @classmethod
    def joined(cls, parts: Sequence["Clauses"]) -> "Clauses":
        """One after another, with their `rows` as they are."""
        tensors = {name: torch.cat([part.tensors[name] for part in parts]) for name in parts[0].tensors}
        return cls(texts=[text for part in parts for text in part.texts], finder=parts[0].finder, **tensors)

    def of_rows(self, rows: Tensor) -> "Clauses":
        """Those of the texts `rows`, which are numbered anew."""
        chosen, owner = spans_of_rows(self.rows, rows)
        return replace(self.chosen(chosen), rows=owner)

    def chosen(self, indices: Tensor) -> "Clauses":
        tensors = {name: values[indices] for name, values in self.tensors.items()}
        return Clauses(texts=[self.texts[index] for index in indices.tolist()], finder=self.finder, **tensors)

    def largest(self, values: Tensor, n_texts: int) -> Tensor:
        """For each text, the largest of its clauses' `values` `[m, c]`; 0 without any."""
        return values.new_zeros(n_texts, values.shape[1]).scatter_reduce(
            0, self.rows[:, None].expand_as(values), values, "amax", include_self=False
        )

    def __len__(self) -> int:
        return len(self.rows)


def spans_of_rows(owners: Tensor, rows: Tensor) -> tuple[Tensor, Tensor]:
    """Given each span's text in order: the spans of the texts `rows`, and the place in `rows` of each one's text."""
    first, last = (torch.searchsorted(owners, rows.contiguous(), right=right) for right in (False, True))
    owner = torch.arange(len(rows)).repeat_interleave(last - first)
    return torch.arange(len(owner)) - torch.searchsorted(owner, owner) + first[owner], owner


class Activations:
    """One state for each text, and the classifier's logits for it.

    Args:
        hidden: States `[n, d]`, as a tensor or an array. Float32 on the CPU is not copied, so a
            memory-mapped array stays on disk.
        logits: The classifier's output `[n, outputs]`.
        texts: The texts or pairs. Keywords and ConceptSim need them.
        labels: True labels, as class names or indices. They are never fitted on.
        classes: The class names.
        task: "single_label", "binary" (one logit), "multi_label" or "regression" (one score). The width of
            `logits` tells the first two apart.
        source: What `Classifier.source` says of the classifier that made the states.
        n_truncated: How many texts were cut to the classifier's length.
    """

    def __init__(
        self,
        hidden: Tensor | ArrayLike,
        logits: Tensor | ArrayLike,
        texts: Texts | None = None,
        labels: Labels | None = None,
        *,
        classes: Sequence[str] | None = None,
        task: str | None = None,
        source: Source | None = None,
        n_truncated: int = 0,
    ) -> None:
        self.hidden = _matrix(hidden, "hidden")
        self.logits = _matrix(logits, "logits")
        self.task = Task.of(self.logits.shape[1], task).settled(self.logits)
        classes = SCORE_CLASSES if classes is None and self.task.is_score else classes
        self.classes = checked_classes(classes, self.task.n_classes(self.logits.shape[1]))
        self.texts: list[Text] | None = None if texts is None else as_texts(texts)
        multi_label = self.task.is_multi_label
        self.labels: Tensor | None = None if labels is None else match_labels(labels, self.classes, multi_label)
        self.source = source
        self.n_truncated = n_truncated
        self.rows: Tensor | None = None  # of each text in what the user gave, for a report to name it by
        self.clauses: Clauses | None = None  # kept once read, to save a pass; no answer depends on that
        for name in ("logits", "texts", "labels"):
            if (values := getattr(self, name)) is not None and len(values) != len(self):
                raise ValueError(f"There are {len(values)} {name} for {len(self)} states. Give one for each.")

    @property
    def predictions(self) -> Tensor:
        """The classifier's decisions: see `Task.predict`."""
        return self.task.predict(self.logits)

    def select(self, rows: Sequence[int] | Tensor) -> "Activations":
        """A copy of some rows. It does not know which of them were truncated."""
        index = torch.as_tensor(rows)
        texts = None if self.texts is None else [self.texts[row] for row in index.tolist()]
        subset = Activations(
            self.hidden[index],
            self.logits[index],
            texts,
            classes=self.classes,
            task=self.task,
            source=self.source,
        )
        subset.labels = None if self.labels is None else self.labels[index]
        subset.rows = None if self.rows is None else self.rows[index]
        subset.clauses = None if self.clauses is None else self.clauses.of_rows(index.long() % len(self))
        return subset

    def __len__(self) -> int:
        return len(self.hidden)

    def __repr__(self) -> str:
        return f"Activations({len(self):,} states of width {self.hidden.shape[1]}, {len(self.classes)} classes)"


def checked_classes(classes: Sequence[str] | None, count: int) -> list[str]:
    """`count` distinct class names; the generic ones of transformers if none are given."""
    if classes is None:
        return [f"LABEL_{index}" for index in range(count)]
    names = [inert(name) for name in classes]  # they are printed in many tables, and may be a stranger's
    if isinstance(classes, str) or len(names) != count or len(set(names)) != count:
        raise ValueError(f"Expected a list of {count} distinct class names, got {classes!r:.200}.")
    return names


def _matrix(values: Any, name: str) -> Tensor:
    matrix = torch.as_tensor(values).detach().to("cpu", torch.float32)
    if matrix.ndim != 2 or 0 in matrix.shape:
        raise ValueError(f"{name} must have a row for each text, [n, width]; its shape is {list(matrix.shape)}.")
    for start in range(0, len(matrix), _CHUNK):
        finite = matrix[start : start + _CHUNK].isfinite().all(1)
        if not finite.all():
            raise ValueError(
                f"Row {start + int(finite.int().argmin())} of {name} holds NaN or infinity. Half precision "
                "overflows on some models: run the classifier with dtype='float32', or remove that row."
            )
    return matrix
