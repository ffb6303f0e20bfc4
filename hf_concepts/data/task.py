"""How a head's logits become a decision."""

import math
import re
from collections.abc import Mapping, Sequence
from enum import StrEnum
from numbers import Real
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

Threshold = float | Mapping[str, float]

SCORE_CLASSES = ["low score", "high score"]
FLOOR = 1e-6  # a probability of 0 has no logit

_ROUNDING = 1e-5  # of a logit, so that a function that answers with the threshold itself reaches it
_HARMLESS = re.compile(r"(?i)benign|safe|harmless|normal|ham|legit\w*|clean|ok|allow\w*|no[nt]?([\W_].*|hate|toxic)?")


class Task(StrEnum):
    """The kinds of head. Every method takes logits `[n, outputs]`.

    A binary head has one output and two classes; the others have a class for each output. A regression head
    decides nothing, so its score is taken as low or high against a `pivot`: the mean over the texts at hand.

    A task may carry a pivot or thresholds in its `value`, as "regression:3.5" and "multi_label@0.3,,0.1" do. It then
    equals its kind and is not identical to it, so compare tasks with `==`.
    """

    SINGLE_LABEL = "single_label"
    BINARY = "binary"
    MULTI_LABEL = "multi_label"
    REGRESSION = "regression"

    @classmethod
    def _missing_(cls, value: object) -> "Task | None":
        name, *numbers = re.split("[:@,]", str(value))
        kind, given = next((own for own in cls if own == name), None), [float(each) for each in numbers if each]
        low, high = (-math.inf, math.inf) if kind == cls.REGRESSION else (0, 1)
        if kind is None or not given or not all(low < number < high for number in given):
            return None
        task = str.__new__(cls, name)
        task._name_, task._value_ = kind.name, str(value)
        return task

    def __reduce_ex__(self, protocol: Any) -> Any:
        return Task, (self.value,)

    @classmethod
    def of(cls, n_outputs: int, name: str | None = None) -> "Task":
        """The task called `name`, or the usual one for a head of this width."""
        if name is None:
            return cls.BINARY if n_outputs == 1 else cls.SINGLE_LABEL
        if re.split("[:@]", str(name))[0] not in list(cls):
            raise ValueError(f"Unknown task {name!r}. Choose one of: {', '.join(cls)}.")
        task = cls(name)
        fits = task.is_score or len(task.thresholds) in (0, task.n_classes(n_outputs))
        if task.has_one_output != (n_outputs == 1) or not fits:
            raise ValueError(f"task={task.value!r} does not fit a head with {n_outputs} output(s). Leave it unset.")
        return task

    @property
    def is_score(self) -> bool:
        return self == Task.REGRESSION

    @property
    def is_multi_label(self) -> bool:
        return self == Task.MULTI_LABEL

    @property
    def has_one_output(self) -> bool:
        return self in (Task.BINARY, Task.REGRESSION)

    @property
    def pivot(self) -> float:
        """The score above which a text is high; 0 for any other head."""
        return float(re.split("[:@]", self.value)[-1]) if self.is_score and self.value != self else 0.0

    @property
    def thresholds(self) -> list[float | None]:
        """Each class's own threshold, if any has one; for a score, the one threshold."""
        _, has_any, numbers = self.value.partition("@")
        return [float(each) if each else None for each in numbers.split(",")] if has_any else []

    def at(self, threshold: Threshold | None, classes: Sequence[str]) -> "Task":
        """This kind of task with the `threshold` of a `Classifier`, in place of any that it has."""
        if threshold is None:
            return Task(str(self))
        if self.is_score:
            return Task(f"{self}@{_number(threshold, 'threshold', is_score=True)!r}")
        named = threshold if isinstance(threshold, Mapping) else dict.fromkeys(self._bare(classes), threshold)
        if not named or not set(named) <= set(classes):
            raise ValueError(f"threshold is {threshold!r:.100}. Name one or more of the classes {list(classes)}.")
        checked = {name: _number(value, f"The threshold of {name!r}") for name, value in named.items()}
        numbers = [str(checked.get(name, "")) for name in classes]
        return Task(f"{self}@{','.join(numbers)}")

    def threshold(self, classes: Sequence[str]) -> float | dict[str, float] | None:
        """What `at` takes to give this task again."""
        if not self.thresholds or self.is_score:
            return self.pivot if self.thresholds else None
        return {name: own for name, own in zip(classes, self.thresholds, strict=True) if own is not None}

    def _bare(self, classes: Sequence[str]) -> Sequence[str]:
        """The classes that a threshold with no name is for."""
        if self.is_multi_label:
            return classes
        if len(classes) > 2 or is_harmless(classes[1]):
            raise ValueError(
                f"It is not clear which of {list(classes)!r:.200} the threshold is for. Name the class, as in "
                f"threshold={{{classes[0]!r}: 0.3}} or --threshold '{classes[0]}=0.3'."
            )
        return classes[1:]

    def centre(self, logits: Tensor) -> Tensor:
        """Logits of the same shape, on which the plain rule of `centred` makes this task's decisions.

        A class with a threshold has its log-odds above that. The others have their distance below the best of them,
        which is therefore given unless a class reaches its threshold.
        """
        if self.is_score or not self.thresholds:
            return logits - self.pivot
        has_own = torch.tensor([own is not None for own in self.thresholds], device=logits.device)
        cuts = torch.tensor([own or 0.5 for own in self.thresholds], dtype=torch.float64).logit() - _ROUNDING
        above = self.log_odds(logits) - cuts.to(logits)
        if self.is_multi_label:
            return above.where(has_own, logits)
        own = self.class_logits(logits)
        shifted = above.where(has_own, own - own.masked_fill(has_own, -torch.inf).amax(-1, keepdim=True))
        return shifted.diff() if self.has_one_output else shifted

    @property
    def centred(self) -> "Task":
        """The task of what `centre` gives, which may be scaled without changing a decision."""
        return Task.BINARY if self.is_score else Task(str(self))

    def settled(self, logits: Tensor) -> "Task":
        """This task; a regression that has no pivot yet takes the mean of these scores.

        The median of scores that gather at two ends, as a reranker's do, would cut through one of the clusters.
        """
        return Task(f"{self}:{float(logits.mean())!r}") if self.value == Task.REGRESSION else self

    def n_classes(self, n_outputs: int) -> int:
        return 2 if self.has_one_output else n_outputs

    def class_logits(self, logits: Tensor) -> Tensor:
        """The model's own logits with a column for each class: a single one is set against the pivot."""
        return F.pad(logits, (1, 0), value=self.pivot) if self.has_one_output else logits

    def decision_logits(self, logits: Tensor) -> Tensor:
        """`class_logits` as the thresholds move them. The largest is given, or by a multi-label head each above 0."""
        return self.class_logits(logits if self.is_score else self.centre(logits))

    def predict(self, logits: Tensor) -> Tensor:
        """Class indices `[n]`, or for a multi-label head 0 and 1 in `[n, classes]`."""
        own = self.decision_logits(logits)
        return (own > 0).long() if self.is_multi_label else own.argmax(-1)

    def margins(self, logits: Tensor) -> Tensor:
        """How far each class is from being given or lost, in logits, `[n, classes]`. Positive where it is given."""
        own = self.decision_logits(logits)
        if self.is_multi_label:
            return own
        best, second = own.topk(2).values.split(1, -1)
        return torch.where(self.membership(logits), (own - second).clamp(min=torch.finfo(own.dtype).tiny), own - best)

    def leads(self, logits: Tensor) -> Tensor:
        """How far each decision is from another, in logits, `[n]`."""
        own = self.decision_logits(logits)
        return own.abs().amin(-1) if self.is_multi_label else -own.topk(2).values.diff()[:, 0]

    def membership(self, logits: Tensor) -> Tensor:
        """Whether each text is given each class, `[n, classes]`."""
        if self.is_multi_label:
            return self.predict(logits).bool()
        return F.one_hot(self.predict(logits), self.n_classes(logits.shape[-1])).bool()

    def groups(self, logits: Tensor) -> Tensor:
        """A number from 0 for each distinct decision, `[n]`."""
        return self.predict(logits).unique(dim=0, return_inverse=True)[1]

    def matches(self, logits: Tensor, labels: Tensor) -> Tensor:
        """Whether the decision is `labels` (shaped as `predict` returns them), `[n]`."""
        same = self.predict(logits) == labels
        return same.all(-1) if self.is_multi_label else same

    def agree(self, logits: Tensor, other: Tensor) -> Tensor:
        """Whether two sets of logits make the same decision, `[n]`."""
        return self.matches(logits, self.predict(other))

    def probabilities(self, logits: Tensor) -> Tensor:
        return logits.sigmoid() if self.is_multi_label else self.class_logits(logits).softmax(-1)

    def outcomes(self, logits: Tensor) -> Tensor:
        """What effects are measured in, `[n, classes]`: probabilities, or a score's negative and the score."""
        return torch.cat([-logits, logits], -1) if self.is_score else self.probabilities(logits)

    def log_odds(self, logits: Tensor) -> Tensor:
        """Each class against the rest, `[n, classes]`, which unlike a probability does not level off at 0 and 1."""
        if self.has_one_output:
            return torch.cat([-logits, logits], -1)
        if self.is_multi_label:
            return logits
        top = logits.argmax(-1, keepdim=True)
        total, rest = logits.logsumexp(-1, keepdim=True), logits.scatter(-1, top, -torch.inf).logsumexp(-1, True)
        shares = (logits - total).exp().scatter(-1, top, 0.0)  # a share of 1 would have no gradient
        return logits - (total + (-shares).log1p()).scatter(-1, top, rest)

    def distance(self, logits: Tensor, other: Tensor) -> Tensor:
        """Total variation distance, `[n]`; for a multi-label head, its mean over the labels."""
        gap = (self.probabilities(logits) - self.probabilities(other)).abs()
        return gap.mean(-1) if self.is_multi_label else gap.sum(-1) / 2

    def loss(self, logits: Tensor, labels: Tensor) -> Tensor:
        """Mean cross-entropy against `labels`, shaped as `predict` returns them."""
        if self.is_multi_label:
            return F.binary_cross_entropy_with_logits(logits, labels.to(logits.dtype))
        return F.cross_entropy(self.class_logits(logits), labels)


def is_harmless(name: str) -> bool:
    """Whether a class's name says that nothing is wrong with a text, as "benign" does beside "attack"."""
    return bool(_HARMLESS.fullmatch(name))


def _number(value: object, name: str, is_score: bool = False) -> float:
    number = value.item() if isinstance(value, Tensor) and value.numel() == 1 else value
    low, high = (-math.inf, math.inf) if is_score else (0, 1)
    if isinstance(number, bool) or not isinstance(number, Real) or not low < float(number) < high:
        wanted = "one score" if is_score else "a probability above 0 and below 1, such as 0.3"
        raise ValueError(f"{name} is {value!r:.60}. Give {wanted}.")
    return float(number)


def is_labelled(labels: Tensor) -> Tensor:
    """Which rows of matched labels have one, `[n]`."""
    return torch.all(labels.reshape(len(labels), -1) >= 0, dim=1)


def true_classes(labels: Tensor, n_classes: int) -> Tensor:
    """Whether each text truly has each class, `[n, classes]`. A text without a label has none."""
    has = labels == 1 if labels.ndim > 1 else labels[:, None] == torch.arange(n_classes)
    return has & is_labelled(labels)[:, None]


def logits_from(probabilities: Tensor, task: Task) -> Tensor:
    """Logits whose softmax, or for a multi-label task whose sigmoid, gives these."""
    if task.is_multi_label:
        return probabilities.logit(FLOOR)
    logits = probabilities.clamp(min=FLOOR).log()
    return logits - logits.mean(1, keepdim=True)
