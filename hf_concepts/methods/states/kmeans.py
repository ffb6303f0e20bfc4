"""k-means: plain clusters of the states, as a control that a concept method should beat."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from sklearn import cluster
from torch import Tensor, nn

from ...data.activations import Activations
from ...modeling.auto import register
from ...modeling.config import ConceptConfig
from ...modeling.model import ConceptModel

_MAX_ROWS = 50_000  # more are sampled


class KMeansConfig(ConceptConfig):
    """k-means has no settings of its own."""

    model_type = "kmeans"


@register
class KMeans(ConceptModel):
    """z = one-hot of the nearest centre        ĥ = mean + z · offsets

    `offsets` holds the centres less the mean, so removing a text's concept leaves the mean state.
    """

    config_class = KMeansConfig

    def __init__(self, config: KMeansConfig) -> None:
        super().__init__(config)
        self.offsets = nn.Parameter(torch.empty(config.n_concepts, config.hidden_size))
        self.mean = nn.Parameter(torch.empty(config.hidden_size))
        self.post_init()

    @torch.no_grad()
    def reset(self, generator: torch.Generator) -> None:
        self.offsets.copy_(torch.randn(self.offsets.shape, generator=generator))
        self.mean.zero_()

    def preactivations(self, hidden: Tensor) -> Tensor:
        """How much nearer each centre is than the mean, in squared distance."""
        return 2 * F.linear(self.as_input(hidden) - self.mean, self.offsets) - self.offsets.square().sum(1)

    def encode(self, hidden: Tensor) -> Tensor:
        return F.one_hot(self.preactivations(hidden).argmax(1), self.config.n_concepts).to(self.dtype)

    def decode(self, concepts: Tensor, norm: Tensor | None = None) -> Tensor:
        return self.as_input(concepts, self.config.n_concepts) @ self.offsets + self.mean

    @torch.no_grad()
    def learn(self, data: Activations, tail: Callable[[Tensor], Tensor] | None, generator: torch.Generator) -> None:
        count = self.config.n_concepts
        hidden = data.hidden[torch.randperm(len(data), generator=generator)[:_MAX_ROWS].sort().values]
        nearest = torch.tensor(cluster.KMeans(count, random_state=self.config.seed).fit_predict(hidden.numpy())).long()
        # The centres are summed again here: scikit-learn's vary in their last bits with the order of its threads.
        mean = hidden.mean(0)
        sums = torch.zeros(self.offsets.shape).index_add_(0, nearest, hidden.sub_(mean))
        self.offsets.copy_(sums / nearest.bincount(minlength=count).clamp(min=1)[:, None])
        self.mean.copy_(mean)
