"""Comparing two ways to run a model, at a precision where a fault cannot pass for rounding."""

import copy
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import torch
from torch import nn

from . import anatomy, private
from .runner import Runner
from .twins import twin_of

logger = logging.getLogger(__name__)

Result = TypeVar("Result")

# As a share of the largest value. Kernels round differently at different batch sizes.
FULL_PRECISION_TOLERANCE = 1e-3
_HALF_PRECISION_TOLERANCE = {torch.float16: 0.02, torch.bfloat16: 0.1}


def precisely(runner: Runner, check: Callable[[Runner, float], Result]) -> Result:
    """`check(runner, tolerance)`, with a half-precision model in float32 where it can be."""
    dtype = next(anatomy.backbone_of(runner.model).parameters()).dtype
    with anatomy.borrowed(runner.model):
        if dtype in _HALF_PRECISION_TOLERANCE and _can_upcast(runner.model):
            try:
                with _in_float32(runner.model):
                    # A copy, so that running out of memory here does not shrink the user's batches.
                    return check(copy.copy(runner), FULL_PRECISION_TOLERANCE)
            except (RuntimeError, MemoryError):
                logger.info("The model does not run in float32 here, and is checked in %s.", dtype, exc_info=True)
        if anatomy.scales_by_batch(runner.model):  # the least difference may round another way
            return check(runner, _HALF_PRECISION_TOLERANCE[torch.bfloat16])
        return check(runner, _HALF_PRECISION_TOLERANCE.get(dtype, FULL_PRECISION_TOLERANCE))


class _Upcast(dict[str, Any]):
    """A module's weights, each turned to float32 as it is read, so that no second model is held."""

    def __getitem__(self, name: str) -> Any:
        weight = super().__getitem__(name)
        return weight.float() if weight is not None and weight.dtype in _HALF_PRECISION_TOLERANCE else weight

    def items(self) -> Any:
        return ((name, self[name]) for name in self)


def _can_upcast(model: nn.Module) -> bool:
    """Whether `_in_float32` reaches every weight: none is quantised or offloaded, or in a module without a twin."""
    plain = (
        type(w) is nn.Parameter and w.dtype in (*_HALF_PRECISION_TOLERANCE, torch.float32) for w in model.parameters()
    )
    return (
        all(plain)
        and not any(w.is_meta for w in model.parameters())
        and all(twin_of(module) is not module for module in model.modules())
    )


@contextmanager
def _in_float32(model: nn.Module) -> Iterator[None]:
    """Have the twin of a half-precision model compute in float32."""
    stores = [(vars(twin), name) for twin in twin_of(model).modules() for name in private.TENSORS]
    own = [state[name] for state, name in stores]
    try:
        for state, name in stores:
            state[name] = _Upcast(state[name])
        yield
    finally:
        for (state, name), tensors in zip(stores, own, strict=True):
            state[name] = tensors
