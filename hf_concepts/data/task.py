"""How a head's logits become a decision."""

import math
from enum import StrEnum
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

SCORE_CLASSES = ["low score", "high score"]
FLOOR = 1e-6  # a probability of 0 has no logit


class Task(StrEnum):
    """The kinds of head. Every method takes logits `[n, outputs]`.

    A binary head has one output and two classes; the others have a class for each output. A regression head
    decides nothing, so its score is taken as low or high against a `pivot`: the mean over the texts at hand.
    """

    SINGLE_LABEL = "single_label"
    BINARY = "binary"
    MULTI_LABEL = "multi_label"
    REGRESSION = "regression"

    @classmethod
    def _missing_(cls, value: object) -> "Task | None":
        """A regression with its pivot, which is stored as "regression:3.5" and equals `REGRESSION`."""
        name, _, pivot = str(value).partition(":")
        if name != cls.REGRESSION or not math.isfinite(float(pivot)):
            return None
        task = str.__new__(cls, name)
        task._name_, task._value_ = cls.REGRESSION.name, str(value)
        return task

    def __reduce_ex__(self, protocol: Any) -> Any:
        return Task, (self.value,)

    @classmethod
    def of(cls, n_outputs: int, name: str | None = None) -> "Task":
        """The task called `name`, or the usual one for a head of this width."""
        if name is None:
            return cls.BINARY if n_outputs == 1 else cls.SINGLE_LABEL
        if str(name).partition(":")[0] not in list(cls):
            raise ValueError(f"Unknown task {name!r}. Choose one of: {', '.join(cls)}.")
        if cls(name).has_one_output != (n_outputs == 1):
            raise ValueError(f"task={str(name)!r} does not fit a head with {n_outputs} output(s). Leave it unset.")
        return cls(name)

    @property
    def is_score(self) -> bool:
        return self == Task.REGRESSION

    @property
    def has_one_output(self) -> bool:
        return self in (Task.BINARY, Task.REGRESSION)

    @property
    def pivot(self) -> float:
        """The output above which a text is high, or has the label."""
        return float(self.value.partition(":")[2] or 0)

    @property
    def centred(self) -> "Task":
        """The task of `logits - pivot`, which may be scaled without changing a decision."""
        return Task.BINARY if self.is_score else self

    def settled(self, logits: Tensor) -> "Task":
        """This task; a regression that has no pivot yet takes the mean of these scores.

        The median of scores that gather at two ends, as a reranker's do, would cut through one of the clusters.
        """
        return Task(f"{self}:{float(logits.mean())!r}") if self is Task.REGRESSION else self

    def n_classes(self, n_outputs: int) -> int:
        return 2 if self.has_one_output else n_outputs

    def class_logits(self, logits: Tensor) -> Tensor:
        """A column for each class: a single logit is set against the pivot."""
        return F.pad(logits, (1, 0), value=self.pivot) if self.has_one_output else logits

    def predict(self, logits: Tensor) -> Tensor:
        """Class indices `[n]`, or for a multi-label head 0 and 1 in `[n, classes]`."""
        return (logits > 0).long() if self is Task.MULTI_LABEL else self.class_logits(logits).argmax(-1)

    def leads(self, logits: Tensor) -> Tensor:
        """How far each decision is from another, in logits, `[n]`."""
        if self is Task.MULTI_LABEL:
            return logits.abs().amin(-1)
        return -self.class_logits(logits).topk(2).values.diff()[:, 0]

    def membership(self, logits: Tensor) -> Tensor:
        """Whether each text is given each class, `[n, classes]`."""
        if self is Task.MULTI_LABEL:
            return logits > 0
        return F.one_hot(self.predict(logits), self.n_classes(logits.shape[-1])).bool()

    def groups(self, logits: Tensor) -> Tensor:
        """A number from 0 for each distinct decision, `[n]`."""
        return self.predict(logits).unique(dim=0, return_inverse=True)[1]

    def matches(self, logits: Tensor, labels: Tensor) -> Tensor:
        """Whether the decision is `labels` (shaped as `predict` returns them), `[n]`."""
        same = self.predict(logits) == labels
        return same.all(-1) if self is Task.MULTI_LABEL else same

    def agree(self, logits: Tensor, other: Tensor) -> Tensor:
        """Whether two sets of logits make the same decision, `[n]`."""
        return self.matches(logits, self.predict(other))

    def probabilities(self, logits: Tensor) -> Tensor:
        return logits.sigmoid() if self is Task.MULTI_LABEL else self.class_logits(logits).softmax(-1)

    def outcomes(self, logits: Tensor) -> Tensor:
        """What effects are measured in, `[n, classes]`: probabilities, or a score's negative and the score."""
        return torch.cat([-logits, logits], -1) if self.is_score else self.probabilities(logits)

    def log_odds(self, logits: Tensor) -> Tensor:
        """Each class against the rest, `[n, classes]`, which unlike a probability does not level off at 0 and 1."""
        if self.has_one_output:
            return torch.cat([-logits, logits], -1)
        if self is Task.MULTI_LABEL:
            return logits
        top = logits.argmax(-1, keepdim=True)
        total, rest = logits.logsumexp(-1, keepdim=True), logits.scatter(-1, top, -torch.inf).logsumexp(-1, True)
        return logits - (total + (-(logits - total).exp()).log1p()).scatter(-1, top, rest)

    def distance(self, logits: Tensor, other: Tensor) -> Tensor:
        """Total variation distance, `[n]`; for a multi-label head, its mean over the labels."""
        gap = (self.probabilities(logits) - self.probabilities(other)).abs()
        return gap.mean(-1) if self is Task.MULTI_LABEL else gap.sum(-1) / 2

    def loss(self, logits: Tensor, labels: Tensor) -> Tensor:
        """Mean cross-entropy against `labels`, shaped as `predict` returns them."""
        if self is Task.MULTI_LABEL:
            return F.binary_cross_entropy_with_logits(logits, labels.to(logits.dtype))
        return F.cross_entropy(self.class_logits(logits), labels)


def is_labelled(labels: Tensor) -> Tensor:
    """Which rows of matched labels have one, `[n]`."""
    return torch.all(labels.reshape(len(labels), -1) >= 0, dim=1)


def true_classes(labels: Tensor, n_classes: int) -> Tensor:
    """Whether each text truly has each class, `[n, classes]`. A text without a label has none."""
    has = labels == 1 if labels.ndim > 1 else labels[:, None] == torch.arange(n_classes)
    return has & is_labelled(labels)[:, None]


def logits_from(probabilities: Tensor, task: Task) -> Tensor:
    """Logits whose softmax, or for a multi-label task whose sigmoid, gives these."""
    if task is Task.MULTI_LABEL:
        return probabilities.logit(FLOOR)
    logits = probabilities.clamp(min=FLOOR).log()
    return logits - logits.mean(1, keepdim=True)
