"""Hooks that stay on a user's model, for the passes that the user makes: eager, compiled or in `generate`."""

import itertools
import threading
import warnings
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from contextvars import ContextVar
from dataclasses import replace
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from . import anatomy, private
from .gathering import Gathered
from .overlays import Hooks, overlaid
from .positions import Position, Seen
from .site import Passing, Site, attachments_are_out, is_edited
from .wrapping import Wrapped

Visit = Callable[..., Any]  # it is given a `Passing`, and by a `TokenTap` more

_TAPS: WeakValueDictionary[int, "Tap"] = WeakValueDictionary()
_KEYS = itertools.count()
_GENERATING: ContextVar[tuple[Any, int]] = ContextVar("generating", default=(None, 0))  # a model, its prompt's length


class Tap(Hooks):
    """Hooks at a site until `close`. In `generate` they visit the end of the prompt alone.

    Args:
        choose: Called as each pass starts, in its thread. It gives the visits that the pass gets, in order.
        edits: Whether those of this thread or task change the outputs.
    """

    def __init__(self, site: Site, choose: Callable[[], list[Visit]], edits: Callable[[], bool]) -> None:
        self.site, self.choose, self.edits = site, choose, edits
        self._generator = anatomy.core_of(site.model) if anatomy.is_language_model(site.model) else None
        self._pass = threading.local()
        _TAPS[key := next(_KEYS)] = self
        with torch.inference_mode(False):
            self._key = torch.tensor(key, device="cpu")  # a tensor, so that one compiled graph serves every tap
        entry = anatomy.entry_of(site.model)
        with private.COMPILING, ExitStack() as hooks:
            hooks.enter_context(entry.register_forward_pre_hook(self._before, with_kwargs=True))
            # First in line, so that the hooks behind `output_hidden_states` see an edit.
            if site.reads_input:
                hooks.enter_context(site.module.register_forward_pre_hook(self._at_input, prepend=True))
            else:
                hooks.enter_context(site.module.register_forward_hook(self._after, prepend=True))
            for module in (entry, site.module):
                # Compiled code overlooks a new hook, and is made again for a new `forward`.
                hooks.enter_context(overlaid(module, "forward", _call))
            if self._generator is not None:
                hooks.enter_context(overlaid(self._generator, "generate", partial(_generate, self._generator)))
            if hasattr(site.model, "save_pretrained"):
                hooks.enter_context(overlaid(site.model, "save_pretrained", partial(_save, site.model)))
            self._hook_more(hooks)
            self._hooks = hooks.pop_all()

    def _hook_more(self, hooks: ExitStack) -> None:
        """Nothing here."""

    def close(self) -> None:
        with private.COMPILING:
            self._hooks.close()

    def _before(self, _: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any] | None = None) -> None:
        if kwargs is None:  # torch leaves them out while another thread adds or removes the hook
            self.begin(None)
            return
        seen = Seen.in_call(args, kwargs)
        if torch.compiler.is_dynamo_compiling():
            _begin(self._key, seen.ids, seen.mask, torch.zeros((), dtype=torch.long) + seen.past, seen.types)
        else:
            self.begin(seen)

    def _at_input(self, module: nn.Module, args: tuple[Any, ...]) -> Any:
        return self._after(module, None, args)

    def _after(self, _module: nn.Module, _args: Any, output: Any) -> Any:
        if not torch.compiler.is_dynamo_compiling():
            return self.reach(output)
        hidden = anatomy.hidden_of(output)
        return anatomy.with_hidden(output, _reach(self._key, hidden.detach()) + (hidden - hidden.detach()))

    @torch.compiler.disable
    def begin(self, seen: Seen | None) -> None:
        """Start a pass. Its visits are settled here, so that it gets all of an edit or none."""
        visits = [] if seen is None or attachments_are_out() else self.choose()
        vars(self._pass).update(visits=visits, seen=seen and replace(seen, past=int(seen.past)), calls=0)

    @torch.compiler.disable
    def reach(self, output: Any) -> Any:
        """The site's output after this pass's visits."""
        current, site = self._pass, self.site
        if not hasattr(current, "calls"):  # the pass began before the hooks, or round the backbone
            if site.position is not Position.FIRST or site.n_calls > 1 or attachments_are_out():
                return output
            return self._visited(output, self.choose(), Seen())
        current.calls += 1
        if (current.calls - 1) % site.n_calls != site.call:
            return output
        return self._visited(output, current.visits, current.seen)

    def _visited(self, output: Any, visits: list[Visit], seen: Seen) -> Any:
        for visit in visits:
            passing = self._in_prompt(self.site.passing(output, seen))
            if passing is not None and (changed := visit(passing)) is not None:
                output = changed
        return output

    def _in_prompt(self, passing: Passing) -> Passing | None:
        """`passing` at the end of a language model's prompt, or None if this pass does not hold it."""
        if self._generator is None:
            return passing
        (model, length), seen, time = _GENERATING.get(), passing.seen, passing.hidden.shape[1]
        if model is not self._generator:  # perhaps the user's own loop
            return None if seen.past and time == 1 else passing
        if not 0 < (end := length - seen.past) <= time:
            return None
        prompt = Seen(mask=None if seen.mask is None else seen.mask[:, :length])
        where = self.site.position.where(passing.hidden[:, :end], prompt, anatomy.text_config(model))
        return replace(passing, where=F.pad(where, (0, time - end)))


class TokenTap(Tap):
    """A tap whose visits also get the pass's `Gathered` states up to `source`, and the length of any prompt."""

    def __init__(self, source: Site, site: Site, choose: Callable[[], list[Visit]], edits: Callable[[], bool]) -> None:
        self.source = source
        super().__init__(site, choose, edits)

    def _hook_more(self, hooks: ExitStack) -> None:
        for block in set(self.source.upstream):
            hooks.enter_context(block.register_forward_hook(self._at_block, prepend=True))
            hooks.enter_context(overlaid(block, "forward", _call))
        entry = anatomy.entry_of(self.site.model)
        for module in self.site.model.modules() if isinstance(self.site.model, Wrapped) else ():
            if entry in module.children():  # sentence-transformers calls its `forward` itself, which runs no hook
                hooks.enter_context(module.register_forward_pre_hook(self._at_features))
                hooks.enter_context(overlaid(module, "forward", _call))
        if anatomy.virtual_tokens(self.site.model):  # with a soft prompt the model is given embeddings, and no ids
            table = anatomy.core_of(self.site.model).get_input_embeddings()
            hooks.enter_context(table.register_forward_pre_hook(self._at_table))

    def _at_features(self, module: nn.Module, args: tuple[Any, ...]) -> None:
        if args and isinstance(args[0], Mapping):
            self._before(module, (), dict(args[0]))

    def _at_table(self, _table: nn.Module, args: tuple[Any, ...]) -> None:
        if not torch.compiler.is_dynamo_compiling():
            self._pass.ids = args[0]

    def _at_block(self, _block: nn.Module, _args: Any, output: Any) -> None:
        if torch.compiler.is_dynamo_compiling():
            _gather(self._key, anatomy.hidden_of(output).detach())
        else:
            self.gather(anatomy.hidden_of(output))

    @torch.compiler.disable
    def begin(self, seen: Seen | None) -> None:
        ids = vars(self._pass).pop("ids", None)
        super().begin(seen and replace(seen, ids=ids if seen.ids is None else seen.ids))
        self._pass.gathered = Gathered(self.source)

    @torch.compiler.disable
    def gather(self, hidden: Tensor) -> None:
        if getattr(self._pass, "visits", None):
            self._pass.gathered.add(hidden)

    def _visited(self, output: Any, visits: list[Visit], seen: Seen) -> Any:
        if (gathered := vars(self._pass).pop("gathered", None)) is None or not gathered.is_whole:
            return output  # the pass began before the hooks
        (model, length), soft = _GENERATING.get(), anatomy.virtual_tokens(self.site.model)
        more = {"gathered": gathered, "length": length - soft if model is self._generator is not None else None}
        self._pass.visits = []
        return super()._visited(output, [partial(visit, **more) for visit in visits], seen)


def _generate(model: Any, generate: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Note where the prompt ends. Without a cache or with drafted tokens, no single pass can tell."""
    given = [kwargs.get(name) for name in ("attention_mask", "inputs_embeds", "inputs", "input_ids")]
    length = next((value.shape[1] for value in (*given, *args[:1]) if isinstance(value, Tensor)), 1)
    # PEFT puts a soft prompt in by lending the model this method.
    length += anatomy.virtual_tokens(getattr(model.prepare_inputs_for_generation, "__self__", model))
    token = _GENERATING.set((model, length))
    try:
        return generate(*args, **kwargs)
    finally:
        _GENERATING.reset(token)


def _save(model: Any, save: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    if is_edited(model):
        warnings.warn(
            "An edit is attached to this model. It is no part of the weights, so the saved classifier predicts "
            "without it. explainer.repair() gives a copy that has the edit in its weights.",
            stacklevel=3,
        )
    return save(*args, **kwargs)


def _call(method: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    return method(*args, **kwargs)


# A compiled graph calls back through these without breaking. They claim to change the key to keep their order.


@torch.library.custom_op("hf_concepts::begin", mutates_args=("key",))
def _begin(key: Tensor, ids: Tensor | None, mask: Tensor | None, past: Tensor, types: Tensor | None) -> None:
    if (tap := _TAPS.get(int(key))) is not None:  # a graph may reuse its buffers
        ids, mask, types = (None if each is None else each.clone() for each in (ids, mask, types))
        tap.begin(Seen(ids, mask, past, types))


@torch.library.custom_op("hf_concepts::gather", mutates_args=("key",))
def _gather(key: Tensor, hidden: Tensor) -> None:
    if isinstance(tap := _TAPS.get(int(key)), TokenTap):
        tap.gather(hidden)


@torch.library.custom_op("hf_concepts::reach", mutates_args=("key",))
def _reach(key: Tensor, hidden: Tensor) -> Tensor:
    tap = _TAPS.get(int(key))
    return torch.empty_like(hidden).copy_(hidden if tap is None else tap.reach(hidden))


_reach.register_fake(lambda key, hidden: torch.empty_like(hidden))
