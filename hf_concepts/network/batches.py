"""The one loop that reads many inputs: in batches that fit the device, shared between processes."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import TypeVar

import torch
from torch import Tensor

from .processes import share_out
from .runner import Runner, Tokens
from .site import Passing, Site

Result = TypeVar("Result")


def read_batch(runner: Runner, sites: Sequence[Site], tokens: Sequence[Tokens]) -> list[Tensor]:
    """One pass over one of the runner's batches: the states at each site, and then the logits, on the CPU."""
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
    return [*hidden, logits]


def in_batches(
    runner: Runner, tokens: Sequence[Tokens], read: Callable[[list[int]], Result], count: Callable[[int], object]
) -> list[tuple[list[int], Result]]:
    """Each batch's rows, and what `read` makes of them. `count` is told how many texts a batch held."""

    def own(rows: list[int]) -> list[tuple[list[int], Result]]:
        parts: list[tuple[list[int], Result]] = []
        for batch in runner.batches([tokens[row] for row in rows]):
            length = len(tokens[rows[batch[0]]]["input_ids"])
            parts += runner.fitting(lambda part: (part, read(part)), [rows[place] for place in batch], length)
            count(len(batch) // runner.frame.fan)
        return parts

    with runner.rounded():
        return share_out(own, sorted(range(len(tokens)), key=lambda row: len(tokens[row]["input_ids"])))


def in_order(parts: Sequence[tuple[list[int], Sequence[Tensor]]]) -> list[Tensor]:
    """The results of `in_batches`, if they are tensors with a row for each input, in the order of the inputs."""
    order = torch.tensor([row for rows, _ in parts for row in rows]).argsort()
    return [torch.cat(column)[order] for column in zip(*(result for _, result in parts), strict=True)]
