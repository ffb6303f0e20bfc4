"""Twins: copies of a model's modules that share its weights, on which our own passes run.

A twin may be hooked, put in eval mode or have its blocks skipped while other threads use the model. It is
never compiled, so our batches of many shapes cost the user no recompilation.
"""

import inspect
from collections import OrderedDict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial, update_wrapper
from types import MappingProxyType, MethodType
from typing import Any

import torch
from torch import nn

from . import private
from .overlays import without_overlays

_TWINS: ContextVar[Mapping[nn.Module, nn.Module]] = ContextVar("twins", default=MappingProxyType({}))
_CONTAINERS = frozenset({dict, OrderedDict, set})  # of hooks, weights and buffers


@contextmanager
def twinned(model: nn.Module) -> Iterator[Mapping[nn.Module, nn.Module]]:
    """Give each module a twin in this thread, and yield those that are new: none, within another such block."""
    if model in (known := _TWINS.get()):
        yield {}
        return
    twins = dict(known)
    _twin(model, twins)
    token = _TWINS.set(twins)
    try:
        yield {module: twin for module, twin in twins.items() if module not in known}
    finally:
        _TWINS.reset(token)


def twin_of(module: nn.Module) -> Any:
    """The twin of a module, within `twinned`. One that can have none stands for itself."""
    return _TWINS.get().get(module, module)


def _twin(module: nn.Module, twins: dict[nn.Module, nn.Module]) -> nn.Module:
    if module in twins:
        return twins[module]
    if (inner := private.uncompiled(module)) is not module:
        return twins.setdefault(module, _twin(inner, twins))
    if isinstance(module, torch.jit.ScriptModule):
        return twins.setdefault(module, module)
    twin = twins[module] = object.__new__(type(module))
    state = twin.__dict__ = without_overlays(vars(module))
    state.pop(private.COMPILED_CALL, None)
    state["training"] = False
    for name, value in state.items():
        if type(value) in _CONTAINERS:
            state[name] = value.copy()
        elif type(value) is MethodType and value.__self__ is module:
            state[name] = MethodType(value.__func__, twin)
    if "forward" in state and not _follows(module, twin):
        # Someone's wrapper calls the module itself, and so its own children.
        twins.update({below: below for child in module.children() for below in child.modules() if below not in twins})
        return twin
    children = state[private.CHILDREN]
    children.update({name: _twin(child, twins) for name, child in children.items() if child is not None})
    return twin


def _follows(module: nn.Module, twin: nn.Module) -> bool:
    """Point a `forward` that was set on the instance at the twin, and say whether it is known to run there."""
    state = vars(twin)
    forward = state["forward"] = private.uncompiled(state["forward"])
    name = "forward"
    if isinstance(forward, partial) and forward.args == (module,) and private.DISPATCHED_FORWARD in state:
        state["forward"] = update_wrapper(partial(forward.func, twin), forward)
        name = private.DISPATCHED_FORWARD
    method = state[name]
    if not isinstance(method, MethodType) or method.__self__ not in (module, twin):
        return False
    state[name] = MethodType(method.__func__, twin)
    return _is_decorated(method.__func__, inspect.unwrap(type(module).forward))


def _is_decorated(function: Any, plain: Any) -> bool:
    """Whether `function` is `plain` under decorators, none of which holds a bound method."""
    return inspect.unwrap(function, stop=inspect.ismethod) is plain
