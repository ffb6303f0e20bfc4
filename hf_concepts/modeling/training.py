"""The one training loop of every gradient method."""

import math
from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from ..data.progress import progress
from .model import Batch, ConceptModel

_CHECK_EVERY = 100  # steps between looks at the loss, each of which waits for a GPU
_MAX_RESIDENT = 2**29  # values that are moved to a GPU once; larger sets stream


def train(
    model: ConceptModel,
    hidden: Tensor,
    logits: Tensor,
    generator: torch.Generator,
    *,
    steps: int,
    batch_size: int,
    learning_rate: float,
    final_learning_rate: float | None = None,
    clip: float | None = None,
    tail: Callable[[Tensor], Tensor] | None = None,
) -> None:
    """Minimise the sum of `model.losses` with Adam, on shuffled epochs of full batches.

    The rate follows a cosine down to `final_learning_rate`, or stays constant. `clip` bounds the
    gradient's global norm. Only a batch at a time is read from `hidden`, which may be memory-mapped.
    """
    # After freeing one large block, glibc keeps twice as much free memory (mallopt(3)). Otherwise it hands each
    # step's gradients back to the system, and faulting them in again takes a sixth of the step.
    torch.empty(30 * 2**20, dtype=torch.uint8)
    parameters = list(model.parameters())
    final = learning_rate if final_learning_rate is None else final_learning_rate
    batches = _batches(hidden, logits, min(batch_size, len(hidden)), model.device, generator)
    optimizer = torch.optim.Adam(parameters, fused=True)
    with torch.enable_grad(), progress("Fitting concepts", steps, "step") as bar:
        model.train().requires_grad_(True)
        try:
            for step in range(steps):
                terms = model.losses(Batch(*next(batches), step / steps, tail, generator))
                # Naming the inputs keeps gradients out of a classifier behind the tail.
                torch.stack(list(terms.values())).sum().backward(inputs=parameters)
                cosine = (1 + math.cos(math.pi * step / steps)) / 2
                optimizer.param_groups[0]["lr"] = final + (learning_rate - final) * cosine
                _update(model, optimizer, clip)
                if step % _CHECK_EVERY == 0 or step == steps - 1:
                    _check_finite(terms, step)
                bar.update()
        finally:
            model.eval().requires_grad_(False).zero_grad()


@torch.no_grad()
def _update(model: ConceptModel, optimizer: torch.optim.Optimizer, clip: float | None) -> None:
    """One step of the optimizer, between the model's two projections."""
    model.project_gradients()
    if clip is not None:
        torch.nn.utils.clip_grad_norm_(model.parameters(), clip)
    optimizer.step()
    optimizer.zero_grad()
    model.project_weights()


def _batches(
    hidden: Tensor, logits: Tensor, size: int, device: torch.device, generator: torch.Generator
) -> Iterator[tuple[Tensor, Tensor]]:
    if hidden.numel() <= _MAX_RESIDENT:
        hidden, logits = hidden.to(device), logits.to(device)

    def fetch(values: Tensor, rows: Tensor) -> Tensor:
        chosen = values.index_select(0, rows)
        if chosen.device != device and device.type == "cuda":
            return chosen.pin_memory().to(device, non_blocking=True)
        return chosen.to(device)

    while True:
        order = torch.randperm(len(hidden), generator=generator).to(hidden.device)
        for start in range(0, len(order) - size + 1, size):
            yield fetch(hidden, order[start : start + size]), fetch(logits, order[start : start + size])


def _check_finite(terms: dict[str, Tensor], step: int) -> None:
    if broken := [name for name, value in terms.items() if not value.isfinite()]:
        raise FloatingPointError(
            f"By step {step} the loss is not finite ({', '.join(broken)}). Lower learning_rate, or check "
            "the states for extreme values."
        )
