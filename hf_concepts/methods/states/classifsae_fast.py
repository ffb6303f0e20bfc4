"""The fast recipe of ClassifSAE, which docs/fast-preset.md sets against the paper's."""

import math
from dataclasses import replace
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...data.activations import Activations
from ...data.task import Task
from ...modeling.config import ConceptConfig
from ...modeling.model import ACTIVE, Batch, ConceptModel
from ...modeling.training import train
from ..clusters import decision_groups, starting_directions, typical_margin
from ..whitening import Space, fit_space
from .sae import SparseAutoencoder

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
ANCHOR_SPREAD = 0.3  # of an anchored latent before its gate
ANCHOR_GATE = 0.25  # it opens this many spreads above the mean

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
            "label": config.label_weight * _label_loss(self.task.centred, logits, batch.logits),
            "rate": config.rate_weight / size * (values.sum() - allowed.sum()),
            "overlap": config.overlap_weight / size * (values.sum() - values.max(1).values.sum()),
        }


class _Anchored(_Trainee):
    """Starts from, and is held near, the linear estimate of the anchors, in units of its own spread.

    The space's outputs are the logits and then the anchors. Equal units keep a rare concept in the top k.
    """

    def __init__(self, config: ConceptConfig, space: Space, points: Tensor) -> None:
        count, estimate = config.n_outputs, space.to_logits[:, config.n_outputs :].float()
        estimate = ANCHOR_SPREAD * estimate / (points @ estimate).std(0).clamp(min=1e-6)
        own = replace(space, to_logits=space.to_logits[:, :count], mean_logits=space.mean_logits[:count])
        super().__init__(config, own, estimate.T, points)
        self.estimate = estimate
        self.encoder_bias.fill_(-ANCHOR_SPREAD * ANCHOR_GATE)
        dense = F.linear(points, self.encoder, self.encoder_bias)
        code = F.pad(dense.relu() * (dense >= dense.topk(config.k).values[:, -1:]), (0, 1), value=1.0)
        gram = code.T @ code + 1e-3 * ANCHOR_SPREAD**2 * len(code) * torch.eye(code.shape[1])
        rebuilding = torch.linalg.solve(gram, code.T @ points)
        lengths = rebuilding[:-1].norm(dim=1, keepdim=True)
        self.decoder.copy_(torch.where(lengths > 1e-6, rebuilding[:-1] / lengths, 1.0))
        self.log_gain.copy_(lengths[:, 0].clamp(min=1e-3).log() / GAIN_PACE)
        self.decoder_bias.copy_(rebuilding[-1])

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        drift = F.linear(batch.hidden, self.encoder - self.estimate.T, self.encoder_bias) / ANCHOR_SPREAD + ANCHOR_GATE
        return super().losses(batch) | {"anchor": self.config.anchor_weight * drift.square().mean()}


def _closeness(squared_norms: Tensor) -> Tensor:
    """Row weights that keep the texts far from the mean from taking all the concepts."""
    return (squared_norms + 0.1) ** -CLOSENESS


def _label_loss(task: Task, logits: Tensor, real: Tensor) -> Tensor:
    """Cross-entropy against sharpened probabilities. Hard labels let the encoder memorise the close calls."""
    targets = task.probabilities(SHARPNESS * real)
    if task.is_multi_label:
        return F.binary_cross_entropy_with_logits(logits, targets, reduction="sum") / len(logits)
    return F.cross_entropy(task.class_logits(logits), targets)


@torch.no_grad()
def learn(
    model: SparseAutoencoder, data: Activations, generator: torch.Generator, anchors: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """Fit `model`, and return its head and that head's bias. The cost stops growing at `_TRAINING_ROWS` rows.

    With `anchors` `[n, n_concepts]`, the concepts are not found but told: each latent estimates its column.
    """
    config, width = model.config, data.hidden.shape[1]
    groups = decision_groups(data.task, data.logits)
    rows = _sample(groups, generator)
    # Unit directions put activations in the states' units, where those of tiny states would count as zero.
    config.normalize |= bool(data.hidden[rows[:_CHUNK]].abs().max() < _SMALLEST_STATE)

    def states(chosen: Tensor) -> Tensor:
        hidden = data.hidden[chosen]
        return F.normalize(hidden, eps=1e-12).mul_(math.sqrt(width)) if config.normalize else hidden

    logits = data.task.centre(data.logits[rows])
    if data.task == Task.SINGLE_LABEL:
        logits -= logits.mean(1, keepdim=True)  # what all classes share decides nothing
    logits *= MARGIN / typical_margin(data.task.centred, logits)
    few = 20_000 if width <= 4096 else 4096  # the Gram matrix is then never wider than 4,096
    outputs = logits if anchors is None else torch.cat([logits, _standardised(anchors[rows])], 1)
    space = fit_space(states(rows[:few]), outputs[:few])
    points = torch.cat([space.project(states(part)) for part in rows.split(_CHUNK)])
    if anchors is None:
        trainee = _Trainee(
            config, space, starting_directions(points, groups[rows], config.n_concepts, generator), points
        )
    else:
        trainee = _Anchored(config, space, points)
    config.steps = config.steps or min(_MAX_STEPS, 200 + len(rows) // 4)
    names = ("steps", "batch_size", "learning_rate", "final_learning_rate")
    train(trainee, points, logits, generator, **{name: getattr(config, name) for name in names})
    _fold(trainee, space, model)
    codes = torch.cat([model.encode_all(data.hidden[part]) for part in rows[:few].split(_CHUNK)])
    return _fit_head(data.task.centred, codes, logits[:few])


def _standardised(values: Tensor) -> Tensor:
    """Columns with a spread of the logits' order."""
    return (values - values.mean(0)) / values.std(0).clamp(min=1e-3) * MARGIN / 3


def _sample(groups: Tensor, generator: torch.Generator) -> Tensor:
    """The rows to train on, shuffled."""
    rows = torch.randperm(len(groups), generator=generator)
    ordered, places = groups[rows].sort(stable=True)
    keep = torch.arange(len(rows)) < _TRAINING_ROWS
    keep[places[torch.arange(len(rows)) - torch.searchsorted(ordered, ordered) < _CLASS_ROWS]] = True
    return rows[keep]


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
