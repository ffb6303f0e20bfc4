"""Checks, on a few real texts, that batching, padding, reading and editing agree with the plain model."""

import copy
import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from ..text.pairs import Text
from . import anatomy, private
from .anatomy import UnsupportedModelError
from .batches import in_order, read_batch
from .locating import PATH_ADVICE
from .runner import Runner, Tokens
from .site import Passing, Site, as_attached, run
from .tails import Tail, tail_candidates
from .twins import twin_of

logger = logging.getLogger(__name__)


Result = TypeVar("Result")

# As a share of the largest value. Kernels round differently at different batch sizes.
FULL_PRECISION_TOLERANCE = 1e-3
_HALF_PRECISION_TOLERANCE = {torch.float16: 0.02, torch.bfloat16: 0.1}
_FAILURES = (AttributeError, IndexError, KeyError, RuntimeError, TypeError, ValueError)


@torch.no_grad()
def self_check(runner: Runner, site: Site, texts: Sequence[Text]) -> type[Tail]:
    """Return the cheapest tail that equals a full pass, or raise `UnsupportedModelError`."""
    return precisely(runner, partial(_check, site, runner.frame.inputs(texts[:64])))


def _check(site: Site, texts: Sequence[Text], runner: Runner, share: float) -> type[Tail]:
    texts, tokens = _sample(runner, texts)
    parts = [(batch, read_batch(runner, [site], [tokens[i] for i in batch])) for batch in runner.batches(tokens, 0)]
    states, logits = in_order(parts)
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
    is_known = site.layer == getattr(runner.model, "default_layer", None)  # a head that may give decisions alone
    if edited.equal(plain) and not is_known:
        raise UnsupportedModelError(
            f"An edit of the state at layer {site.layer!r} does not move the logits, so concepts found there "
            "would explain nothing. Choose another layer."
        )
    for kind in tail_candidates(site):
        tail = kind(runner, site, texts)
        tail.edits_at_once = 3
        try:
            cheap = tail(torch.cat([states, states + deltas]), torch.arange(len(texts)).repeat(2))
        except _FAILURES:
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


def try_padding(runner: Runner, sites: Sequence[Site], tokens: Sequence[Tokens]) -> None:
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
        pairs = zip(*(read_batch(runner, sites, rows) for rows in ([short], [short, tokens[longest]])), strict=True)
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


def precisely(runner: Runner, check: Callable[[Runner, float], Result]) -> Result:
    """`check(runner, tolerance)`, with a half-precision model in float32, where a fault cannot pass for rounding."""
    dtype = next(anatomy.backbone_of(runner.model).parameters()).dtype
    with anatomy.borrowed(runner.model):
        if dtype in _HALF_PRECISION_TOLERANCE and _can_upcast(runner.model):
            try:
                with _in_float32(runner.model):
                    # A copy, so that running out of memory here does not shrink the user's batches.
                    return check(copy.copy(runner), FULL_PRECISION_TOLERANCE)
            except (RuntimeError, MemoryError):
                logger.info("The model does not run in float32 here, and is checked in %s.", dtype, exc_info=True)
        if anatomy.scales_by_batch(runner.model):  # the least difference may round another way
            return check(runner, _HALF_PRECISION_TOLERANCE[torch.bfloat16])
        return check(runner, _HALF_PRECISION_TOLERANCE.get(dtype, FULL_PRECISION_TOLERANCE))


class _Upcast(dict[str, Any]):
    """A module's weights, each turned to float32 as it is read, so that no second model is held."""

    def __getitem__(self, name: str) -> Any:
        weight = super().__getitem__(name)
        return weight.float() if weight is not None and weight.dtype in _HALF_PRECISION_TOLERANCE else weight

    def items(self) -> Any:
        return ((name, self[name]) for name in self)


def _can_upcast(model: nn.Module) -> bool:
    """Whether `_in_float32` reaches every weight: none is quantised or offloaded, or in a module without a twin."""
    plain = (
        type(w) is nn.Parameter and w.dtype in (*_HALF_PRECISION_TOLERANCE, torch.float32) for w in model.parameters()
    )
    return (
        all(plain)
        and not any(w.is_meta for w in model.parameters())
        and all(twin_of(module) is not module for module in model.modules())
    )


@contextmanager
def _in_float32(model: nn.Module) -> Iterator[None]:
    """Have the twin of a half-precision model compute in float32."""
    stores = [(vars(twin), name) for twin in twin_of(model).modules() for name in private.TENSORS]
    own = [state[name] for state, name in stores]
    try:
        for state, name in stores:
            state[name] = _Upcast(state[name])
        yield
    finally:
        for (state, name), tensors in zip(stores, own, strict=True):
            state[name] = tensors
