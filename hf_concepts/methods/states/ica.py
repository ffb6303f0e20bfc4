"""Independent component analysis (Comon, 1994) of the raw states."""

import warnings
from collections.abc import Callable

import torch
import torch.nn.functional as F
from sklearn.decomposition import FastICA
from sklearn.exceptions import ConvergenceWarning
from torch import Tensor, nn

from ...data.activations import Activations
from ...modeling.auto import register
from ...modeling.config import ConceptConfig, setting
from ...modeling.model import ConceptModel

_CHUNK = 4096


class ICAConfig(ConceptConfig):
    """Attributes:
    steps: The most iterations of FastICA.
    """

    model_type = "ica"

    steps: int = setting(1000, 1)


@register
class ICA(ConceptModel):
    """z = unmixing · (h − mean)        ĥ = z · mixing + mean

    The sources are signed and have unit variance. Each is turned so that its long tail is the positive one.
    """

    config_class = ICAConfig

    def __init__(self, config: ICAConfig) -> None:
        super().__init__(config)
        self.unmixing = nn.Parameter(torch.empty(config.n_concepts, config.hidden_size))
        self.mixing = nn.Parameter(torch.empty(config.n_concepts, config.hidden_size))
        self.mean = nn.Parameter(torch.empty(config.hidden_size))
        self.post_init()

    @torch.no_grad()
    def reset(self, generator: torch.Generator) -> None:
        self.unmixing.copy_(F.normalize(torch.randn(self.unmixing.shape, generator=generator)))
        self.mixing.copy_(self.unmixing)
        self.mean.zero_()

    def encode(self, hidden: Tensor) -> Tensor:
        return F.linear(self.as_input(hidden) - self.mean, self.unmixing)

    def decode(self, concepts: Tensor, norm: Tensor | None = None) -> Tensor:
        return self.as_input(concepts, self.config.n_concepts) @ self.mixing + self.mean

    @torch.no_grad()
    def learn(self, data: Activations, tail: Callable[[Tensor], Tensor] | None, generator: torch.Generator) -> None:
        mean, axes, spread = _principal_axes(data.hidden, self.config.n_concepts)
        white = torch.cat([(chunk - mean) @ (axes / spread) for chunk in data.hidden.split(_CHUNK)])
        rotation = self._rotation(white)
        rotation[(white @ rotation.T).pow(3).sum(0) < 0] *= -1
        if (n_dead := self.config.n_concepts - len(rotation)) > 0:
            warnings.warn(
                f"The states vary in only {len(rotation)} directions, so {n_dead} of ICA's concepts are dead. "
                "Lower n_concepts.",
                stacklevel=3,
            )
        self.unmixing.copy_(F.pad(rotation @ (axes / spread).T, (0, 0, 0, n_dead)))
        self.mixing.copy_(F.pad(rotation @ (axes * spread).T, (0, 0, 0, n_dead)))
        self.mean.copy_(mean)

    def _rotation(self, white: Tensor) -> Tensor:
        """The orthogonal matrix that makes white data's columns the least Gaussian, by log-cosh FastICA."""
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            fitted = FastICA(whiten=False, max_iter=self.config.steps, random_state=self.config.seed).fit(white.numpy())
        if fitted.n_iter_ == self.config.steps:
            warnings.warn(
                f"ICA did not converge in {self.config.steps} steps, so some of its concepts are arbitrary "
                "directions. Lower n_concepts, or raise steps.",
                stacklevel=5,
            )
        return torch.tensor(fitted.components_)


def _principal_axes(hidden: Tensor, most: int) -> tuple[Tensor, Tensor, Tensor]:
    """The mean, up to `most` leading axes `[d, r]` and the deviation along each, reading a chunk at a time.

    An axis that holds only rounding error is left out: whitening would blow it up into a concept.
    """
    chunks = hidden.split(_CHUNK)
    mean = torch.stack([chunk.double().sum(0) for chunk in chunks]).sum(0) / len(hidden)
    covariance = mean.new_zeros(len(mean), len(mean))
    for centred in (chunk - mean for chunk in chunks):
        covariance.addmm_(centred.T, centred, alpha=1 / len(hidden))
    variance, axes = torch.linalg.eigh(covariance)
    rounding = torch.finfo(hidden.dtype).eps ** 2 * (variance.sum() + mean.square().sum())
    keep = variance.argsort(descending=True)[: min(most, max(1, int((variance > rounding).sum())))]
    return mean, axes[:, keep], variance[keep].sqrt()
