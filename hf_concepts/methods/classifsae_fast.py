"""The default recipe of ClassifSAE. docs/default-preset.md sets it against the paper's."""

import math
from typing import TYPE_CHECKING, Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..data.activations import Activations
from ..data.task import Task
from ..modeling.config import ConceptConfig
from ..modeling.model import Batch, ConceptModel
from ..modeling.training import train
from .starts import starting_directions
from .whitening import Space, fit_space

if TYPE_CHECKING:
    from .classifsae import ClassifSAE

DEFAULTS: dict[str, Any] = {
    "normalize": False,
    "batch_size": 500,
    "learning_rate": 5e-3,
    "final_learning_rate": 0.0,
    "reconstruction_weight": 1.0,
    "label_weight": 2.0,
    "rate_weight": 1.0,
    "overlap_weight": 0.3,
}
MARGIN = 6.0  # the label loss scales the logits so that the median text is decided by this much
SHARPNESS = 1.7  # and its targets by this much more
START_BIAS = -0.3

_MAX_STEPS = 900
_TRAINING_ROWS = 100_000
_CLASS_ROWS = 100  # kept of each class at the least, so that a rare one survives the sampling
_CHUNK = 2048
_SMALLEST_STATE = 1e-3  # below this, activations in the states' units come close to counting as zero


class _Trainee(ConceptModel):
    """The autoencoder in the coordinates of a `Space`. Its head is its decoder followed by `to_logits`."""

    def __init__(self, config: ConceptConfig, starts: Tensor, to_logits: Tensor, mean_logits: Tensor) -> None:
        super().__init__(config)
        self.encoder, self.decoder = nn.Parameter(starts.clone()), nn.Parameter(starts.clone())
        self.bias = nn.Parameter(torch.full((len(starts),), START_BIAS))
        self.to_logits, self.mean_logits = to_logits, mean_logits

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        config, points, size = self.config, batch.hidden, len(batch.hidden)
        dense = F.linear(points, self.encoder, self.bias)
        values, indices = dense.topk(config.k)
        values = values.relu()
        code = torch.zeros_like(dense).scatter(1, indices, values)
        decoder = F.normalize(self.decoder)
        logits = torch.addmm(self.mean_logits, code, decoder @ self.to_logits)
        # ‖code @ decoder - x‖² less the constant ‖x‖², with no product as wide as x in the backward pass.
        error = (torch.addmm(points @ decoder.T, code, decoder @ decoder.T, beta=-2) * code).sum(1)
        allowed = code.T.topk(math.ceil(config.max_rate * size), sorted=False).values
        return {
            "reconstruction": config.reconstruction_weight * (error * row_weights(points)).sum(),
            "label": config.label_weight * _label_loss(self.task, logits, batch.logits),
            "rate": config.rate_weight / size * (values.sum() - allowed.sum()),
            "overlap": config.overlap_weight / size * values[:, 1:].sum(),
        }


def row_weights(points: Tensor) -> Tensor:
    """Weights that make each row's error relative to its size, so that texts near the mean count too."""
    sizes = points.square().sum(1)
    weights = 1 / (sizes + 0.1)
    return weights / (weights @ sizes).clamp(min=1e-6)


def _label_loss(task: Task, logits: Tensor, real: Tensor) -> Tensor:
    """Cross-entropy against sharpened probabilities. Hard labels let the encoder memorise the close calls."""
    targets = task.probabilities(SHARPNESS * real)
    if task is Task.MULTI_LABEL:
        return F.binary_cross_entropy_with_logits(logits, targets, reduction="sum") / len(logits)
    return F.cross_entropy(task.class_logits(logits), targets)


@torch.no_grad()
def learn(model: "ClassifSAE", data: Activations, generator: torch.Generator) -> None:
    """Fit `model` on a sample of `data`, in time and memory that stop growing at `_TRAINING_ROWS` rows."""
    config, width = model.config, data.hidden.shape[1]
    groups = _groups(data)
    rows = _sample(groups, generator)
    config.normalize |= bool(data.hidden[rows[:_CHUNK]].abs().max() < _SMALLEST_STATE)

    def states(chosen: Tensor) -> Tensor:
        hidden = data.hidden[chosen]
        return F.normalize(hidden, eps=1e-12).mul_(math.sqrt(width)) if config.normalize else hidden

    logits = data.logits[rows]
    if data.task is Task.SINGLE_LABEL:
        logits -= logits.mean(1, keepdim=True)  # what all classes share decides nothing
    scale = MARGIN / _typical_margin(data.task, logits)
    logits *= scale
    few = 20_000 if width <= 4096 else 4096  # the Gram matrix is then never wider than 4,096
    space = fit_space(states(rows[:few]), logits[:few])
    points = torch.cat([space.project(states(part)) for part in rows.split(_CHUNK)])
    starts = starting_directions(points, groups[rows], config.n_concepts, generator)
    trainee = _Trainee(config, starts, space.to_logits.float(), space.mean_logits.float())
    config.steps = config.steps or min(_MAX_STEPS, 100 + len(rows) // 4)
    names = ("steps", "batch_size", "learning_rate", "final_learning_rate")
    train(trainee, points, logits, generator, **{name: getattr(config, name) for name in names})
    _fold(trainee, space, scale, model)


def _groups(data: Activations) -> Tensor:
    """Each text's predicted class `[n]`. With several labels that is its rarest, and no label is a class too."""
    if data.task is not Task.MULTI_LABEL:
        return torch.cat([data.task.predict(chunk) for chunk in data.logits.split(_CHUNK)])
    rarity = 1 / torch.stack([(chunk > 0).sum(0) for chunk in data.logits.split(_CHUNK)]).sum(0).clamp(min=1)
    return torch.cat([F.pad((chunk > 0) * rarity, (1, 0)).argmax(1) for chunk in data.logits.split(_CHUNK)])


def _sample(groups: Tensor, generator: torch.Generator) -> Tensor:
    """The rows to train on, shuffled."""
    rows = torch.randperm(len(groups), generator=generator)
    ordered, places = groups[rows].sort(stable=True)
    keep = torch.arange(len(rows)) < _TRAINING_ROWS
    keep[places[torch.arange(len(rows)) - torch.searchsorted(ordered, ordered) < _CLASS_ROWS]] = True
    return rows[keep]


def _typical_margin(task: Task, logits: Tensor) -> float:
    """The median distance of a text's logits from a change of decision."""
    single = task is Task.SINGLE_LABEL
    margins = -logits.topk(2).values.diff()[:, 0] if single else logits.abs().amin(1)
    return float(margins[margins > 0].median()) if margins.any() else 1.0


def _fold(trainee: _Trainee, space: Space, scale: float, model: "ClassifSAE") -> None:
    """Write the trained maps into `model`, which then takes raw states and gives logits in the classifier's units."""
    encoder = (trainee.encoder.double() @ space.forward.T).float()
    decoder = F.normalize(trainee.decoder).double()
    directions = decoder @ space.back
    gain = directions.norm(dim=1, keepdim=True).clamp(min=1e-30)
    model.encoder.copy_(encoder)
    model.encoder_bias.copy_(trainee.bias - encoder.double() @ space.mean)
    model.gain.copy_(gain[:, 0])
    model.decoder.copy_(directions / gain)
    model.decoder_bias.copy_(space.mean)
    model.head.copy_((decoder @ space.to_logits / gain).T / scale)
    model.head_bias.copy_(space.mean_logits / scale)
