"""Two ways to read faster, each taken only after an experiment shows that it changes nothing on this model."""

import logging
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from . import anatomy
from .locating import locate, probe
from .positions import Position, Seen
from .precision import FULL_PRECISION_TOLERANCE, precisely
from .runner import Runner, Tokens
from .site import Site, as_attached

logger = logging.getLogger(__name__)

Read = Callable[[Runner, Sequence[Site], Sequence[Tokens]], tuple[list[Tensor], Tensor]]

_WORTH_NARROWING = 4096  # tokens, against the few short passes that find the layers
_FAILURES = (AttributeError, IndexError, KeyError, RuntimeError, TypeError, ValueError)


def try_padding(runner: Runner, sites: Sequence[Site], tokens: Sequence[Tokens], read: Read) -> None:
    """Let the runner pad these texts, if that saves more than the proof costs and the proof holds.

    The shortest text is read alone, and padded to the longest batch: some models change their position
    encoding or their attention with the length, so a proof at one length says nothing of greater ones.
    """
    if runner.padding_failed:
        return
    lengths = [len(inputs["input_ids"]) for inputs in tokens]
    batches = runner.batches(tokens, pad_up_to=max(lengths))
    longest = next((batch[0] for batch in batches if lengths[batch[0]] > lengths[batch[-1]]), None)
    saved = len(runner.batches(tokens)) - len(batches)
    if longest is None or lengths[longest] <= runner.pad_up_to or (saved - 2) * runner.pass_cost < 2 * lengths[longest]:
        return
    alike = (inputs for inputs in tokens if runner.kind(inputs) == runner.kind(tokens[longest]))
    short = min(alike, key=lambda inputs: len(inputs["input_ids"]))

    def is_exact(runner: Runner, tolerance: float) -> bool:
        if tolerance <= FULL_PRECISION_TOLERANCE:
            tolerance /= 10
        elif not all(site.causal for site in sites):  # where no token can see the padding, a rough check will do
            return False
        (states, logits), (padded, padded_logits) = (
            read(runner, sites, r) for r in ([short], [short, tokens[longest]])
        )
        pairs = zip([*states, logits], [*padded, padded_logits], strict=True)
        return all((alone[0] - among[0]).abs().max() <= tolerance * among.abs().max() for alone, among in pairs)

    try:
        with as_attached(False):
            exact = precisely(runner, is_exact)
    except _FAILURES:
        logger.info("A padded batch does not run on this model.", exc_info=True)
        exact = False
    if exact:
        runner.pad_up_to = lengths[longest]
    else:
        runner.padding_failed = True
        logger.info("Padding to %d tokens changes this model's results, and is not used.", lengths[longest])


def narrowed(runner: Runner, n_tokens: int) -> ExitStack:
    """Within `borrowed`, have the last block's layers work only on the token that the head reads, where they can.

    That is all of them but the keys and values. The block's output for the other tokens then means nothing.
    """
    if runner.narrowed is None and n_tokens >= _WORTH_NARROWING:
        try:
            with as_attached(False):
                last = locate(runner.model, -1)
                runner.narrowed = last, _unread_elsewhere(runner, last)
        except _FAILURES:
            logger.info("The last block of this model runs in full.", exc_info=True)
    if runner.narrowed is None or not runner.narrowed[1] or n_tokens < _WORTH_NARROWING:
        return ExitStack()
    last, layers = runner.narrowed
    hooks, read = _watching(last)

    def one_token(_: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        read.narrow = len(args) == 1 and not kwargs and _is_of_tokens(args[0], read)
        if not read.narrow:
            return None
        columns = read.where.int().argmax(1).to(args[0].device)
        return (args[0][torch.arange(len(columns), device=columns.device), columns][:, None], *args[1:]), kwargs

    def every_token(_module: nn.Module, _args: Any, output: Tensor) -> Tensor | None:
        return output.repeat(1, read.where.shape[1], 1) if read.narrow else None

    for layer in layers:
        hooks.enter_context(anatomy.hooked(layer, one_token, before=True))
        hooks.enter_context(anatomy.hooked(layer, every_token))
    return hooks


class _Read:
    """Which token the head will read in the pass that is running."""

    seen: Seen
    where: Tensor
    narrow: bool


def _watching(last: Site) -> tuple[ExitStack, _Read]:
    hooks, read = ExitStack(), _Read()

    def at_entry(_: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        read.seen = Seen.in_call(args, kwargs)

    def at_block(_: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        read.where = last.position.where(anatomy.given_hidden(args, kwargs), read.seen, anatomy.text_config(last.model))

    hooks.enter_context(anatomy.hooked(anatomy.entry_of(last.model), at_entry, before=True))
    hooks.enter_context(anatomy.hooked(last.module, at_block, before=True))
    return hooks, read


def _unread_elsewhere(runner: Runner, last: Site) -> list[nn.Module]:
    """The linear layers whose input for the other tokens can be NaN without reaching the logits.

    A part that holds no others and passes the same test, as a feed-forward network does, stands for them.
    """
    if last.position is Position.MEAN or last.time_first or last.n_calls > 1:
        return []
    hooks, read = _watching(last)

    def is_unread(part: nn.Module) -> bool:
        fits: list[bool] = []

        def spoil(_: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
            fits.append(len(args) == 1 and not kwargs and _is_of_tokens(args[0], read))
            return (
                ((args[0].masked_fill(~read.where[..., None].to(args[0].device), torch.nan),), {}) if fits[-1] else None
            )

        with (
            anatomy.hooked(part, spoil, before=True),
            anatomy.hooked(part, lambda _, __, output: fits.append(_is_of_tokens(output, read))),
            anatomy.skipping(last.upstream[:-1], last.n_extras),
        ):
            logits = runner.logits(**probe(last.model))
        return fits == [True, True] and bool(logits.isfinite().all())

    def within(part: nn.Module) -> list[nn.Module]:
        if isinstance(part, nn.Linear | Conv1D):
            return [part] if is_unread(part) else []
        found = list(dict.fromkeys(inner for child in part.children() for inner in within(child)))
        whole = found and _linear_layers([part]) == _linear_layers(found) and not list(part.parameters(recurse=False))
        return [part] if whole and part is not last.module and is_unread(part) else found

    with hooks:
        return within(last.module)


def _is_of_tokens(value: Any, read: _Read) -> bool:
    return isinstance(value, Tensor) and value.shape[:-1] == read.where.shape


def _linear_layers(parts: list[nn.Module]) -> set[nn.Module]:
    return {layer for part in parts for layer in part.modules() if isinstance(layer, nn.Linear | Conv1D)}
