"""Accuracy from subsets of the concepts: the segment ablation curve, and Shapley scores.

Both judge by the true labels. Without any, the classifier's own decisions stand in for them.
"""

import math
from collections.abc import Callable, Mapping, Sequence

import pandas as pd
import torch
from torch import Tensor

from ..data.activations import Activations
from ..data.brief import SafeFrame
from ..data.counts import whole_number
from ..data.progress import progress
from ..data.task import is_labelled
from ..modeling.model import ConceptModel
from ..modeling.reading import check_states
from ..modeling.scaling import BoundTail, Code, TailLike, bind_tail, rerun, rows_at_once
from ..modeling.thresholds import segments

LEVELS = (0.25, 0.5, 0.75, 1.0)
MAX_ORDERS = 1000

Judge = Callable[[Tensor, Tensor], Tensor]  # (rows, the concepts that each keeps) -> 1 where it is decided rightly


def segment_ablation(
    model: ConceptModel, activations: Activations, tail: TailLike, *, context: bool = True
) -> pd.DataFrame:
    """The change in accuracy as a class's concepts are removed together, the most active first.

    A row for each share removed (a quarter to all, rounded down to whole concepts) and a column for each
    class. The change is over all the texts, against the reconstruction from every concept. `mean(axis=1)`
    is the paper's curve. `tail` and `context` are as in `score`.
    """
    check_states(model, activations)
    if model.config.concepts is None:
        raise ValueError("These concepts have no classes yet. Pass a model that hc.fit returned.")
    bound = bind_tail(tail, activations, context)
    groups = segments(model.concepts, list(model.concepts[0].class_scores))
    return segment_curve(Code.of(model, activations.hidden), groups, activations, bound)


@torch.no_grad()
def segment_curve(code: Code, groups: Mapping[str, Sequence[int]], data: Activations, tail: BoundTail) -> pd.DataFrame:
    """`segment_ablation` for any code, and the concepts of each class in it."""
    rows, judge = _judged(code, data, tail)
    strength = code.values.abs().mean(0).tolist()
    removed = torch.zeros(len(LEVELS), len(groups), len(strength), dtype=torch.bool)
    for place, members in enumerate(groups.values()):
        ranked = sorted(members, key=lambda concept: -strength[concept])
        for step, level in enumerate(LEVELS):
            removed[step, place, ranked[: int(level * len(ranked))]] = True
    distinct, which = removed.flatten(0, 1).unique(dim=0, return_inverse=True)
    change, active = torch.zeros(len(distinct), dtype=torch.float64), code.active
    with progress("Removing segments", len(rows), "text") as bar:
        for chunk in rows.split(_rows_at_once(code, data, 1 + len(distinct))):
            place, edit = (active[chunk].float() @ distinct.T.float()).nonzero().T  # the other edits change nothing
            kept = torch.cat([active[chunk], ~distinct[edit]])
            whole, edited = judge(torch.cat([chunk, chunk[place]]), kept).split([len(chunk), len(place)])
            change.index_add_(0, edit, edited - whole[place])
            bar.update(len(chunk))
    values = (change[which] / len(rows)).view(len(LEVELS), len(groups)).numpy()
    return SafeFrame(values, index=pd.Index(LEVELS, name="removed"), columns=list(groups))


@torch.no_grad()
def shapley_scores(
    model: ConceptModel,
    activations: Activations,
    tail: TailLike,
    *,
    n_orders: int = 4,
    context: bool = True,
    seed: int = 0,
) -> pd.DataFrame:
    """Each concept's Shapley share of completeness, (accuracy from the concepts − chance) / (the model's − chance).

    It is an approximation: each text adds its active concepts in `n_orders` random orders, and the decoder
    is not refitted for each subset. `standard_error` covers both the orders and the sample of texts. The
    scores add up exactly to the completeness of all the concepts less that of none.
    """
    n_orders = whole_number("n_orders", n_orders, 1, MAX_ORDERS)
    check_states(model, activations)
    code = Code.of(model, activations.hidden)
    rows, judge = _judged(code, activations, bind_tail(tail, activations, context))
    above_chance = _above_chance(activations, rows)
    generator, active, gains = torch.Generator().manual_seed(seed), code.active, []
    with progress("Adding concepts", len(rows), "text") as bar:
        for chunk in rows.split(_rows_at_once(code, activations, n_orders * (1 + int(active.sum(1).max())))):
            repeated = chunk.repeat_interleave(n_orders)
            marginal = _marginal_gains(repeated, active[repeated], judge, generator)
            gains.append(marginal.view(len(chunk), n_orders, -1).mean(1))
            bar.update(len(chunk))
    per_text = pd.DataFrame((torch.cat(gains) / above_chance).numpy())
    names = [concept.name for concept in model.concepts]
    frame = SafeFrame({"name": names, "shapley": per_text.mean(), "standard_error": per_text.sem()})
    return frame.rename_axis("index")


def _marginal_gains(rows: Tensor, active: Tensor, judge: Judge, generator: torch.Generator) -> Tensor:
    """`[rows, concepts]`: the change in being right as each active concept joins those before it in a random order."""
    order = (torch.rand(active.shape, generator=generator) + 2 * ~active).argsort(1)  # the inactive come last
    place, size = (torch.arange(active.shape[1] + 1) <= active.sum(1, keepdim=True)).nonzero().T
    right = judge(rows[place], order.argsort(1)[place] < size[:, None])
    step = size.nonzero()[:, 0]
    gains = torch.zeros(active.shape, dtype=torch.float64)
    gains[place[step], order[place[step], size[step] - 1]] = right[step] - right[step - 1]
    return gains


def _labels(data: Activations) -> Tensor:
    return data.labels if data.labels is not None and is_labelled(data.labels).any() else data.predictions


def _judged(code: Code, data: Activations, tail: BoundTail) -> tuple[Tensor, Judge]:
    """The rows that have a label, and how to judge them."""
    labels = _labels(data)

    def judge(rows: Tensor, kept: Tensor) -> Tensor:
        [logits] = rerun(tail, [code.rescaled(data.hidden, rows, kept)])
        return data.task.matches(logits, labels[rows]).double()

    rows = is_labelled(labels).nonzero()[:, 0]
    if data.texts is not None:  # texts of like length share a chunk, and so fill the tail's batches
        rows = rows[torch.tensor([len(str(data.texts[row])) for row in rows.tolist()]).argsort(stable=True)]
    return rows, judge


def _above_chance(data: Activations, rows: Tensor) -> float:
    chance = math.ldexp(1, -len(data.classes)) if data.task.is_multi_label else 1 / len(data.classes)
    accuracy = float(data.task.matches(data.logits[rows], _labels(data)[rows]).double().mean())
    if accuracy <= chance:
        raise ValueError(
            f"The classifier is right on {accuracy:.0%} of these texts, no better than chance, so completeness "
            "has no meaning. Check the labels, or leave them out to judge by its own decisions."
        )
    return accuracy - chance


def _rows_at_once(code: Code, data: Activations, edits_per_row: int) -> int:
    return rows_at_once(edits_per_row, max(data.hidden.shape[1], code.values.shape[1]))
