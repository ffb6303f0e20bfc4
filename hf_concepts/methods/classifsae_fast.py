"""The default recipe of ClassifSAE. docs/default-preset.md sets it against the paper's."""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..data.activations import Activations
from ..data.task import Task
from ..modeling.config import ConceptConfig
from ..modeling.model import ACTIVE, Batch, ConceptModel
from ..modeling.training import train
from .sae import SparseAutoencoder
from .starts import starting_directions
from .whitening import Space, fit_space

DEFAULTS: dict[str, Any] = {
    "normalize": False,
    "batch_size": 500,
    "learning_rate": 6e-3,
    "final_learning_rate": 0.0,
    "reconstruction_weight": 1.0,
    "label_weight": 2.5,
    "rate_weight": 0.5,
    "overlap_weight": 0.42,
}
MARGIN = 6.0  # the label loss scales the logits so that the median text is decided by this much
SHARPNESS = 2.5  # and its targets by this much more
START_BIAS = -0.4
GAIN_PACE = 5.0  # the gains learn this many times faster than the weights
CLOSENESS = 3.0  # a row's error is divided by this power of its squared distance from the mean
NOISE_ROWS = 700  # the encoder's input noise is this many over the number of rows, and at most a half

_MAX_STEPS = 800
_TRAINING_ROWS = 100_000
_CLASS_ROWS = 100  # kept of each class at the least, so that a rare one survives the sampling
_CHUNK = 2048
_SMALLEST_STATE = 1e-3


class _Trainee(ConceptModel):
    """The autoencoder in the coordinates of a `Space`. The label is read off its reconstruction."""

    def __init__(self, config: ConceptConfig, space: Space, starts: Tensor, points: Tensor) -> None:
        super().__init__(config)
        self.encoder, self.decoder = nn.Parameter(starts.clone()), nn.Parameter(starts.clone())
        self.encoder_bias = nn.Parameter(torch.full((len(starts),), START_BIAS))
        self.decoder_bias = nn.Parameter(torch.zeros(points.shape[1]))
        self.log_gain = nn.Parameter(torch.zeros(len(starts)))
        self.to_logits, self.mean_logits = space.to_logits.float(), space.mean_logits.float()
        self.noise = min(0.5, NOISE_ROWS / len(points)) * (torch.arange(points.shape[1]) >= space.n_decision)
        sizes = points.square().sum(1)
        self.error_unit = (_closeness(sizes) * sizes).mean()

    @property
    def gain(self) -> Tensor:
        return (GAIN_PACE * self.log_gain).exp()

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        config, points, size = self.config, batch.hidden, len(batch.hidden)
        # The noise is another row of the shuffled batch, less its decision: the label must not hang on the rest.
        dense = F.linear(torch.addcmul(points, points.roll(1, 0), self.noise), self.encoder, self.encoder_bias)
        values, indices = dense.topk(config.k, sorted=False)
        values = values.relu() * self.gain.expand_as(dense).gather(1, indices)
        code = torch.zeros_like(dense).scatter(1, indices, values)
        rebuilt = torch.addmm(self.decoder_bias, code, F.normalize(self.decoder))
        error = F.mse_loss(rebuilt, points, reduction="none").sum(1) @ _closeness(points.square().sum(1))
        logits = torch.addmm(self.mean_logits, rebuilt, self.to_logits)
        allowed = code.T.topk(math.ceil(config.max_rate * size), sorted=False).values
        return {
            "reconstruction": config.reconstruction_weight / size / self.error_unit * error,
            "label": config.label_weight * _label_loss(self.task, logits, batch.logits),
            "rate": config.rate_weight / size * (values.sum() - allowed.sum()),
            "overlap": config.overlap_weight / size * (values.sum() - values.max(1).values.sum()),
        }


def _closeness(squared_norms: Tensor) -> Tensor:
    """Row weights that keep the texts far from the mean from taking all the concepts."""
    return (squared_norms + 0.1) ** -CLOSENESS


def _label_loss(task: Task, logits: Tensor, real: Tensor) -> Tensor:
    """Cross-entropy against sharpened probabilities. Hard labels let the encoder memorise the close calls."""
    targets = task.probabilities(SHARPNESS * real)
    if task is Task.MULTI_LABEL:
        return F.binary_cross_entropy_with_logits(logits, targets, reduction="sum") / len(logits)
    return F.cross_entropy(task.class_logits(logits), targets)


@torch.no_grad()
def learn(model: SparseAutoencoder, data: Activations, generator: torch.Generator) -> tuple[Tensor, Tensor]:
    """Fit `model`, and return its head and that head's bias. The cost stops growing at `_TRAINING_ROWS` rows."""
    config, width = model.config, data.hidden.shape[1]
    groups = _groups(data)
    rows = _sample(groups, generator)
    # Unit directions put activations in the states' units, where those of tiny states would count as zero.
    config.normalize |= bool(data.hidden[rows[:_CHUNK]].abs().max() < _SMALLEST_STATE)

    def states(chosen: Tensor) -> Tensor:
        hidden = data.hidden[chosen]
        return F.normalize(hidden, eps=1e-12).mul_(math.sqrt(width)) if config.normalize else hidden

    logits = data.logits[rows]
    if data.task is Task.SINGLE_LABEL:
        logits -= logits.mean(1, keepdim=True)  # what all classes share decides nothing
    logits *= MARGIN / _typical_margin(data.task, logits)
    few = 20_000 if width <= 4096 else 4096  # the Gram matrix is then never wider than 4,096
    space = fit_space(states(rows[:few]), logits[:few])
    points = torch.cat([space.project(states(part)) for part in rows.split(_CHUNK)])
    starts = starting_directions(points, groups[rows], config.n_concepts, generator)
    trainee = _Trainee(config, space, starts, points)
    config.steps = config.steps or min(_MAX_STEPS, 200 + len(rows) // 4)
    names = ("steps", "batch_size", "learning_rate", "final_learning_rate")
    train(trainee, points, logits, generator, **{name: getattr(config, name) for name in names})
    _fold(trainee, space, model)
    codes = torch.cat([model.encode_all(data.hidden[part]) for part in rows[:few].split(_CHUNK)])
    return _fit_head(data.task, codes, logits[:few])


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


def _fold(trainee: _Trainee, space: Space, model: SparseAutoencoder) -> None:
    """Write the trained maps into `model`, which then takes raw states."""
    encoder = (trainee.encoder.double() @ space.forward.T).float()
    directions = F.normalize(trainee.decoder).double() @ space.back
    lengths = directions.norm(dim=1, keepdim=True).clamp(min=1e-30)
    model.encoder.copy_(encoder)
    model.encoder_bias.copy_(trainee.encoder_bias - encoder.double() @ space.mean)
    model.gain.copy_(trainee.gain * lengths[:, 0])
    model.decoder.copy_(directions / lengths)
    model.decoder_bias.copy_(trainee.decoder_bias.double() @ space.back + space.mean)


def _fit_head(task: Task, codes: Tensor, logits: Tensor) -> tuple[Tensor, Tensor]:
    """Logistic regression of the decision on the concepts, which also holds where no linear map of the state does."""
    unit = codes.amax(0).clamp(min=ACTIVE)
    inputs = F.pad(codes / unit, (0, 1), value=1.0)
    weights = torch.zeros(logits.shape[1], inputs.shape[1], requires_grad=True)
    optimizer = torch.optim.LBFGS([weights], max_iter=60, history_size=10, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimizer.zero_grad()
        value = _label_loss(task, F.linear(inputs, weights), logits)
        value.backward()
        return value.detach()

    optimizer.step(loss)
    return weights[:, :-1] / unit, weights[:, -1]
