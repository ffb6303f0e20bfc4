"""A check, on a few real texts, that batching, reading and editing agree with the plain model."""

import logging
from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor

from ..data.texts import Text
from .anatomy import UnsupportedModelError
from .extraction import read_batch
from .locating import PATH_ADVICE
from .precision import precisely
from .runner import Runner, Tokens
from .site import Passing, Site, run
from .tails import Tail, tail_candidates

logger = logging.getLogger(__name__)


@torch.no_grad()
def self_check(runner: Runner, site: Site, texts: Sequence[Text]) -> type[Tail]:
    """Return the cheapest tail that equals a full pass, or raise `UnsupportedModelError`."""
    return precisely(runner, partial(_check, site, runner.frame.inputs(texts[:64])))


def _check(site: Site, texts: Sequence[Text], runner: Runner, share: float) -> type[Tail]:
    texts, tokens = _sample(runner, texts)
    parts = [(batch, read_batch(runner, [site], [tokens[i] for i in batch])) for batch in runner.batches(tokens, 0)]
    order = torch.tensor([row for batch, _ in parts for row in batch]).argsort()
    states = torch.cat([hidden[0] for _, (hidden, _) in parts])[order]
    logits = torch.cat([logits for _, (_, logits) in parts])[order]

    noise = torch.randn(states.shape, generator=torch.Generator().manual_seed(0))
    deltas = noise * states.std(1, keepdim=True, correction=0)
    plain = torch.cat([_alone(runner, site, inputs) for inputs in tokens])
    edited = torch.cat([_alone(runner, site, inputs, delta) for inputs, delta in zip(tokens, deltas, strict=True)])
    tolerance = share * float(torch.cat([plain, edited]).abs().max())

    if not (gap := float((logits - plain).abs().max())) <= tolerance:
        raise UnsupportedModelError(
            f"In a batch the logits differ by {gap:.3g} from the model's on each text alone (allowed: "
            f"{tolerance:.3g}). The model is random, or mixes its rows. Try batch_tokens=1."
        )
    if edited.equal(plain):
        raise UnsupportedModelError(
            f"An edit of the state at layer {site.layer!r} does not move the logits, so concepts found there "
            "would explain nothing. Choose another layer."
        )
    for kind in tail_candidates(site):
        tail = kind(runner, site, texts)
        tail.edits_at_once = 3
        try:
            cheap = tail(torch.cat([states, states + deltas]), torch.arange(len(texts)).repeat(2))
        except (AttributeError, IndexError, RuntimeError, TypeError, ValueError):
            logger.info("%s does not run on this model.", kind.__name__, exc_info=True)
            continue
        if float((cheap - torch.cat([plain, edited])).abs().max()) <= tolerance:
            return kind
        logger.info("%s differs from a full pass on this model.", kind.__name__)
    raise UnsupportedModelError(
        f"Resuming the model from layer {site.layer!r} does not give its logits, so that output is not the "
        f"whole state. {PATH_ADVICE}"
    )


def _sample(runner: Runner, texts: Sequence[Text]) -> tuple[list[Text], list[Tokens]]:
    """Three cheap texts, two of which share a batch."""
    texts = list(texts[:64])
    tokens, _ = runner.tokenize(texts)
    batches = runner.batches(tokens, 0)[::-1]
    shared = next((batch for batch in batches if len(batch) > 1), batches[0] * 2)
    rows = [*shared[:2], batches[len(batches) // 4][-1]]
    return [texts[row] for row in rows], [tokens[row] for row in rows]


def _alone(runner: Runner, site: Site, tokens: Tokens, delta: Tensor | None = None) -> Tensor:
    def edit(passing: Passing) -> object:
        return None if delta is None else passing.shifted(delta[None])

    with site.hook(edit):
        return runner.class_logits(run(runner.model, **runner.collate([tokens]))).cpu()
