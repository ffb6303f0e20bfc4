"""Faster reading at a lower precision, for those who ask, with a check of what it changes."""

import logging
import warnings
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from ..data.task import Task
from . import anatomy, private
from .twins import twin_of

logger = logging.getLogger(__name__)

Product = Callable[[Tensor], Tensor]

N_CHECKED = 100  # texts that are read both ways
CLOSE_CALLS = 0.025  # the share of texts, nearest to another decision, that are read again exactly
_LEAST_AGREEMENT = 0.99
_CACHED = 2**18  # values that are rounded at once by each thread, so that they stay in its cache


def _int8(weight: Tensor, bias: Tensor) -> Product:
    """Each token has a scale of its own, so no text depends on its batch."""
    scales = weight.abs().amax(1).clamp(min=1e-12) / 63  # 7 bits, since AVX2 adds two products in 16
    product = private.int8_product((weight / scales[:, None]).round().to(torch.int8), scales)

    def run(states: Tensor) -> Tensor:
        rows = states.flatten(0, -2)
        codes, steps = rows.new_empty(rows.shape, dtype=torch.uint8), rows.new_empty(len(rows), 1)
        size = max(1, _CACHED * torch.get_num_threads() // rows.shape[1])
        for part, code, step in zip(rows.split(size), codes.split(size), steps.split(size), strict=True):
            torch.maximum(part.amax(1, keepdim=True), -part.amin(1, keepdim=True), out=step).clamp_(min=1e-12).div_(127)
            code.copy_((part / step).add_(128.5).short())  # torch takes six times as long from float32 to uint8
        result = product(codes)
        return torch.addcmul(bias, result, steps, out=result).unflatten(0, states.shape[:-1])

    return run


def _bfloat16(weight: Tensor, bias: Tensor) -> Product:
    weight, bias = weight.bfloat16(), bias.bfloat16()
    return lambda states: F.linear(states.bfloat16(), weight, bias).float()


_PRODUCTS = {"int8": _int8, "bfloat16": _bfloat16}


class Rounding:
    """Rounded copies of a float32 backbone's linear layers, for the passes that read texts.

    The model keeps its own weights, which the head, the tails, gradients and attachments use.

    Attributes:
        n_checked, n_same, largest_gap: Of the texts that were also read exactly: how many, how many kept their
            decision, and the most that a probability or a score moved.
    """

    def __init__(self, model: Any, precision: str, task: Task) -> None:
        if precision not in _PRODUCTS:
            raise ValueError(f"Unknown precision {precision!r}. Choose {' or '.join(_PRODUCTS)}, or leave it unset.")
        self.model, self.precision, self.task = model, precision, task
        self.n_checked, self.n_same, self.largest_gap = 0, 0, 0.0
        self._products: dict[nn.Module, tuple[Tensor, Product]] = {}
        forms = {(layer.weight.dtype, layer.weight.device.type) for layer in self._layers()}
        if forms != {(torch.float32, "cpu")}:
            raise ValueError(
                f"precision={precision!r} is for a float32 model on the CPU. Leave it unset; on a GPU, load the "
                "model with dtype='bfloat16'."
            )

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_products": {}}

    def applied(self) -> ExitStack:
        """Within `borrowed` and without gradients, until the stack is closed."""
        with ExitStack() as stack:
            for layer in self._layers():
                forward = partial(_for_many_tokens, self._product(layer), twin_of(layer).forward)
                stack.enter_context(anatomy.replaced_forward(layer, forward))
            return stack.pop_all()

    def record(self, same: Tensor, gaps: Tensor) -> None:
        self.n_checked, self.n_same = self.n_checked + len(same), self.n_same + int(same.sum())
        self.largest_gap = max(self.largest_gap, float(gaps.abs().max()))
        if not same.all() and self.n_same < _LEAST_AGREEMENT * self.n_checked:
            warnings.warn(f"Reading in {self}. For the model's own results, leave precision unset.", stacklevel=5)
        else:
            logger.info("Reading in %s.", self)

    def __str__(self) -> str:
        kept = f": {self.n_same} of {self.n_checked} decisions kept, outputs within {self.largest_gap:.2g}"
        return self.precision + (kept if self.n_checked else "")

    def _layers(self) -> list[Any]:
        return [layer for layer in anatomy.backbone_of(self.model).modules() if type(layer) in (nn.Linear, Conv1D)]

    def _product(self, layer: Any) -> Product:
        weight = layer.weight.detach().T if isinstance(layer, Conv1D) else layer.weight.detach()
        bias = weight.new_zeros(len(weight)) if layer.bias is None else layer.bias.detach()
        sample = torch.cat([weight[:, 0], weight[0], bias])  # to notice training
        if layer not in self._products or not self._products[layer][0].equal(sample):
            self._products[layer] = sample, _PRODUCTS[self.precision](weight.contiguous(), bias)
        return self._products[layer][1]


def _for_many_tokens(rounded: Product, exact: Product, states: Tensor) -> Tensor:
    """A pooler has only one vector for each text, and costs little."""
    return rounded(states) if states.ndim == 3 else exact(states)
