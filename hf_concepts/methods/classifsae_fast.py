"""The default recipe of ClassifSAE."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import torch
import torch.nn.functional as F
from sklearn.cluster import KMeans
from torch import Tensor, nn

from ..data.activations import Activations
from ..modeling.config import ConceptConfig
from ..modeling.model import Batch, ConceptModel
from ..modeling.training import train

if TYPE_CHECKING:
    from .classifsae import ClassifSAE

DEFAULTS: dict[str, Any] = {
    "k": 3,
    "normalize": False,
    "batch_size": 500,
    "learning_rate": 3e-3,
    "final_learning_rate": 3e-4,
    "reconstruction_weight": 1.0,
    "label_weight": 1.0,
    "rate_weight": 0.1,
    "max_rate": 0.1,
}


class _Whitened(ConceptModel):
    def __init__(self, config: ConceptConfig, centres: Tensor, to_logits: Tensor, offset: Tensor) -> None:
        super().__init__(config)
        self.encoder, self.decoder = nn.Parameter(centres.clone()), nn.Parameter(centres.clone())
        self.bias = nn.Parameter(torch.full((len(centres),), -0.3))
        self.to_logits, self.offset = to_logits, offset

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        dense = F.linear(batch.hidden, self.encoder, self.bias)
        values, indices = dense.topk(self.config.k)
        code = torch.zeros_like(dense).scatter(1, indices, values.relu())
        rebuilt = code @ self.decoder
        return {
            "reconstruction": (rebuilt - batch.hidden).square().sum(1).mean(),
            "label": self.task.loss(rebuilt @ self.to_logits + self.offset, self.task.predict(batch.logits)),
            "rate": self.config.rate_weight * values[:, 1:].relu().sum(1).mean(),
        }

    def project_weights(self) -> None:
        self.decoder.copy_(F.normalize(self.decoder, dim=1))


def learn(model: "ClassifSAE", data: Activations, generator: torch.Generator) -> None:
    config = model.config
    rows = torch.randperm(len(data), generator=generator)[:20_000]
    hidden, logits = data.hidden[rows], data.logits[rows]
    mean = hidden.mean(0)
    variance, axes = torch.linalg.eigh((hidden - mean).T.double().cov())
    keep = variance.argsort(descending=True)[: min(128, int((variance > 1e-9 * variance.max()).sum()))]
    scale = (variance[keep].pow(0.25) * variance[keep].sqrt().sum().sqrt()).float()
    forward, back = axes[:, keep].float() / scale, (axes[:, keep].float() * scale).T
    x = (hidden - mean) @ forward
    groups = model.task.groups(logits)
    shares = torch.zeros(int(groups.max()) + 1)
    for _ in range(config.n_concepts):
        shares[(groups.bincount() / (shares + 1e-6)).argmax()] += 1
    fits: list[Callable[..., Any]] = [KMeans(int(n), random_state=config.seed).fit for n in shares if n]
    centres = torch.cat(
        [
            torch.tensor(f(F.normalize(x[groups == g])).cluster_centers_)
            for f, g in zip(fits, shares.nonzero(), strict=True)
        ]
    )
    to_logits = torch.linalg.lstsq(x, logits - logits.mean(0)).solution
    inner = _Whitened(config, F.normalize(centres.float()), to_logits, logits.mean(0))
    steps = config.steps or min(3000, len(x))
    train(
        inner,
        x,
        logits,
        generator,
        steps=steps,
        batch_size=config.batch_size,
        learning_rate=config.learning_rate,
    )
    directions = inner.decoder @ back
    model.encoder.copy_(inner.encoder @ forward.T)
    model.encoder_bias.copy_(inner.bias - model.encoder @ mean)
    model.gain.copy_(directions.norm(dim=1))
    model.decoder.copy_(F.normalize(directions))
    model.decoder_bias.copy_(mean)
    model.head.copy_((inner.decoder @ to_logits).T / model.gain)
    model.head_bias.copy_(logits.mean(0))
