"""The place in a model where the sentence state is read and edited."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn

from .anatomy import backbone_of, entry_of, hidden_of, text_config, with_hidden
from .positions import Position, Seen, pooled

_EDITS: WeakKeyDictionary[nn.Module, list[object]] = WeakKeyDictionary()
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
        call, n_calls: Which of the module's calls in a pass is meant: layers may share a module.
        upstream: The block calls up to and including this one; empty for a module path.
        n_extras: See `skipping`.
        final: Whether only the head follows.
        causal: Whether the state is the last token's in a decoder-only model.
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

    def hook(self, visit: Callable[[Passing], Any], attached: bool = False, edits: bool = False) -> ExitStack:
        """Call `visit` in every forward pass until the returned stack is closed.

        What it returns, unless None, replaces the module's output. A hook that stays `attached` for a
        user sits out the passes of `run`, and if it `edits`, shows in `is_edited`.
        """
        current = threading.local()

        def before(_: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
            current.seen, current.calls = _seen(args, kwargs), 0

        def after(_module: nn.Module, _args: Any, output: Any) -> Any:
            calls = getattr(current, "calls", 0)
            current.calls = calls + 1
            if calls % self.n_calls != self.call or (attached and _OUR_PASS.get() and not _AS_ATTACHED.get()):
                return None
            return visit(self.passing(output, getattr(current, "seen", Seen())))

        hooks = ExitStack()
        hooks.enter_context(entry_of(self.model).register_forward_pre_hook(before, with_kwargs=True))
        # First in line, so that the hooks behind `output_hidden_states` see an edit.
        hooks.enter_context(self.module.register_forward_hook(after, prepend=True))
        if edits:
            editors = _EDITS.setdefault(backbone_of(self.model), [])
            editors.append(id(hooks))
            hooks.callback(editors.remove, id(hooks))
        return hooks

    def passing(self, output: Any, seen: Seen) -> Passing:
        hidden = hidden_of(output)
        flat, swap = hidden.ndim == 2, self.time_first

        def restore(values: Tensor) -> Tensor:
            return values[:, 0] if flat else values.transpose(0, 1).contiguous() if swap else values

        hidden = hidden[:, None] if flat else hidden.transpose(0, 1) if swap else hidden
        return Passing(output, hidden, self.position.where(hidden, seen, text_config(self.model)), seen, restore)


def run(model: nn.Module, **inputs: Any) -> Any:
    """A forward pass of our own. A user's attachments neither record nor disturb it."""
    with _switched(_OUR_PASS, True):
        return model(**inputs)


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
    """Whether a lasting hook is changing this model's outputs."""
    return bool(_EDITS.get(backbone_of(model)))


def _seen(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Seen:
    def matrix(value: Any) -> Tensor | None:
        return value if isinstance(value, Tensor) and value.ndim == 2 else None

    ids = matrix(args[0] if args else kwargs.get("input_ids"))
    mask = matrix(kwargs.get("attention_mask", args[1] if len(args) > 1 else None))
    cache = kwargs.get("cache", kwargs.get("past_key_values"))
    return Seen(ids, mask, continues=hasattr(cache, "get_seq_length") and bool(cache.get_seq_length() > 0))  # type: ignore[union-attr]
