"""A plain TopK sparse autoencoder, whose concepts a logistic probe picks afterwards."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import StandardScaler
from torch import Tensor

from ...data.activations import Activations
from ...modeling.auto import register
from ...modeling.config import setting
from ...modeling.model import Batch
from .sae import SAEConfig, SparseAutoencoder
from .sparse import SparseCode

_PROBE_ROWS = 20_000  # more are sampled
_FOLDS = 3


class TopKSAEConfig(SAEConfig):
    """Attributes:
    rate_weight, max_rate: ClassifSAE's rate loss, which is off here unless it is given a weight.
    """

    model_type = "topk_sae"

    rate_weight: float = setting(0.0)
    max_rate: float = setting(0.1, 0, 1)


@register
class TopKSAE(SparseAutoencoder):
    """Trained on reconstruction alone. The latents that best predict the classifier's decision then move to
    the front, and are the concepts."""

    config_class = TopKSAEConfig

    def __init__(self, config: TopKSAEConfig) -> None:
        super().__init__(config)
        self.post_init()

    def learn(self, data: Activations, tail: Callable[[Tensor], Tensor] | None, generator: torch.Generator) -> None:
        super().learn(data, tail, generator)
        rows = torch.randperm(len(data), generator=generator)[:_PROBE_ROWS]
        code = sparse.vstack([self._whole_code(data.hidden[part]) for part in rows.split(1024)], format="csr")
        order = rank_latents(code, self.task.predict(data.logits[rows]).numpy(), self.config.seed)
        with torch.no_grad():
            for tensor in (self.encoder, self.encoder_bias, self.decoder, self.gain):
                tensor.copy_(tensor[torch.as_tensor(order)])
        self.idle_steps = None

    def code_losses(self, batch: Batch, code: SparseCode, inputs: Tensor, dense: Tensor) -> dict[str, Tensor]:
        terms, size = super().code_losses(batch, code, inputs, dense), len(batch.hidden)
        if self.config.rate_weight:
            terms["rate"] = self.config.rate_weight * code.sum_beyond(int(self.config.max_rate * size)) / size
        return terms

    @torch.no_grad()
    def _whole_code(self, hidden: Tensor) -> Any:
        dense = F.linear(self._scaled(hidden), self.encoder, self.encoder_bias)
        values, indices = dense.topk(self.config.k)
        return sparse.csr_array(torch.zeros_like(dense).scatter_(1, indices, values.relu()).cpu().numpy(), dtype=float)


def rank_latents(code: Any, decisions: NDArray[Any], seed: int) -> NDArray[Any]:
    """The columns of sparse `code` `[n, m]`, by the norm of their coefficients in an L1 probe of `decisions`.

    A multi-label head gets a probe for each label. Latents that no probe uses follow, the most active first.
    """
    # Not centring keeps the matrix sparse, and moves only the intercept, which has no penalty.
    scaled = StandardScaler(with_mean=False).fit_transform(code)
    weight = np.zeros(code.shape[1])
    for labels in decisions.reshape(len(decisions), -1).T:
        rows = np.flatnonzero(np.bincount(labels)[labels] >= _FOLDS)
        if len(set(labels[rows])) > 1:
            weight += (_probe(scaled[rows], labels[rows], seed) ** 2).sum(0)
    return np.lexsort((-code.sum(0), -weight))


def _probe(features: Any, labels: NDArray[Any], seed: int) -> Any:
    probe = LogisticRegression(
        l1_ratio=1, solver="saga", class_weight="balanced", max_iter=1000, tol=1e-3, random_state=seed
    )
    # The cap on iterations is part of the recipe, and only the coefficients' order is used.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        search = GridSearchCV(probe, {"C": [0.01, 0.1, 1.0]}, cv=_FOLDS, error_score="raise").fit(features, labels)
    return search.best_estimator_.coef_
