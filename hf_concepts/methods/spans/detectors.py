"""Fitting the user's concepts: a detector of clauses for each, and its estimate from the sentence state."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from sklearn.linear_model import Ridge
from sklearn.metrics import average_precision_score
from torch import Tensor

from ...data.activations import Activations, Clauses
from ...modeling.reading import Reading
from ...network.autocast import without_autocast
from ..clusters import typical_margin
from ..whitening import half_whitened
from .defined import DefinedModel
from .subjects import MARGIN

AXES = 384
PENALTY = 0.1  # on the squared weights, beside a loss that is summed over the texts
SHARPNESS = 2.0  # of the soft maximum that takes a text's logit from those of its clauses
LIKE_EXAMPLES = 0.005, 0.08  # the least and the most of the clauses that count as like a concept's examples

_SAMPLE = 5000  # rows, for the principal axes and for the state's estimate


@dataclass(frozen=True)
class Axes:
    """Half-whitened principal axes of the pooled states, with the class probabilities beside them."""

    mean: Tensor
    projection: Tensor  # [axes, inputs]

    @classmethod
    def of(cls, inputs: Tensor, width: int) -> "Axes":
        states = inputs[:_SAMPLE, :width] - inputs[:, :width].mean(0)
        axes = half_whitened(states, AXES)
        axes /= (states @ axes.T).square().sum(1).mean().sqrt().clamp(min=1e-6)
        return cls(inputs.mean(0), torch.block_diag(axes, 0.3 * torch.eye(inputs.shape[1] - width)))

    def __call__(self, inputs: Tensor) -> Tensor:
        return (inputs - self.mean) @ self.projection.T


@torch.no_grad()
@without_autocast()
def learn(model: DefinedModel, data: Activations, known: Tensor, examples: dict[int, Clauses]) -> None:
    """Fit `model` to the texts of `data`, which must hold their clauses.

    Args:
        known: `[n, concepts]`: 1 where a text has a concept, 0 where it has not, NaN where nobody says.
        examples: For some concepts, clauses that have it, each with its text's number.
    """
    clauses = data.clauses
    assert clauses is not None
    model.verdict_scale.fill_(MARGIN / typical_margin(model.task, clauses.logits))
    axes = Axes.of(inputs := model.inputs(clauses), model.config.hidden_size)
    points, worded = axes(inputs), model.worded(clauses)
    weights = torch.zeros(len(known.T), points.shape[1] + 1)
    if of_table := (~known.isnan().all(0)).nonzero()[:, 0].tolist():
        model.config.absent, wanted = _absent(model.columns, points, clauses.rows, known), known.clone()
        wanted[:, model.absent] = 1 - known[:, model.absent]
        weights[of_table] = _detectors(points, clauses.rows, wanted[:, of_table])
    for index in sorted(set(range(len(weights))) - set(of_table)):
        own, has = torch.empty(0, points.shape[1]), worded[:, index]
        if index in examples:
            own = axes(model.inputs(examples[index]))
            has = has | _like(points, own, examples[index].rows)
            bags = torch.cat([torch.arange(len(points)), len(points) + examples[index].rows])
        else:
            bags = torch.arange(len(points))
        wanted = F.pad(has.float(), (0, int(bags[-1]) + 1 - len(has)), value=1.0)
        weights[index] = _detectors(torch.cat([points, own]), bags, wanted[:, None])[0]
        if index in examples:  # the penalty would leave a handful of clauses below a half
            logits = F.linear(points, weights[index, :-1])
            weights[index, -1] = 1e-3 - logits.topk(int(has.sum())).values[-1]
    model.detectors.copy_(weights[:, :-1] @ axes.projection)
    model.detector_bias.copy_(weights[:, -1] - model.detectors @ axes.mean)
    _estimate(model, data.hidden[:_SAMPLE], torch.tensor(Reading(model, data).member[:_SAMPLE]).float())


def _detectors(points: Tensor, rows: Tensor, wanted: Tensor) -> Tensor:
    """Logistic regressions `[concepts, axes + 1]` on clauses, taught only by what their texts have."""
    is_known, points = ~wanted.isnan(), F.pad(points, (0, 1), value=1.0)
    is_known &= (rows.bincount(minlength=len(wanted)) > 0)[:, None]
    rate = (wanted.nansum(0) + 0.1) / (is_known.sum(0) + 1) * len(wanted) / len(points)
    weights = F.pad(rate.logit(1e-6)[:, None], (points.shape[1] - 1, 0)).requires_grad_()
    optimizer = torch.optim.LBFGS([weights], max_iter=80, history_size=15, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimizer.zero_grad()
        logits = _of_texts(F.linear(points, weights), rows, len(wanted))
        errors = F.binary_cross_entropy_with_logits(logits[is_known], wanted[is_known], reduction="sum")
        (value := errors + PENALTY * weights[:, :-1].square().sum()).backward()
        return value.detach()

    optimizer.step(loss)
    return weights.detach()


def _of_texts(logits: Tensor, rows: Tensor, n_texts: int) -> Tensor:
    index, zeros = rows[:, None].expand_as(logits), logits.new_zeros(n_texts, logits.shape[1])
    top = zeros.scatter_reduce(0, index, logits.detach(), "amax", include_self=False)
    return top + zeros.index_add(0, rows, (SHARPNESS * (logits - top[rows])).exp()).clamp(min=0.5).log() / SHARPNESS


def _absent(columns: dict[str, list[int]], points: Tensor, rows: Tensor, known: Tensor) -> list[int]:
    """The value of each column, if any, that the lack of the others predicts better than any clause does."""
    grouped, tried = [index for group in columns.values() for index in group], torch.arange(len(known)) % 3 == 0
    if not grouped:
        return []
    weights = _detectors(points, rows, known[:, grouped].masked_fill(tried[:, None], torch.nan))
    logits = torch.zeros_like(known)
    logits[:, grouped] = _of_texts(F.linear(points, weights[:, :-1], weights[:, -1]), rows, len(known))

    def gain(index: int, group: list[int]) -> float:
        has = known[scored := tried & ~known[:, index].isnan(), index]
        if len(group) < 2 or not 3 <= has.sum() <= len(has) - 3:
            return 0.0
        lack = -logits[scored][:, [other for other in group if other != index]].amax(1)
        return float(average_precision_score(has, lack) - average_precision_score(has, logits[scored, index]))

    gains = [max((gain(index, group), index) for index in group) for group in columns.values()]
    return sorted(index for value, index in gains if value > 0.03)


def _like(points: Tensor, examples: Tensor, owners: Tensor) -> Tensor:
    """The clauses that are as near the examples' centre as an example usually is to the others' centre."""
    points, examples = F.normalize(points), F.normalize(examples)
    centre = examples.sum(0)
    own = examples.new_zeros(int(owners[-1]) + 1, len(centre)).index_add(0, owners, examples)[owners]
    near = points @ F.normalize(centre, dim=0)
    most, least = near.quantile(1 - torch.tensor(LIKE_EXAMPLES))
    usual = F.cosine_similarity(examples, centre - own).median() if owners[-1] else most
    return near >= usual.clamp(least, most)


def _estimate(model: DefinedModel, hidden: Tensor, member: Tensor) -> None:
    """Ridge regressions from the state to the concepts, cut off so that each is on as often as it is true, and back."""
    mean, rates = hidden.mean(0), member.mean(0)
    unit = (hidden - mean).square().mean().sqrt().clamp(min=1e-12)
    ridge = Ridge(alpha=0.01 * len(hidden)).fit(((hidden - mean) / unit).double().numpy(), member.double().numpy())
    encoder = torch.tensor(ridge.coef_).float().view(len(rates), -1) / unit
    values = (hidden - mean) @ encoder.T
    gates = torch.stack([column.quantile(1 - rate) for column, rate in zip(values.T, rates, strict=True)])
    gains = 1 / ((values - gates).relu().mean(0) / rates.clamp(min=1e-6)).clamp(min=1e-3) * (rates > 0)
    model.encoder.copy_(encoder * gains[:, None])
    model.encoder_bias.copy_(-(encoder @ mean + gates) * gains)
    codes = model.encode(hidden)
    back = Ridge(alpha=1e-3 * len(hidden)).fit(codes.double().numpy(), hidden.double().numpy())
    model.decoder.copy_(torch.tensor(back.coef_).view(len(mean), -1).T)
    model.mean.copy_(torch.tensor(back.intercept_))
