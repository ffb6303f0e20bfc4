"""Moving a copy's thresholds, so that each class keeps the recall that it had."""

from collections.abc import Collection

import torch
from torch import Tensor, nn

from ..classifier.classifier import Classifier
from ..data.task import Task

_STEPS = torch.arange(0, 4, 0.02)  # of a logit
_FEWEST = 20  # texts of a class
_MOST_TAKEN = 0.05  # of the texts that lack a class, unless theirs may fall
_MOST_LOST = 0.25  # a class that loses more rested on what was taken out, and no threshold brings that back


def recall_shift(task: Task, old: Tensor, new: Tensor, truth: Tensor | None, may_fall: Collection[int]) -> Tensor:
    """What to add to each class's logit in `new`, `[classes]`.

    `truth` says which texts have each class. Without it, a class keeps its number of texts, which is what a
    threshold can be told from. No class is raised at the cost of a greater fall in another.
    """
    was, new = task.membership(old), task.class_logits(new)
    rivals = not task.is_multi_label
    judge, among = Task.SINGLE_LABEL if rivals else task, torch.ones_like(was) if truth is None else truth
    sizes, shift = (was if truth is None else truth).sum(0), torch.zeros(was.shape[1])
    kept = (sizes >= _FEWEST) & torch.tensor([column not in may_fall for column in range(len(sizes))])

    def falls(logits: Tensor) -> Tensor:
        return ((was & among).sum(0) - (judge.membership(logits) & among).sum(0)) / sizes.clamp(min=1) * kept

    for column in falls(new).argsort(descending=True).tolist():
        own, start = torch.eye(len(sizes))[column], new + shift
        lacking = ~judge.membership(start)[:, column]
        free = rivals and {column, *may_fall} == set(range(len(sizes)))
        for step in _STEPS if free or falls(start)[column] <= _MOST_LOST else ():
            fall, given = falls(logits := start + step * own), judge.membership(logits)[:, column]
            if not free and given[lacking].float().mean() > _MOST_TAKEN:
                break
            shift[column] = step
            if fall[column] <= (fall * (1 - own) * rivals).max():
                break
    return shift


@torch.no_grad()
def shift_logits(classifier: Classifier, shift: Tensor) -> None:
    """Add to each class's logit, through the bias of the head's last layer. A head that has none stays as it is."""
    layers = [layer for layer in classifier.model.modules() if isinstance(layer, nn.Linear)]
    head = layers[-1] if layers and classifier.runner.prompt is None else None
    if head is not None and head.out_features == classifier.n_outputs and head.bias is not None:
        head.bias.add_((shift.diff() if classifier.task.has_one_output else shift).to(head.bias))
