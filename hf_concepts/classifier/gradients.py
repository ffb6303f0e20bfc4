"""Gradients in a classifier's input: how much it uses each token, and its states with words faded out."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..network import anatomy
from ..network.anatomy import UnsupportedModelError
from ..network.runner import Runner, Tokens
from ..network.selfcheck import try_padding
from ..network.site import Site
from ..text.pairs import Span, Text
from .tokens import Words, words_of

_SAMPLED_TOKENS = 1024
_BACKWARD_BYTES = 2**31
_KEPT_PER_BLOCK = 24  # the vectors of a block's width that a backward pass keeps for each token, about

Aim = Callable[[Tensor], Tensor]


class Used(NamedTuple):
    """The words that a model read, the size of the gradient at each, and the text's logits if this pass gave them."""

    spans: list[Span]
    sizes: Tensor
    logits: Tensor | None


def rows_with_gradient(runner: Runner, site: Site, length: int) -> int:
    """How many texts of `length` tokens to run at once. A backward pass keeps what every block worked out."""
    length, backbone = length * runner.frame.fan, anatomy.backbone_of(runner.model)
    config = anatomy.text_config(runner.model)
    n_blocks = len(anatomy.find_blocks(runner.model)) * (1 + backbone.config.is_encoder_decoder)
    per_token = (
        _KEPT_PER_BLOCK * max(1, n_blocks) * getattr(config, "hidden_size", site.width) * backbone.dtype.itemsize
    )
    return max(1, min(runner.batch_size(length) // 4, _BACKWARD_BYTES // (per_token * length)))


@torch.inference_mode(False)
@torch.enable_grad()
def token_gradients(runner: Runner, site: Site, tokens: Sequence[Tokens], aim: Aim) -> tuple[Tensor, Tensor, Tensor]:
    """One pass and its backward pass, over a batch of a differentiable classifier's inputs.

    Returns the logits, and for the sum of `aim(logits)` two tensors `[batch, time]`: the gradient's norm at each
    token times its embedding's, which says how much the token is used, and their product, which has a sign.
    """
    embedded: list[Tensor] = []

    def keep(_table: nn.Module, _args: Any, output: Tensor) -> Tensor | None:
        if embedded:  # a decoder may share its encoder's table
            return None
        embedded.append(output.detach().requires_grad_())
        return embedded[0].clone()  # some models add to it in place

    with anatomy.borrowed(runner.model), ExitStack() as hooks:
        for table in _tables(runner.model):
            hooks.enter_context(anatomy.hooked(table, keep))
        logits = runner.logits(**(inputs := runner.collate(tokens)))
        if not embedded or not logits.requires_grad:
            raise UnsupportedModelError("This model's logits have no gradient in its input embeddings.")
        [gradient] = torch.autograd.grad(aim(logits).sum(), embedded)
    gradient, vectors = gradient.float().nan_to_num(0, 0, 0), embedded[0].detach().float()
    both = torch.stack([gradient.norm(dim=2) * vectors.norm(dim=2), (gradient * vectors).sum(2)]).cpu()
    sizes, signed = (both.transpose(1, 2) if site.time_first else both)[..., : inputs["input_ids"].shape[1]]
    return logits.detach().cpu(), sizes, signed


def word_gradients(
    runner: Runner, site: Site, texts: Sequence[Text], labels: Sequence[int], aims: Sequence[Aim]
) -> list[Used]:
    """How much each text's words are used for its aim, a function of its logits.

    Of the inputs that a zero-shot model makes of a text, only that for its class in `labels` is run.
    """
    frame, found = runner.frame, dict[int, Used]()
    places = [label % frame.fan for label in labels]
    words = [(own := words_of(runner, text), *own.more)[place] for text, place in zip(texts, places, strict=True)]

    def run(rows: list[int]) -> None:
        def aim(logits: Tensor) -> Tensor:
            chosen = F.one_hot(torch.tensor([places[row] for row in rows]), frame.fan)[..., None]
            _, framed = frame.outputs([texts[row] for row in rows], [], (chosen * logits.cpu()[:, None]).flatten(0, 1))
            return torch.stack([aims[row](own) for row, own in zip(rows, framed, strict=True)])

        logits, sizes, _ = token_gradients(runner, site, [tokens[row] for row in rows], aim)
        for place, row in enumerate(rows):
            owners = torch.tensor(words[row].of_token) + 1
            sums = torch.zeros(len(words[row].spans) + 1).index_add(0, owners, sizes[place, : len(owners)] ** 2)
            exact = frame.fan == 1 and runner.rounding is None
            found[row] = Used(words[row].spans, sums[1:].sqrt(), logits[place] if exact else None)

    try_padding(runner, [site], tokens := [each.tokens for each in words])
    for batch in runner.batches(tokens):
        size = rows_with_gradient(runner, site, len(words[batch[0]].of_token))
        for start in range(0, len(batch), size):
            run(batch[start : start + size])
    return [found[row] for row in range(len(texts))]


def faded_states(runner: Runner, site: Site, words: Words, presence: Tensor) -> Tensor:
    """States `[m, d]` for `presence` `[m, words]`, and differentiable in it.

    At 1 a word's tokens have their own embeddings, and at 0 a blank one. The embeddings are swapped by a
    hook while the model still gets the real ids, by which it finds positions, padding and the end.
    """
    states = torch.cat([_faded(runner, site, each, presence) for each in (words, *words.more)], 1)
    if states.shape[1] != site.width or anatomy.rounds_inputs(runner.model):
        raise UnsupportedModelError(
            "This classifier has no gradient, as a function or a model in int8 has not, so words cannot be "
            "attributed. The reasons of `explain` need none."
        )
    return states


def _faded(runner: Runner, site: Site, words: Words, presence: Tensor) -> Tensor:
    inputs = runner.collate([words.tokens] * len(presence))
    ids, of_token = inputs["input_ids"][0], torch.tensor(words.of_token)
    weights = F.pad(presence, (0, 1), value=1)[:, of_token]  # -1 picks the column of ones
    states, faded = [], []

    def fade(table: nn.Module, args: tuple[Any, ...], output: Tensor) -> Tensor:
        share = _laid_out(weights, ids, args[0], site.time_first).to(output.device)[..., None]
        faded.append(table)
        blank = _blank(table, runner.tokenizer, args[0].device)
        return torch.lerp(blank.to(output.device), output.float(), share).to(output.dtype)

    with anatomy.borrowed(runner.model), ExitStack() as hooks:
        for table in _tables(runner.model):
            hooks.enter_context(anatomy.hooked(table, fade))
        hooks.enter_context(site.hook(lambda passing: states.append(passing.state)))
        runner.logits(**inputs)
    if not faded:
        raise UnsupportedModelError("This model does not call its input embeddings, so words cannot be attributed.")
    return states[0]


def _tables(model: Any) -> list[nn.Module]:
    """The modules that embed tokens: an encoder and a decoder may each have one."""
    backbone = anatomy.backbone_of(model)
    stacks = [backbone.get_encoder(), backbone.get_decoder()] if backbone.config.is_encoder_decoder else []
    return list({stack.get_input_embeddings() for stack in stacks or [anatomy.core_of(model)]})


def _laid_out(weights: Tensor, ids: Tensor, given: Tensor, time_first: bool) -> Tensor:
    """`weights` `[m, time]` in the layout of the ids that an embedding table was `given`."""
    row = (given[:, 0] if time_first else given[0]).to(ids.device)
    if row[: len(ids)].equal(ids):
        weights = F.pad(weights, (0, len(row) - len(ids)), value=1)  # some models pad for themselves
    elif row[1:].equal(ids[:-1]):
        weights = F.pad(weights[:, :-1], (1, 0), value=1)  # a decoder's copy, one place later
    else:
        raise UnsupportedModelError("This model rearranges its tokens, so words cannot be attributed.")
    return weights.T if time_first else weights


@torch.no_grad()
def _blank(table: nn.Module, tokenizer: Any, device: torch.device) -> Tensor:
    """The mean token's embedding.

    Zero would not do: a model that normalises its input first jumps at zero, and no number of steps adds up.
    """
    size = min(len(tokenizer), len(table.weight))  # type: ignore[arg-type]
    ids = torch.linspace(0, size - 1, min(size, _SAMPLED_TOKENS), device=device).long()
    return table.forward(ids[None])[0].float().mean(0)
