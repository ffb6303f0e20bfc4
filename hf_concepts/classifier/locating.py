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

PATH_ADVICE = "Pass as `layer` the path of a module whose output is the sentence's vector, such as the pooler."


def locate(model: Any, layer: int | str | None = None) -> Site:
    """The site of `layer`: a block counted from 0 (from the end if negative), or a module path.

    The default is the last block, or the one before it in a decoder-only model. This runs the model on
    a few made-up tokens, and needs neither a tokenizer nor gradients.
    """
    if not isinstance(model, nn.Module) or not hasattr(core_of(model), "config"):
        raise TypeError(f"Expected a transformers model or a PeftModel, got {type(model).__name__}.")
    if isinstance(layer, bool) or not isinstance(layer, numbers.Integral | str | None):
        raise TypeError(f"layer is {layer!r}. Give a block's index or a module path.")
    model = uncompiled(model)
    with torch.no_grad(), anatomy.borrowed(model):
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


def _at_path(model: Any, path: str) -> Site:
    modules = dict(model.named_modules()) | dict(core_of(model).named_modules())
    if not path or path not in modules:
        raise ValueError(f"The model has no module {path!r}. Choose a name from model.named_modules().")
    module = uncompiled(modules[path])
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


def _last_block(model: Any) -> Site:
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
    if anatomy.is_language_model(model):
        _check_mask_is_seen(site)
    else:
        site = _as_the_head_reads(site, hidden_of(output))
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
            output = run(site.model, **probe(site.model))
        if getattr(output, "logits", None) is None or output.logits.ndim != 2:
            raise UnsupportedModelError(
                f"{type(core_of(site.model)).__name__} gives no logits for a text as a whole. "
                "Load the model with AutoModelForSequenceClassification."
            )
        return output.logits.float()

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
