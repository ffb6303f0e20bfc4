"""The rest of the model after the site, run on edited states without rerunning what came before."""

import copy
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from typing import Any

import torch
from torch import Tensor

from ..text.pairs import Text
from . import anatomy, private
from .positions import Position, Seen, ordinary_ids, token_id
from .runner import Runner
from .site import Passing, Site

Resume = Callable[[Tensor, Tensor], Tensor]  # (states, their rows in the batch) -> logits


class Tail:
    """Logits from states, each run as a sequence of one token.

    After the last block this is the head alone, and exact. Before it, later blocks see no context.
    """

    edits_at_once = sys.maxsize  # against one context; the self-check lowers it, to see that a context can be reused

    def __init__(self, runner: Runner, site: Site, texts: Sequence[Text] = ()) -> None:
        self.runner, self.site, self.texts = runner, site, texts

    def __call__(self, states: Tensor, rows: Tensor | None = None) -> Tensor:
        """Logits `[m, outputs]` for `states` `[m, d]`, on their device and differentiable in them.

        State `i` stands in for the state of text `rows[i]`; by default, of text `i`. A text's context is
        worked out once a call, so pass all the edits of a text together.
        """
        with anatomy.borrowed(self.runner.model):
            return self._run(states, torch.arange(len(states)) if rows is None else rows).to(states.device)

    def _run(self, states: Tensor, rows: Tensor) -> Tensor:
        config, device = anatomy.text_config(self.site.model), anatomy.input_device(self.site.model)
        token = token_id(config, "eos") if self.site.position is Position.LAST_EOS else ordinary_ids(config, 1)[0]

        def run(chosen: list[int]) -> Tensor:
            ids = torch.tensor([[token]] * len(chosen), device=device)
            return self._one_token(states[chosen], input_ids=ids, attention_mask=torch.ones_like(ids))

        # A language model's logits can be as wide as its vocabulary, so a state counts as several tokens.
        return torch.cat(list(self.runner.fitting(run, list(range(len(states))), 4)))

    def _one_token(self, states: Tensor, **inputs: Any) -> Tensor:
        with (
            anatomy.skipping(self.site.upstream, self.site.n_extras),
            self.site.hook(lambda p: p.filled(states)),
            self.runner.labels_only(),
        ):
            return self.runner.class_logits(self.runner.forward(anatomy.core_of(self.site.model), **inputs))


class _Reached(Exception):
    """Ends a forward pass at the site."""


class ReplayTail(Tail):
    """Records every token's output at the site once, and reruns only the later blocks for each edit."""

    def _run(self, states: Tensor, rows: Tensor) -> Tensor:
        edits = defaultdict(list)
        for index, row in enumerate(rows.tolist()):
            edits[row].append(index)
        tokens, _ = self.runner.tokenize([self.texts[row] for row in edits])
        by_text = list(edits.values())

        def run(batch: list[int]) -> list[tuple[list[int], Tensor]]:
            with torch.no_grad():
                resume, length = self._prepare(self.runner.collate([tokens[text] for text in batch]))
            indices = [index for text in batch for index in by_text[text]]
            places = torch.tensor([place for place, text in enumerate(batch) for _ in by_text[text]])
            step = min(self.runner.batch_size(length), self.edits_at_once)
            parts = (slice(start, start + step) for start in range(0, len(indices), step))
            return [(indices[part], resume(states[indices[part]], places[part])) for part in parts]

        def results() -> Iterator[tuple[list[int], Tensor]]:
            for batch in self.runner.batches(tokens, pad_up_to=0):
                for parts in self.runner.fitting(run, batch, len(tokens[batch[0]]["input_ids"])):
                    yield from parts

        indices, logits = zip(*results(), strict=True)
        return torch.cat(logits)[torch.tensor([index for part in indices for index in part]).argsort()]

    def _prepare(self, inputs: dict[str, Tensor]) -> tuple[Resume, int]:
        """Work out a batch's context. Also returns the tokens that one edit then costs."""
        site, recorded, size = self.site, {}, len(inputs["input_ids"])
        has_encoder = site.upstream and anatomy.core_of(site.model).config.is_encoder_decoder
        encoder = anatomy.backbone_of(site.model).get_encoder() if has_encoder else None

        def stop(passing: Passing) -> None:
            recorded["site"] = passing
            raise _Reached

        with ExitStack() as stack:
            if encoder is not None:
                stack.enter_context(anatomy.hooked(encoder, lambda _, __, out: recorded.update(encoder=out)))
            with site.hook(stop), suppress(_Reached):
                self.runner.logits(**inputs)

        def resume(states: Tensor, places: Tensor) -> Tensor:
            def select(values: Any) -> Any:
                return private.map_tensors(lambda t: t[places] if t.ndim and len(t) == size else t, values)

            def replay(passing: Passing) -> Any:
                before: Passing = recorded["site"]
                output = anatomy.with_hidden(select(before.output), before.restore(before.hidden[places]))
                passing = site.passing(output, passing.seen)
                return passing.shifted(states.to(passing.hidden.device) - passing.state)

            with ExitStack() as stack:
                if encoder is not None:
                    stack.enter_context(anatomy.replaced_forward(encoder, lambda *_, **__: select(recorded["encoder"])))
                with anatomy.skipping(site.upstream, site.n_extras), site.hook(replay):
                    return self.runner.logits(**select(inputs))

        return resume, inputs["input_ids"].shape[1]


class PrefixTail(ReplayTail):
    """Fills a decoder's key-value cache once, and runs only the last token for each edit."""

    def _prepare(self, inputs: dict[str, Tensor]) -> tuple[Resume, int]:
        ids, site = inputs["input_ids"], self.site
        read = site.position.where(ids[..., None], Seen(ids), anatomy.text_config(site.model))
        if ids.shape[1] == 1 or not read[:, -1].all():  # no prefix, or a text that ends in the pad token
            return super()._prepare(inputs)
        prefix = {name: values[:, :-1] for name, values in inputs.items()}
        with self.runner.labels_only():
            cache = self.runner.forward(site.model, **prefix, use_cache=True).cache
        last = {name: values[:, -1:] for name, values in inputs.items() if name != "attention_mask"}

        def resume(states: Tensor, places: Tensor) -> Tensor:
            if states.requires_grad and any(cache.is_linear):  # a step overwrites what its gradient needs
                with torch.no_grad():
                    replay, _ = ReplayTail._prepare(self, inputs)
                return replay(states, places)
            fork, skipped = copy.copy(cache), len(site.upstream)
            fork.layers = [*cache.layers[:skipped], *(_forked(layer, places) for layer in cache.layers[skipped:])]
            step = {name: values[places] for name, values in last.items()}
            return self._one_token(states, **step, cache=fork, use_cache=True)

        # An edit copies the later blocks' keys and values, a small part of what a pass holds.
        return resume, 4 + ids.shape[1] // 16


def _forked(layer: Any, places: Tensor) -> Any:
    """These rows of a cache's layer. Recurrent and convolutional layers write into their dicts and counters."""
    fork = copy.copy(layer)
    vars(fork).update(private.map_tensors(lambda values: values if values.ndim else values.clone(), vars(layer)))
    fork.reorder_cache(places)
    return fork


class FramedTail(Tail):
    """The tail for the states of texts, by the model's tail over their inputs."""

    def __init__(self, inner: Tail) -> None:
        super().__init__(inner.runner, inner.site, inner.texts)
        self._inner = inner

    def _run(self, states: Tensor, rows: Tensor) -> Tensor:
        return self.runner.frame.resumed(self._inner, states, rows)


def framed(tail: Tail) -> Tail:
    return tail if tail.runner.frame.kind is None else FramedTail(tail)


def tail_candidates(site: Site) -> list[type[Tail]]:
    """The tails that should be exact at this site, cheapest first."""
    if site.final:
        return [Tail, ReplayTail]
    return [PrefixTail, ReplayTail] if site.causal else [ReplayTail]
