"""Heads that read a sentence embedding, as torch modules that give logits."""

import copy
import warnings
from collections.abc import Callable
from typing import Any, Protocol

import joblib
import numpy as np
import torch
from scipy import sparse
from sklearn.base import is_outlier_detector
from torch import Tensor, nn

from ..data.task import Task, logits_from
from ..network.wrapping import logits_of

_SCORES = ("predict_proba", "decision_function")
_NARROW = 1e-3  # the lead, in logits, of a decision that the scores do not give
_HALVINGS, _LEAST_AGREEMENT = 30, 0.8


class Predictor(Protocol):
    """A fitted scikit-learn estimator."""

    def predict(self, features: Any, /) -> Any: ...


class Estimator(nn.Module):
    """A copy of a fitted scikit-learn estimator, whose logits always decide as its `predict` does. It has no gradient.

    Which of its scores stand for logits, and at what threshold, is found by experiment near the embeddings `samples`.

    Attributes:
        answers: Its logits for some made-up embeddings. They stand for its weights, to tell it from another.
        agreement: The share of the experiment's decisions that its scores gave by themselves.
    """

    def __init__(self, estimator: Any, samples: Tensor) -> None:
        super().__init__()
        if not hasattr(estimator, "predict"):
            raise TypeError(f"The head is a {type(estimator).__name__}. Pass a fitted estimator or a torch module.")
        if (fitted_width := getattr(estimator, "n_features_in_", width := samples.shape[1])) != width:
            raise ValueError(f"The head takes {fitted_width} features and the encoder gives {width}. Use its own.")
        self.estimator, self.task, self.agreement = copy.deepcopy(estimator), Task.REGRESSION, 1.0
        self._own = getattr(estimator, "classes_", None)
        said = estimator.predict(samples.to(torch.float32 if self._own is None else samples.dtype).numpy())
        if hasattr(estimator, "__sklearn_tags__") and is_outlier_detector(estimator):
            self._own = [-1, 1]
        if not any(hasattr(estimator, name) for name in ("classes_", *_SCORES)):
            if np.asarray(said).dtype.kind != "f":
                raise ValueError("This head predicts labels, and has neither classes_ nor scores. Give it classes_.")
        else:
            self.task = Task.MULTI_LABEL if np.ndim(said) == 2 else Task.SINGLE_LABEL
            if hasattr(estimator, "get_params"):  # a column for each class, not for each pair; `predict` is the same
                shapes = [name for name in estimator.get_params() if name.endswith("decision_function_shape")]
                self.estimator.set_params(**dict.fromkeys(shapes, "ovr"))
            self._choose(self._near_boundaries(samples))
        self.answers = nn.Parameter(self.logits(_points(width)).float(), requires_grad=False)

    @property
    def classes(self) -> list[str] | None:
        names = self._own if self.task == Task.SINGLE_LABEL else None
        return None if names is None else [str(name) for name in names]

    def logits(self, states: Tensor) -> Tensor:
        """In float64. Two classes get two columns, the first being 0 where the estimator has one logit."""
        if self.task.is_score:
            return torch.as_tensor(self.estimator.predict(states.numpy())).double().reshape(len(states), -1)
        logits, given = self._scores(self._method, states) - self._offsets, self._decisions(states)
        if self.task.is_multi_label:
            return logits.where((logits > 0) == given, _NARROW * (2 * given - 1))
        logits = logits.where(~given | self.task.centred.membership(logits), logits.amax(1, keepdim=True) + _NARROW)
        return logits + self._offsets if self.task.thresholds else logits

    def _decisions(self, states: Tensor) -> Tensor:
        """Whether `predict` gives each class or label, `[n, outputs]`."""
        said, own = self.estimator.predict(states.numpy()), self._own
        said = said.toarray() if sparse.issparse(said) else np.asarray(said)
        if self.task == Task.SINGLE_LABEL:
            if own is None:
                method = next(name for name in _SCORES if hasattr(self.estimator, name))
                own = range(self._scores(method, states[:1]).shape[1])
            return torch.as_tensor(said[:, None] == np.asarray(own))
        each = own if isinstance(own, list) and np.ndim(own[0]) else [[0, 1]] * said.shape[1]
        if any(len(names) > 2 for names in each):
            raise ValueError("This head has several outputs of more than two classes. Pass a head for one of them.")
        return torch.as_tensor(said == np.array([names[1] if len(names) > 1 else 1 for names in each]))

    def _scores(self, method: str, states: Tensor) -> Tensor:
        if method == "predict":
            return logits_from(self._decisions(states).double(), self.task)
        found = getattr(self.estimator, method)(states.numpy())
        if isinstance(found, list):  # a table for each label, with one column if it never varied
            found = np.stack([table[:, -1] * (table.shape[1] > 1) for table in found], 1)
        scores = torch.as_tensor(found).double()
        if method == "predict_proba":
            return logits_from(scores, self.task)
        return scores if scores.ndim == 2 else torch.stack([torch.zeros_like(scores), scores], 1)

    def _near_boundaries(self, samples: Tensor) -> Tensor:
        """Points at several distances from the samples, and for each class two that its boundary passes between."""
        noise = _points(samples.shape[1]) * samples.norm(dim=1).mean()
        around = [samples[torch.arange(len(noise)) % len(samples)] + scale * noise for scale in (0.3, 1, 3, 10)]
        points = torch.cat([samples, *around, *(2 * samples.mean(0) - part for part in around)])
        given = self._decisions(points)
        if not len(mixed := (given.any(0) & ~given.all(0)).nonzero()[:, 0]):
            return points
        inside, outside = points[given.int().argmax(0)[mixed]], points[given.int().argmin(0)[mixed]]
        for _ in range(_HALVINGS):
            middle = (inside + outside) / 2
            has = self._decisions(middle).gather(1, mixed[:, None])
            inside, outside = middle.where(has, inside), outside.where(has, middle)
        return torch.cat([points, inside, outside])

    def _choose(self, points: Tensor) -> None:
        """Take the scores that give most of `predict`'s decisions, as they are or less a threshold."""
        given, is_single = self._decisions(points), self.task == Task.SINGLE_LABEL
        scores = {name: self._scores(name, points) for name in _SCORES if hasattr(self.estimator, name)}
        scores = {name: values for name, values in scores.items() if values.shape == given.shape}
        chances = [self.task.probabilities(values) for values in scores.values()]
        if len(scores) == 2 and chances[0].allclose(chances[1], atol=1e-5):
            del scores["predict_proba"]  # keep what it calls logits, if they are
        tries = [(name, torch.zeros(given.shape[1])) for name in scores]
        for name, values in scores.items() if not is_single or given.shape[1] == 2 else ():
            values = values - values[:, :1] * is_single
            low, high = values.where(~given, -torch.inf).amax(0), values.where(given, torch.inf).amin(0)
            tries.append((name, ((low + high) / 2).where((low <= high) & (low + high).isfinite(), 0)))

        def agreement(name: str, offsets: Tensor) -> float:
            favoured = scores[name] - offsets + _NARROW * (2 * given - 1) / 10  # a tie may go either way
            return float((self.task.centred.membership(favoured) == given).all(1).double().mean())

        self._method, self._offsets = max(tries, key=lambda pair: agreement(*pair), default=("predict", torch.zeros(1)))
        self.agreement = agreement(self._method, self._offsets) if tries else 0.0
        if self.agreement < _LEAST_AGREEMENT and given.any():
            self._method, self._offsets = "predict", torch.zeros(1)
            warnings.warn(
                f"{type(self.estimator).__name__} has no scores that decide as its predict does, so only its decisions "
                "are used: an effect shows only where it changes one.",
                stacklevel=5,
            )
        elif "predict_proba" in scores and not self._offsets.any():
            self._show_probabilities(scores, given)
            self.agreement = agreement(self._method, self._offsets)
            if self.agreement < _LEAST_AGREEMENT:
                warnings.warn(
                    f"The predict_proba of this {type(self.estimator).__name__} often favours another class than its "
                    "predict. There the decision is kept, and shown as a near tie. CalibratedClassifierCV makes the "
                    "two agree.",
                    stacklevel=5,
                )

    def _show_probabilities(self, scores: dict[str, Tensor], given: Tensor) -> None:
        """Take `predict_proba`, which an SVC calibrates apart from the scores that it decides by.

        With two classes, the probability at its boundary becomes the task's threshold, so both are its own.
        """
        decided_by, self._method = self._method, "predict_proba"
        is_pair = self.task == Task.SINGLE_LABEL and given.shape[1] == 2
        if decided_by == "decision_function" and is_pair and given.any(0).all():
            at_boundary = scores[decided_by].diff().abs().argmin()
            self._offsets = scores[self._method][at_boundary]
            self.task = self.task.at({"second": float(self._offsets.softmax(0)[1])}, ["first", "second"])

    def forward(self, states: Tensor) -> Tensor:
        values = states.detach().cpu().double()
        logits = self.logits(values.nan_to_num()).masked_fill(~values.isfinite().all(1, keepdim=True), torch.nan)
        return logits.float().to(states.device)

    def extra_repr(self) -> str:
        return f"{type(self.estimator).__name__}, {joblib.hash(self.estimator)}"


def linear_form(head: nn.Module, width: int) -> nn.Linear | None:
    """The linear layer that `head` amounts to, if experiment shows that there is one."""
    logits: Callable[[Tensor], Tensor]
    if isinstance(head, Estimator):
        if head.agreement < 1:
            return None
        logits, step = head.logits, 2.0**-7  # a small one, so that no probability reaches the floor
    else:
        exact, step = copy.deepcopy(head).cpu().double().eval(), 1.0

        def logits(states: Tensor) -> Tensor:
            return logits_of(exact(states))

    with torch.no_grad():
        bias = logits(torch.zeros(1, width, dtype=torch.float64))[0]
        points = _points(width)
        ones, tenths = logits(points) - bias, logits(points / 10) - bias
        if not ones.any() or not (ones - 10 * tenths).abs().max() <= 1e-6 * ones.abs().max():  # the cheap test first
            return None
        weight = (logits(step * torch.eye(width, dtype=torch.float64)) - bias) / step
        if not (ones - points @ weight).abs().max() <= 1e-6 * ones.abs().max():
            return None
    return linear({"weight": weight.T.float().contiguous(), "bias": bias.float()})


def linear(weights: dict[str, Tensor]) -> nn.Linear:
    n_outputs, width = weights["weight"].shape
    layer = nn.Linear(width, n_outputs, device="meta")  # draws no random numbers
    layer.load_state_dict(weights, assign=True)
    return layer.eval()


def _points(width: int) -> Tensor:
    """Made-up embeddings of about unit length."""
    return torch.randn(32, width, generator=torch.Generator().manual_seed(0), dtype=torch.float64) / width**0.5
