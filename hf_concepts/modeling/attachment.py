"""A concept model's hooks on a live classifier."""

import asyncio
import math
import threading
import time
import warnings
from contextvars import ContextVar
from functools import partial
from typing import Any, Self
from weakref import WeakKeyDictionary, WeakSet

from torch import Tensor, nn
from transformers import PreTrainedModel

from ..classifier.classifier import Classifier
from ..classifier.embeddings import is_setfit
from ..classifier.identity import fingerprint, same_weights
from ..network.anatomy import backbone_of
from ..network.frames import check_attachable
from ..network.gathering import Gathered
from ..network.locating import locate
from ..network.site import Passing, Site
from ..network.taps import Tap, TokenTap, Visit
from ..spans.live import LivePass, last_site
from .config import ConceptConfig

_LOCK = threading.RLock()
_GROUPS: "WeakSet[_Group]" = WeakSet()  # each is kept alive by its hooks on the model
_BLOCKS: ContextVar[frozenset[object]] = ContextVar("blocks", default=frozenset())  # the `with` blocks we are in
_SETTLES_IN = 0.1  # seconds between `attach` and a `with` on its result, at most


class Attachment:
    """What `ConceptModel.attach` returns.

    In a `with` block it belongs to that thread or asyncio task, and to what they start with their context.
    Otherwise it stands: it acts in every thread, until `remove`. A copy of the model does not keep it.
    """

    def __init__(self, concept_model: Any, model: Any, factors: Tensor | None, layer: Any) -> None:
        check_attachable(source := concept_model.config.source or {})
        if layer is None:
            layer = source.get("layer", getattr(model, "layer", None) if hasattr(model, "site") else None)
        if not isinstance(model, nn.Module):
            model = Classifier(model).model if is_setfit(model) else getattr(model, "model", model)
        self._site = locate(model, layer)
        check_match(concept_model.config, self._site)
        if concept_model.span_finder is not None and not self._site.upstream:
            raise ValueError(f"These concepts are read from tokens, and {layer!r} has none. Leave `layer` unset.")
        self._concept_model, self._factors = concept_model, factors
        self._finder = concept_model.span_finder
        self._last = None if self._finder is None else last_site(self._site)
        self._traces: WeakKeyDictionary[Any, Tensor] = WeakKeyDictionary()
        self._passes: WeakKeyDictionary[Any, LivePass] = WeakKeyDictionary()
        self._block: object | None = None
        self._owners, self._settled = _workers(), threading.Event()
        self._since = math.inf
        with _LOCK:
            self._group = next((group for group in _GROUPS if group.takes(self)), None) or _Group()
            self._group.add(self)
        self._since = time.monotonic()

    @property
    def concepts(self) -> Tensor | None:
        """The activations `[batch, n_concepts]` in this thread's or task's latest pass, before any scaling.

        In `generate`, those at the end of the prompt, which is also the only token edited.
        """
        return next((self._traces[worker] for worker in _workers() if worker in self._traces), None)

    @property
    def reasons(self) -> Tensor | None:
        """What `Explainer.transform` gives for the texts of that same pass, `[batch, n_concepts]`, before any scaling.

        It takes no further pass, and is worked out when it is asked for.
        """
        if (of_spans := self._concept_model.of_spans) is None:
            return self.concepts
        if self._finder is None:
            raise ValueError(
                "These concepts read each clause alone, which a pass over the whole text does not do. Use "
                "explainer.transform, or find concepts anew with hc.discover. trace.concepts holds their estimate."
            )
        live = next((self._passes[worker] for worker in _workers() if worker in self._passes), None)
        return None if live is None else of_spans.of_texts(live.spans.rows, of_spans.encode(live.spans), len(live))

    def remove(self) -> None:
        """Take the hooks off. Calling it again does nothing."""
        with _LOCK:
            self._group.discard(self)
        self._settled.set()

    def __enter__(self) -> Self:
        self._block, self._owners = self._block or object(), _workers()
        _BLOCKS.set(_BLOCKS.get() | {self._block})
        self._settled.set()
        return self

    def __exit__(self, *_: object) -> None:
        _BLOCKS.set(_BLOCKS.get() - {self._block})
        self.remove()

    def __repr__(self) -> str:
        what = "reads" if self._factors is None else "edits"
        if self not in self._group.members or self._group.is_replaced(self):
            return "Attachment(removed)"
        if self._block is not None:
            return f"Attachment({what} layer {self._site.layer!r} in the thread or task of its `with` block)"
        return f"Attachment(standing: {what} layer {self._site.layer!r} in every thread, until .remove())"

    def _applies(self) -> bool:
        # A new attachment cannot know that a `with` is about to claim it, so other threads wait to see.
        if threading.current_thread() not in self._owners and not self._settled.is_set():
            self._settled.wait(_SETTLES_IN - max(0, time.monotonic() - self._since))
            self._settled.set()
        return self._block is None or self._block in _BLOCKS.get()

    def _visit(self, edits: bool, passing: Passing) -> Any:
        state = passing.state
        concepts = self._concept_model.encode(state)
        for worker in _workers() + (self._owners if self._block else []):
            self._traces[worker] = concepts.detach()
        if self._factors is None or not edits or self._finder is not None:
            return None
        return passing.shifted(self._concept_model.difference(state, concepts, concepts * self._factors.to(concepts)))

    def _visit_tokens(self, edits: bool, passing: Passing, gathered: Gathered, length: int | None) -> Any:
        assert self._last is not None
        live = LivePass(self._finder, gathered, passing.seen, length)
        for worker in _workers() + (self._owners if self._block else []):
            self._passes[worker] = live
        if self._factors is None or not edits:
            return None
        factors = self._concept_model.of_spans.factors(live.spans, self._factors)
        return passing.shifted(live.shift(factors, passing.state, self._last))


class _Group:
    """The edits, or else the readers, of one set of concepts on one model, oldest first.

    A standing member replaces the one before it. That one stays listed while the newcomer may yet turn out
    to be a `with` block, after which it must still stand.
    """

    def __init__(self) -> None:
        self.members: tuple[Attachment, ...] = ()
        self.taps: dict[int | str, list[Tap]] = {}
        _GROUPS.add(self)

    def takes(self, new: Attachment) -> bool:
        return any(
            backbone_of(old._site.model) is backbone_of(new._site.model)
            and (old._factors is None) == (new._factors is None)
            and _same_concepts(old._concept_model, new._concept_model)
            for old in self.members[-1:]
        )

    def add(self, new: Attachment) -> None:
        standing, thread = [each for each in self.members if each._block is None], threading.current_thread()
        settled = [i for i, each in enumerate(standing) if each._settled.is_set() or each._owners[-1] is thread]
        replaced = standing[: max(settled, default=0)]
        self._keep([*(each for each in self.members if each not in replaced), new])

    def discard(self, gone: Attachment) -> None:
        if gone in self.members:
            earlier = self.members[: self.members.index(gone)] if gone._block is None else ()
            self._keep([m for m in self.members if m is not gone and not (m in earlier and m._block is None)])

    def is_replaced(self, member: Attachment) -> bool:
        later = self.members[self.members.index(member) + 1 :]
        return member._block is None and any(each._block is None for each in later)

    def visits(self, layer: int | str, visit: Visit) -> list[Visit]:
        """This thread's or task's, newest first. An edit that is there twice acts once."""
        visits: list[Visit] = []
        stands, edits = True, []
        for member in reversed(self.members):
            if not member._applies() or (member._block is None and not stands):
                continue
            edit = member._factors is not None and (member._site.layer, member._factors.tolist())
            if member._site.layer == layer:
                visits.append(partial(visit, member, edit not in edits))
            edits.append(edit)
            stands = stands and member._block is not None and not edit
        return visits

    def edits(self) -> bool:
        return any(member._factors is not None and member._applies() for member in self.members)

    def _keep(self, members: list[Attachment]) -> None:
        sites = {member._site.layer: (member._site, member._last) for member in members}
        for layer in sites.keys() - self.taps.keys():
            (site, last), taps = sites[layer], self.taps.setdefault(layer, [])
            if last is not None:  # a later hook goes first, so the state is read before this one edits it
                taps.append(TokenTap(site, last, partial(self.visits, layer, Attachment._visit_tokens), self.edits))
            taps.append(Tap(site, partial(self.visits, layer, Attachment._visit), self.edits))
        self.members = tuple(members)
        for layer in self.taps.keys() - sites.keys():
            for tap in self.taps.pop(layer):
                tap.close()


def _workers() -> list[Any]:
    """The asyncio task that is running, if any, and the thread."""
    try:
        task = asyncio.current_task()
    except RuntimeError:
        task = None
    return [worker for worker in (task, threading.current_thread()) if worker is not None]


def _same_concepts(first: PreTrainedModel, second: PreTrainedModel) -> bool:
    """Whether these are one concept model, or two loads of one checkpoint."""
    ours, theirs = first.state_dict(), second.state_dict()
    same_kind = first.config.model_type == second.config.model_type and ours.keys() == theirs.keys()
    return first is second or (same_kind and all(ours[name].equal(theirs[name].to(ours[name])) for name in ours))


def check_match(config: ConceptConfig, site: Site) -> None:
    """Refuse a classifier of another shape, and warn of one with other weights or read at another layer."""
    source = config.source or {}
    fitted_on = source.get("id") or "the classifier that they were fitted on"
    if site.width != config.hidden_size:
        raise ValueError(
            f"These concepts take states of width {config.hidden_size}, and this model's have width "
            f"{site.width}. Use {fitted_on}, or fit concepts on this model."
        )
    if "fingerprint" in source and not same_weights(source["fingerprint"], fingerprint(site.model)):
        warnings.warn(
            f"This model's weights differ from those the concepts were fitted on, so they may mean nothing "
            f"here. Use {fitted_on}, or fit concepts on this model.",
            stacklevel=4,
        )
    elif source.get("layer", site.layer) != site.layer:
        warnings.warn(
            f"The concepts were fitted at layer {source['layer']!r}, and are used at layer {site.layer!r}, "
            "where they may mean nothing. Leave `layer` unset.",
            stacklevel=4,
        )
