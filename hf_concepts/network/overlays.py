"""What an attachment lays over a user's modules, kept out of their copies."""

from collections import Counter, OrderedDict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial, wraps
from typing import Any

from torch import nn

from . import private

_LEDGER = "_hf_concepts_overlays"
Method = Callable[..., Any]


class Hooks:
    """An object whose methods are hooks on a user's modules. No copy of a module keeps them."""

    edits: Callable[[], bool]  # whether they change what this thread or task gets


class _Ledger:
    """The methods of one module that are overlaid. Attachments share them, and may leave in any order."""

    def __init__(self, module: nn.Module) -> None:
        self.module = module
        self.users: Counter[str] = Counter()
        self.laid: dict[str, tuple[Method, Method | None]] = {}  # ours, and any that the instance had

    def lay(self, name: str, method: Method) -> None:
        self.laid = self.laid | {name: (method, vars(self.module).get(name))}
        vars(self.module)[name] = method

    def lift(self, state: dict[str, Any], name: str) -> None:
        ours, own = self.laid[name]
        if state.get(name) is ours:  # else someone has wrapped it since, and it passes their calls on
            if own is None:
                del state[name]
            else:
                state[name] = own


@contextmanager
def overlaid(module: nn.Module, name: str, through: Method) -> Iterator[None]:
    """Send calls of a method to `through(method, *args, **kwargs)`. Enter and leave under `private.COMPILING`."""
    if (ledger := vars(module).get(_LEDGER)) is None:
        ledger = vars(module)[_LEDGER] = _Ledger(module)
        ledger.lay("__getstate__", partial(_copied_state, module))
        ledger.lay(private.REPLICATE, partial(_replica, module))
    if not ledger.users[name]:
        method = getattr(module, name)
        ledger.lay(name, wraps(method, updated=())(lambda *args, **kwargs: through(method, *args, **kwargs)))
    ledger.users[name] += 1
    try:
        yield
    finally:
        ledger.users[name] -= 1
        if not ledger.users[name]:
            ledger.lift(vars(module), name)
        if not ledger.users.total():
            for each in ledger.laid:
                ledger.lift(vars(module), each)
            del vars(module)[_LEDGER]


def without_overlays(state: dict[str, Any]) -> dict[str, Any]:
    """A module's attributes with its own methods. Its hooks stay."""
    state = dict(state)
    if (ledger := state.pop(_LEDGER, None)) is not None:
        for name in ledger.laid:
            ledger.lift(state, name)
    return state


def hook_owners(state: dict[str, Any]) -> dict[int, Hooks]:
    """The owner of each of our hooks among a module's attributes, by the hook's key."""
    owners = {
        key: getattr(hook, "__self__", None) for name in private.HOOKS for key, hook in state[name].copy().items()
    }
    return {key: owner for key, owner in owners.items() if isinstance(owner, Hooks)}


def _copied_state(module: nn.Module) -> dict[str, Any]:
    """What `pickle` and `copy.deepcopy` take of a module."""
    with private.COMPILING:
        state = without_overlays(type(module).__getstate__(module))
        ours = hook_owners(state)
        for name in private.HOOKS:
            state[name] = OrderedDict(item for item in state[name].items() if item[0] not in ours)
    return state


def _replica(module: nn.Module) -> nn.Module:
    """`DataParallel`'s copy for one device, which must not call the original's methods."""
    replica: nn.Module = getattr(type(module), private.REPLICATE)(module)
    replica.__dict__ = without_overlays(vars(replica))
    return replica
