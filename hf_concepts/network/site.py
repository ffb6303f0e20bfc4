"""The place in a model where the sentence state is read and edited."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from .anatomy import borrowed, entry_of, hidden_of, hooked, text_config, with_hidden
from .overlays import hook_owners
from .positions import Position, Seen, pooled
from .wrapping import call

_OUR_PASS = ContextVar("our_pass", default=False)
_AS_ATTACHED = ContextVar("as_attached", default=False)


@dataclass(frozen=True)
class Passing:
    """A module's output on its way through a hook."""

    output: Any
    hidden: Tensor  # [batch, time, d], whatever the module's own layout
    where: Tensor  # [batch, time]: the positions that make up the state
    seen: Seen
    restore: Callable[[Tensor], Tensor]  # back to the module's layout

    @property
    def state(self) -> Tensor:
        """The sentence states `[batch, d]`, in float32."""
        return pooled(self.hidden, self.where)

    def shifted(self, delta: Tensor) -> Any:
        """The output with `delta` `[batch, d]` added at every position of the state."""
        moved = (self.hidden.float() + delta.to(self.hidden.device)[:, None]).to(self.hidden.dtype)
        return self.holding(torch.where(self.where[..., None], moved, self.hidden))

    def filled(self, states: Tensor) -> Any:
        """The output with `states` `[batch, d]` at every position."""
        return self.holding(states.to(self.hidden)[:, None].expand_as(self.hidden).contiguous())

    def holding(self, hidden: Tensor) -> Any:
        return with_hidden(self.output, self.restore(hidden))


@dataclass(frozen=True)
class Site:
    """A module's output and the position in it. `locate` finds one.

    Attributes:
        layer: The block's index from 0, or the module path.
        width: That of the state, in a `Classifier`'s site with what its `Frame` adds.
        call, n_calls: Which of the module's calls in a pass is meant: layers may share a module.
        upstream: The block calls up to and including this one; empty for a module's output by its path.
        n_extras: See `skipping`.
        final: Whether only the head follows.
        causal: Whether the state is the last token's in a decoder-only model.
        reads_input: Whether the state is what the module is given, and not what it returns.
    """

    model: Any
    layer: int | str
    module: nn.Module
    position: Position
    width: int
    time_first: bool = False
    call: int = 0
    n_calls: int = 1
    upstream: Sequence[nn.Module] = ()
    n_extras: int | None = None
    final: bool = False
    causal: bool = False
    reads_input: bool = False

    def hook(self, visit: Callable[[Passing], Any]) -> ExitStack:
        """Call `visit` in each pass that this thread makes through `run`, until the returned stack is closed.

        What it returns, unless None, replaces the module's output. The user's own passes take a `Tap`.
        """
        seen, calls = Seen(), 0

        def before(_: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
            nonlocal seen, calls
            seen, calls = Seen.in_call(args, kwargs), 0

        def after(_module: nn.Module, _args: Any, output: Any) -> Any:
            nonlocal calls
            calls += 1
            return visit(self.passing(output, seen)) if (calls - 1) % self.n_calls == self.call else None

        def at_input(module: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
            changed = after(module, None, args)
            return None if changed is None else (changed, kwargs)

        with ExitStack() as hooks:
            hooks.enter_context(borrowed(self.model))
            hooks.enter_context(hooked(entry_of(self.model), before, before=True))
            hooks.enter_context(hooked(self.module, at_input if self.reads_input else after, self.reads_input))
            return hooks.pop_all()

    def passing(self, output: Any, seen: Seen) -> Passing:
        hidden = hidden_of(output)
        flat, swap = hidden.ndim == 2, self.time_first

        def restore(values: Tensor) -> Tensor:
            return values[:, 0] if flat else values.transpose(0, 1).contiguous() if swap else values

        hidden = hidden[:, None] if flat else hidden.transpose(0, 1) if swap else hidden
        return Passing(output, hidden, self.position.where(hidden, seen, text_config(self.model)), seen, restore)


def run(model: nn.Module, **inputs: Any) -> Any:
    """A forward pass of our own, on the model's twin. A user's attachments neither record nor disturb it."""
    with borrowed(model) as twin, _switched(_OUR_PASS, True):
        return call(twin, inputs)


def attachments_are_out() -> bool:
    """Whether the pass that is running is ours, and leaves them out."""
    return _OUR_PASS.get() and not _AS_ATTACHED.get()


def as_attached(seen: bool = True) -> AbstractContextManager[None]:
    """Let the attachments take part in our passes, for the one call that shows a user their model as it is now."""
    return _switched(_AS_ATTACHED, seen)


@contextmanager
def _switched(switch: ContextVar[bool], value: bool) -> Iterator[None]:
    token = switch.set(value)
    try:
        yield
    finally:
        switch.reset(token)


def is_edited(model: Any) -> bool:
    """Whether an attachment changes what this thread or task gets from the model."""
    return any(tap.edits() for tap in hook_owners(vars(entry_of(model))).values())
