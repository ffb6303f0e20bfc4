"""Whether fits that differ only in their seed find the same concepts."""

from collections.abc import Sequence
from itertools import combinations

import torch
import torch.nn.functional as F
from scipy.optimize import linear_sum_assignment
from torch import Tensor

from ..modeling.model import ACTIVE


def stability(codes: Sequence[Tensor]) -> Tensor:
    """`[fits, concepts]`: each concept's correlation with its match in another fit, averaged over the others.

    `codes` are the fits' activations `[n, concepts]` on the same texts. Two fits' concepts are matched one
    to one, for the greatest total. A dead or constant concept counts as 0. The mean is the overall score.
    """
    if len(codes) < 2 or len({code.shape for code in codes}) > 1:
        raise ValueError(
            f"Stability takes two or more fits' activations of one shape; got {[list(code.shape) for code in codes]}."
        )
    columns = [_standardised(code) for code in codes]
    total = torch.zeros(len(codes), codes[0].shape[1], dtype=torch.float64)
    for first, second in combinations(range(len(codes)), 2):
        correlations = columns[first].T @ columns[second]
        ours, theirs = map(torch.as_tensor, linear_sum_assignment(correlations.numpy(), maximize=True))
        total[first, ours] += correlations[ours, theirs]
        total[second, theirs] += correlations[ours, theirs]
    return total / (len(codes) - 1)


def _standardised(code: Tensor) -> Tensor:
    varies = (code.abs() > ACTIVE).any(0) & (code != code[0]).any(0)
    return F.normalize(code.double() - code.double().mean(0), dim=0) * varies
