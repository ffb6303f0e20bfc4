"""Reading the states of many texts, at one or several sites, into memory or a cache."""

import math
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ..data.activations import Activations
from ..data.cache import DiskStore, MemoryStore, shard_rows
from ..data.progress import progress
from ..data.texts import Text
from . import anatomy
from .processes import any_process, share_out
from .rounding import CLOSE_CALLS, N_CHECKED
from .runner import Runner, Tokens
from .shortcuts import narrowed, try_padding
from .site import Passing, Site


def read_batch(runner: Runner, sites: Sequence[Site], tokens: Sequence[Tokens]) -> tuple[list[Tensor], Tensor]:
    """One pass over one of the runner's batches: the states at each site, and the logits, on the CPU."""
    states: dict[int, Tensor] = {}

    def keep(index: int, passing: Passing) -> None:
        states[index] = passing.state

    with ExitStack() as hooks:
        for index, site in enumerate(sites):
            hooks.enter_context(site.hook(partial(keep, index)))
        logits = runner.logits(**runner.collate(tokens)).cpu()
    hidden = [states[index].cpu() for index in range(len(sites))]
    if not all(values.isfinite().all() for values in (*hidden, logits)):
        raise ValueError(
            "The classifier gave NaN or infinity. Half precision overflows on some models: load it with "
            "dtype='float32'. If it already is, its weights are damaged."
        )
    return hidden, logits


@torch.no_grad()
def extract(
    runner: Runner, sites: Sequence[Site], texts: Sequence[Text], stores: Sequence[MemoryStore | DiskStore]
) -> None:
    """Fill each site's store with the shards that it lacks."""
    frame = runner.frame
    with anatomy.borrowed(runner.model), progress("Reading states", len(texts), "text") as bar:
        for rows in shard_rows(len(texts)):
            if any_process(not all(store.has(rows) for store in stores)):
                tokens, n_truncated = runner.tokenize(frame.inputs(texts[rows]))
                hidden, logits = frame.outputs(texts[rows], *_read_shard(runner, sites, tokens, bar.update))
                if runner.rounding is not None:
                    _settle_close_calls(runner, sites, texts[rows], hidden, logits)
                for store, states in zip(stores, hidden, strict=True):
                    store.put(rows, states, logits, math.ceil(n_truncated / frame.fan))
            bar.update(rows.stop - bar.n)


def _settle_close_calls(
    runner: Runner, sites: Sequence[Site], texts: Sequence[Text], hidden: list[Tensor], logits: Tensor
) -> None:
    """Put exact results in place of the rounded ones whose decision the rounding is likeliest to have changed."""
    assert runner.rounding is not None
    task, frame = runner.rounding.task, runner.frame
    if task.is_score or not (count := int(CLOSE_CALLS * len(texts))):
        return
    rows = task.leads(logits).topk(count, largest=False).indices
    close = [texts[row] for row in rows.tolist()]
    tokens, _ = runner.tokenize(frame.inputs(close))
    exact, logits[rows] = frame.outputs(close, *_read_shard(runner.exact(), sites, tokens, lambda _: None))
    for states, own in zip(hidden, exact, strict=True):
        states[rows] = own


def check_rounding(runner: Runner, site: Site, data: Activations) -> None:
    """Read some texts of `data` again exactly, until enough have been, and note what the rounding changed."""
    if runner.rounding is None or data.texts is None or (wanted := N_CHECKED - runner.rounding.n_checked) <= 0:
        return
    rows = torch.linspace(0, len(data) - 1, min(wanted, len(data))).round().long()
    store = MemoryStore(len(rows), site.width, data.logits.shape[1])
    extract(runner.exact(), [site], [data.texts[row] for row in rows.tolist()], [store])
    task, ours, theirs = data.task, data.logits[rows], store.read()[1]
    runner.rounding.record(task.agree(ours, theirs), task.outcomes(ours) - task.outcomes(theirs))


def _read_shard(
    runner: Runner, sites: Sequence[Site], tokens: Sequence[Tokens], count: Callable[[int], Any]
) -> tuple[list[Tensor], Tensor]:
    def read(rows: list[int]) -> list[tuple[list[int], list[Tensor], Tensor]]:
        parts: list[tuple[list[int], list[Tensor], Tensor]] = []
        for batch in runner.batches([tokens[row] for row in rows]):
            chosen, length = [rows[place] for place in batch], len(tokens[rows[batch[0]]]["input_ids"])
            parts += runner.fitting(
                lambda part: (part, *read_batch(runner, sites, [tokens[row] for row in part])), chosen, length
            )
            count(len(batch) // runner.frame.fan)
        return parts

    by_length = sorted(range(len(tokens)), key=lambda row: len(tokens[row]["input_ids"]))
    try_padding(runner, sites, tokens, read_batch)
    with narrowed(runner, sum(len(inputs["input_ids"]) for inputs in tokens)), runner.rounded():
        parts = share_out(read, by_length)
    order = torch.tensor([row for rows, _, _ in parts for row in rows]).argsort()
    hidden = [torch.cat([states[index] for _, states, _ in parts])[order] for index in range(len(sites))]
    return hidden, torch.cat([logits for _, _, logits in parts])[order]
