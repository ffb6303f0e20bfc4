"""Finding a model's blocks and the position that its head reads, by experiment."""

import numbers
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from . import anatomy
from .anatomy import UnsupportedModelError, backbone_of, core_of, hidden_of, text_config
from .positions import Position, ordinary_ids, token_id
from .private import uncompiled
from .site import Passing, Site, run
from .wrapping import Wrapped, as_network, logits_of

PATH_ADVICE = "Pass as `layer` the path of a module whose output is the sentence's vector, such as the pooler."
INPUT = ":input"  # after a module path, means what the module is given


def locate(model: Any, layer: int | str | None = None) -> Site:
    """The site of `layer`: a block counted from 0 (from the end if negative), or a module path.

    The default is the last block, or the one before it in a decoder-only model; in a module of the user's own,
    the sentence vector that its head is given. This runs the model on a few made-up tokens, and
    needs neither a tokenizer nor gradients.
    """
    model = uncompiled(as_network(model))
    if isinstance(layer, bool) or not isinstance(layer, numbers.Integral | str | None):
        raise TypeError(f"layer is {layer!r}. Give a block's index or a module path.")
    with torch.no_grad(), anatomy.borrowed(model):
        if isinstance(model, Wrapped) and layer is None:
            layer = model.default_layer or _head_path(model)
        if isinstance(layer, str) and layer.endswith(INPUT):
            return _at_input(model, layer)
        return _at_path(model, layer) if isinstance(layer, str) else _at_block(model, layer)


def _at_block(model: Any, layer: int | None) -> Site:
    last = _last_block(model)
    calls = list(last.upstream)
    if layer is None:
        layer = -min(2, len(calls)) if last.causal else -1
    if not -len(calls) <= layer < len(calls):
        raise ValueError(
            f"There is no layer {layer}: the model has {len(calls)} blocks. "
            f"Choose from 0 to {len(calls) - 1}, or from -{len(calls)} to -1."
        )
    index = int(layer) % len(calls)
    if index == last.layer:
        return last
    block = calls[index]
    shared = {"call": calls[:index].count(block), "n_calls": calls.count(block)}
    return replace(last, layer=index, module=block, upstream=calls[: index + 1], final=False, **shared)  # type: ignore[arg-type]


def _named_modules(model: Any) -> dict[str, nn.Module]:
    own = dict(model.module.named_modules()) if isinstance(model, Wrapped) else {}  # under the names that a user knows
    return dict(model.named_modules()) | dict(core_of(model).named_modules()) | own


def _module_at(model: Any, path: str) -> nn.Module:
    modules = _named_modules(model)
    if not path or path not in modules:
        raise ValueError(f"The model has no module {path!r}. Choose a name from model.named_modules().")
    return uncompiled(modules[path])


def _vectors_given(model: Any, modules: list[nn.Module]) -> list[tuple[nn.Module, Tensor | None]]:
    """Each call of these modules in one pass, with its first argument if that is one vector for the text."""
    calls: list[tuple[nn.Module, Tensor | None]] = []

    def keep(module: nn.Module, _twin: nn.Module, args: tuple[Any, ...], _kwargs: Any) -> None:
        given = args[0] if args and isinstance(args[0], Tensor) else None
        is_vector = given is not None and given.is_floating_point() and given.ndim == 2 and len(given) == 1
        calls.append((module, given if is_vector else None))

    with ExitStack() as hooks:
        for module in set(modules):
            hooks.enter_context(anatomy.hooked(module, partial(keep, module), before=True))
        run(model, **probe(model))
    return calls


def _at_input(model: Any, layer: str) -> Site:
    """The first sentence vector that a module is given. If that alone decides the logits, the blocks can be skipped."""
    module = _module_at(model, layer.removesuffix(INPUT))
    vectors = [vector for _, vector in _vectors_given(model, [module])]
    call = next((index for index, vector in enumerate(vectors) if vector is not None), None)
    if call is None or (vector := vectors[call]) is None:
        raise UnsupportedModelError(f"{layer!r} is not one vector for each text. {PATH_ADVICE}")
    place = {"module": module, "width": vector.shape[1], "call": call, "n_calls": len(vectors)}
    site = replace(_blocks(model)[0], layer=layer, position=Position.FIRST, reads_input=True, **place)  # type: ignore[arg-type]
    other = {name: values.flip(1)[:, 1:] for name, values in probe(model).items()}
    with site.hook(lambda passing: passing.filled(vector)):
        first, second = (_logits(model, inputs) for inputs in (probe(model), other))
    return site if first.allclose(second, atol=1e-6) else replace(site, upstream=(), final=False)


def _head_path(model: Wrapped) -> str | None:
    """The first input of a module that is one vector for the text, and that alone decides the logits."""
    paths = {uncompiled(module): path for path, module in model.module.named_modules() if path}
    calls = _vectors_given(model, list(paths))
    given = dict.fromkeys(paths[module] + INPUT for module, vector in calls if vector is not None)
    return next((layer for layer in given if _at_input(model, layer).final), None)


def _logits(model: Any, inputs: dict[str, Tensor]) -> Tensor:
    logits: Tensor | None = logits_of(run(model, **inputs))
    if logits is None or logits.ndim != 2:
        raise UnsupportedModelError(
            f"{type(getattr(model, 'module', core_of(model))).__name__} gives no logits for a text as a whole. "
            "Load the model with AutoModelForSequenceClassification, or have its forward return them."
        )
    return logits.float()


def _at_path(model: Any, path: str) -> Site:
    module = _module_at(model, path)
    outputs = [output for _, output in _record(model, [module])]
    hidden = hidden_of(outputs[-1]) if outputs else None
    if not isinstance(hidden, Tensor) or hidden.ndim not in (2, 3):
        raise UnsupportedModelError(
            f"The module {path!r} gives no states in a forward pass, so an edit of it does not move the logits. "
            f"{PATH_ADVICE}"
        )
    position = Position.FIRST if hidden.ndim == 2 else _last_block(model).position
    return Site(
        model,
        path,
        module,
        position,
        hidden.shape[-1],
        _time_first(hidden),
        len(outputs) - 1,
        len(outputs),
    )


def _blocks(model: Any) -> tuple[Site, Tensor]:
    """The last block, whatever the head reads of it, and a sample of its output."""
    records = _record(model, anatomy.find_blocks(model))
    if not records or hidden_of(records[-1][1]).ndim != 3:
        raise UnsupportedModelError(f"Found no stack of blocks in {type(model).__name__}. {PATH_ADVICE}")
    calls, (block, output) = [module for module, _ in records], records[-1]
    site = Site(
        model,
        layer=len(calls) - 1,
        module=block,
        position=Position.LAST_UNMASKED,
        width=hidden_of(output).shape[-1],
        time_first=_time_first(hidden_of(output)),
        call=calls.count(block) - 1,
        n_calls=calls.count(block),
        upstream=calls,
        n_extras=None if isinstance(output, Tensor) else len(output) - 1,
        final=True,
    )
    return site, hidden_of(output)


def _last_block(model: Any) -> Site:
    site, sample = _blocks(model)
    if anatomy.is_language_model(model):
        _check_mask_is_seen(site)
    else:
        site = _as_the_head_reads(site, sample)
    last_token = site.position in (Position.LAST_NON_PAD, Position.LAST_UNMASKED)
    return replace(site, causal=last_token and not core_of(model).config.is_encoder_decoder)


def _check_mask_is_seen(site: Site) -> None:
    masks: list[Tensor | None] = []
    with anatomy.skipping(site.upstream, site.n_extras), site.hook(lambda passing: masks.append(passing.seen.mask)):
        run(site.model, **probe(site.model))
    if not masks or masks[0] is None:
        raise UnsupportedModelError(
            f"{type(core_of(site.model)).__name__} does not hand its attention mask to its decoder, so the last "
            "token of a padded text cannot be told. Load its text model alone."
        )


def _as_the_head_reads(site: Site, sample: Tensor) -> Site:
    """The candidate whose state alone decides the logits.

    The last block's output is replaced by noise. Copying the right state over every other position
    then changes nothing, and copying a wrong one does.
    """
    noise = torch.randn(sample.shape, generator=torch.Generator().manual_seed(0)).to(sample)
    noise *= sample.float().std().nan_to_num(1).clamp(max=100)

    def logits(candidate: Site, visit: Callable[[Passing], Any]) -> Tensor:
        with (
            anatomy.skipping(site.upstream, site.n_extras),
            candidate.hook(visit),
            site.hook(lambda passing: anatomy.with_hidden(passing.output, noise)),  # runs first
        ):
            return _logits(site.model, probe(site.model))

    candidates = [replace(site, position=position) for position in Position]
    if (backbone := backbone_of(site.model)) is not core_of(site.model) and not site.time_first:
        # A pooled vector is taken after any final norm, so from the backbone's output.
        candidates.insert(-1, replace(candidates[-1], module=backbone, call=0, n_calls=1))
    reference = logits(site, lambda passing: None)
    errors = [float((logits(c, lambda p: p.filled(p.state)) - reference).abs().max()) for c in candidates]
    if not max(errors) > 0:
        raise UnsupportedModelError(
            "An edit of the last block's output does not move the logits: the head is constant, not finite, "
            f"or reads something else. {PATH_ADVICE}"
        )
    tolerance = max(errors) * (1e-3 if sample.dtype == torch.float32 else 0.05)
    for candidate, error in zip(candidates, errors, strict=True):
        # A single position is copied exactly; only a mean is rounded.
        suffices = error <= (tolerance if candidate.position is Position.MEAN else 1e-5 * max(errors))
        # An output that the head never reads (a backbone may have its own pooler) would also pass.
        if suffices and not logits(candidate, lambda p: p.filled(-p.state)).equal(reference):
            return candidate
    raise UnsupportedModelError(f"The head reads neither one token nor the mean of the tokens. {PATH_ADVICE}")


def probe(model: Any) -> dict[str, Tensor]:
    """One made-up text in which every `Position` is a different column."""
    config, device = text_config(model), anatomy.input_device(model)
    ids = ordinary_ids(config, 8)
    if (eos := token_id(config, "eos")) is not None and eos < getattr(config, "vocab_size", 0):
        ids[3] = eos
    if (pad := token_id(config, "pad")) is not None and pad >= 0:
        ids[6:] = pad, pad
    mask = [1, 1, 1, 1, 1, 0, 0, 0]
    return {
        "input_ids": torch.tensor([ids], device=device),
        "attention_mask": torch.tensor([mask], device=device),
    }


def _record(model: Any, modules: list[nn.Module]) -> list[tuple[nn.Module, Any]]:
    """Each call of these modules in one pass, with its output."""
    records: list[tuple[nn.Module, Any]] = []

    def keep(module: nn.Module, _twin: nn.Module, _args: Any, output: Any) -> None:
        records.append((module, output))

    with ExitStack() as hooks:
        for module in set(modules):
            hooks.enter_context(anatomy.hooked(module, partial(keep, module)))
        run(model, **probe(model))
    return records


def _time_first(hidden: Tensor) -> bool:
    return hidden.ndim == 3 and hidden.shape[0] > 1  # the probe is a batch of one
