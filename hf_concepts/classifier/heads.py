"""Heads that read a sentence embedding, as torch modules that give logits."""

import copy
from collections.abc import Callable
from typing import Any, Protocol

import joblib
import numpy as np
import torch
from torch import Tensor, nn

from ..data.task import Task, logits_from
from ..network.wrapping import logits_of


class Predictor(Protocol):
    """A fitted scikit-learn estimator."""

    def predict(self, features: Any, /) -> Any: ...


class Estimator(nn.Module):
    """A copy of a fitted scikit-learn estimator. It has no gradient.

    Attributes:
        answers: Its logits for some made-up embeddings. They stand for its weights, to tell it from another.
    """

    def __init__(self, estimator: Any, width: int) -> None:
        super().__init__()
        if not hasattr(estimator, "predict"):
            raise TypeError(f"The head is a {type(estimator).__name__}. Pass a fitted estimator or a torch module.")
        if (fitted_width := getattr(estimator, "n_features_in_", width)) != width:
            raise ValueError(f"The head takes {fitted_width} features and the encoder gives {width}. Use its own.")
        self.estimator, points = copy.deepcopy(estimator), _points(width)
        decisions = np.asarray(estimator.predict(points.numpy()))
        if not hasattr(estimator, "predict_proba") and not hasattr(estimator, "decision_function"):
            self.task = Task.REGRESSION
        else:
            self.task = Task.MULTI_LABEL if decisions.ndim == 2 else Task.SINGLE_LABEL
        self._by_decision = hasattr(estimator, "decision_function")
        if self._by_decision and hasattr(estimator, "predict_proba"):  # keep what it calls logits, if they are
            self._by_decision = self.task.probabilities(self.logits(points)).allclose(self._chances(points), atol=1e-6)
        self.answers = nn.Parameter(self.logits(points).float(), requires_grad=False)

    @property
    def classes(self) -> list[str] | None:
        names = getattr(self.estimator, "classes_", None) if self.task is Task.SINGLE_LABEL else None
        return None if names is None else [str(name) for name in names]

    def logits(self, states: Tensor) -> Tensor:
        """In float64. Two classes get two columns, the first being 0 where the estimator has one logit."""
        if self.task.is_score:
            return torch.as_tensor(self.estimator.predict(states.numpy())).double().reshape(len(states), -1)
        if not self._by_decision:
            return logits_from(self._chances(states), self.task)
        logits = torch.as_tensor(self.estimator.decision_function(states.numpy())).double()
        return logits if logits.ndim == 2 else torch.stack([torch.zeros_like(logits), logits], 1)

    def _chances(self, states: Tensor) -> Tensor:
        found = self.estimator.predict_proba(states.numpy())
        if isinstance(found, list):  # a table for each label
            found = np.stack([table[:, -1] for table in found], 1)
        return torch.as_tensor(found).double()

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
