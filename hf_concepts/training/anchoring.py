"""Keeping a copy's states near the original's while it is trained.

A text's logits are a few numbers, which a copy can match while it grows deaf to words that resemble the terms.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..classifier.classifier import Classifier
from ..network import anatomy
from ..network.runner import Tokens
from ..text.pairs import Text

_WEIGHT = 10.0  # against the loss on the logits; three times as much gives much the same copy
_NONE = -1


class Anchor:
    """Measures how far the states of `model`, in every block, are from the original's on a reference text.

    Only the tokens that a text and its reference share count, and none if their lengths differ.

    Args:
        references: One for each text that is trained on, or None where its states are free.
    """

    def __init__(self, model: nn.Module, original: Classifier, references: Sequence[Text | None]) -> None:
        self._original, self._references = original, references
        self._our_blocks, self._their_blocks = (set(anatomy.find_blocks(side)) for side in (model, original.model))
        self._time_first = original.at(-1).site.time_first

    def reference_ids(self, tokens: Sequence[Tokens]) -> list[list[int]]:
        """For each text's tokens, as many of its reference."""
        runner, given = self._original.runner, [text for text in self._references if text is not None]
        read = iter(runner.tokenize(runner.frame.inputs(given))[0] if given else ())
        theirs = ([] if text is None else next(read)["input_ids"] for text in self._references)
        lengths = (len(inputs["input_ids"]) for inputs in tokens)
        return [ids if len(ids) == n else [_NONE] * n for ids, n in zip(theirs, lengths, strict=True)]

    def measured(
        self, inputs: dict[str, Tensor], reference_ids: Tensor, run: Callable[[], Tensor]
    ) -> tuple[Tensor, Tensor]:
        """What `run` returns, which is the copy's pass over `inputs`, and the loss on that pass's states."""
        original, ids = self._original, inputs["input_ids"]
        reference_ids, real = reference_ids.to(ids.device), inputs["attention_mask"].bool()
        shared = real & (reference_ids == ids)
        with self._states(self._our_blocks, nn.Module.register_forward_hook) as ours:
            logits = run()
        if shared.sum() < 2:
            return logits, logits.new_zeros(())
        given = inputs | {"input_ids": torch.where(real & (reference_ids != _NONE), reference_ids, ids)}
        with (
            torch.no_grad(),
            anatomy.borrowed(original.model),
            self._states(self._their_blocks, anatomy.hooked) as theirs,
        ):
            original.runner.forward(original.model, **{name: v.to(original.device) for name, v in given.items()})
        errors = [
            _unexplained(own[shared.to(own.device)], other[shared.to(other.device)]).to(logits.device)
            for own, other in zip(ours, theirs, strict=True)
            if own.shape[:2] == shared.shape  # some models pool or pad their tokens
        ]
        return logits, _WEIGHT * sum(errors, logits.new_zeros(())) / max(1, len(errors))

    @contextmanager
    def _states(self, blocks: set[nn.Module], hook: Callable[..., Any]) -> Iterator[list[Tensor]]:
        states: list[Tensor] = []

        def keep(_module: nn.Module, _args: Any, output: Any) -> None:
            hidden = anatomy.hidden_of(output)
            states.append(hidden.transpose(0, 1) if self._time_first else hidden)

        with ExitStack() as hooks:
            for block in blocks:
                hooks.enter_context(hook(block, keep))
            yield states


def _unexplained(states: Tensor, wanted: Tensor) -> Tensor:
    """The squared error as a share of the variance, so that one weight serves every block and model."""
    wanted = wanted.to(states.device).float()
    return F.mse_loss(states.float(), wanted) / wanted.var(0).mean().clamp(min=1e-6)
