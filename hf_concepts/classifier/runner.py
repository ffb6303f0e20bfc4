"""Texts to tokens, tokens to batches, and batches to logits."""

import copy
import logging
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property, partial
from typing import Any, TypeVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..data.texts import Text
from . import anatomy, private, site
from .positions import token_id
from .prompts import Prompt
from .twins import twin_of

logger = logging.getLogger(__name__)

Tokens = dict[str, list[int]]  # one text's model inputs
Result = TypeVar("Result")

_NO_LIMIT = 1_000_000  # tokenizers mark "no limit" with a huge number
_FALLBACK_LENGTH = 512


class Runner:
    """Runs a model on batches that need no padding.

    Families disagree on the side to pad, on position ids and on which token the head then reads, and
    a wrong choice is silent. Texts of equal length raise none of these questions, and waste no work.
    """

    def __init__(
        self,
        model: Any,
        tokenizer: Any,
        prompt: Prompt | None,
        max_length: int | None,
        batch_tokens: int | None,
    ) -> None:
        self.model, self.tokenizer, self.prompt = model, tokenizer, prompt
        tokenizer("a")  # turns off any truncation and padding now, and not while another thread encodes
        limit = _length_limit(model, tokenizer)
        self.max_length = (limit or _FALLBACK_LENGTH) if max_length is None else max_length
        if not 2 < self.max_length <= (limit or _NO_LIMIT):
            raise ValueError(f"max_length is {max_length}. This model takes from 3 to {limit or _NO_LIMIT} tokens.")
        on_cpu = anatomy.input_device(model).type == "cpu"
        self.batch_tokens = batch_tokens or (2048 if on_cpu else 16384)

    def tokenize(self, texts: Sequence[Text]) -> tuple[list[Tokens], int]:
        """Each text's inputs, and the number of texts that were truncated."""
        if self.prompt is not None:
            rows, n_truncated = self.prompt.encode(texts, self.max_length)
            tokens = [{"input_ids": ids} for ids in rows]
        else:
            tokens = _encode(self.tokenizer, texts, verbose=False)
            long = [row for row, inputs in enumerate(tokens) if len(inputs["input_ids"]) > self.max_length]
            if long:
                cut = _encode(self.truncating, [texts[row] for row in long])
                for row, inputs in zip(long, cut, strict=True):
                    tokens[row] = inputs
            n_truncated = len(long)
        for text, inputs in zip(texts, tokens, strict=True):
            if not inputs["input_ids"]:
                raise ValueError(f"The text {text!r:.60} has no tokens for this model to read. Remove it.")
        return tokens, n_truncated

    @cached_property
    def truncating(self) -> Callable[..., Any]:
        """The tokenizer, cutting at `max_length`. It is a copy: truncation is a state that threads would share."""
        truncating = partial(copy.deepcopy(self.tokenizer), truncation=True, max_length=self.max_length)
        truncating("a")
        return truncating

    def batches(self, tokens: Sequence[Tokens]) -> list[list[int]]:
        """Rows of equal length under the token budget, longest first, so that a lack of memory shows early."""
        eos = token_id(anatomy.text_config(self.model), "eos")
        groups = defaultdict(list)
        for row, inputs in enumerate(tokens):
            # Heads that read the last end token need equally many in each row.
            groups[len(inputs["input_ids"]), inputs["input_ids"].count(eos)].append(row)  # type: ignore[arg-type]
        batches = []
        for (length, _), rows in sorted(groups.items(), reverse=True):
            size = self.batch_size(length)
            batches += [rows[start : start + size] for start in range(0, len(rows), size)]
        return batches

    def batch_size(self, length: int) -> int:
        return max(1, self.batch_tokens // (length + anatomy.virtual_tokens(self.model)))

    def collate(self, tokens: Sequence[Tokens]) -> dict[str, Tensor]:
        device = anatomy.input_device(self.model)
        batch = {name: torch.tensor([inputs[name] for inputs in tokens], device=device) for name in tokens[0]}
        return batch | {"attention_mask": torch.ones_like(batch["input_ids"])}

    def forward(self, model: nn.Module, **inputs: Any) -> Any:
        """The raw output of `model`: the whole model, or its core without the soft prompt."""
        if self.prompt is not None:
            inputs["logits_to_keep"] = 1
        if getattr(anatomy.text_config(self.model), "use_cache", False):
            inputs.setdefault("use_cache", False)
        return site.run(model, **inputs)

    def class_logits(self, output: Any) -> Tensor:
        """Float32 logits `[batch, outputs]`: a language model's are those of the label tokens."""
        logits: Tensor = output.logits if self.prompt is None else output.logits[:, -1, self.prompt.label_ids]
        return logits.float()

    def labels_only(self, full_width: bool = False) -> AbstractContextManager[None]:
        """Within `borrowed`, have a language model's head work out the label tokens' logits alone, in float32.

        The others read 0, or are left off the end. The whole vocabulary costs more than the last block, and
        bfloat16 rounds a logit of 20 to the nearest eighth, which is more than most effects.
        """
        head = anatomy.core_of(self.model).get_output_embeddings() if self.prompt is not None else None
        # An adapted or quantised head is more than its weight.
        if self.prompt is None or type(head) is not nn.Linear or type(head.weight) is not nn.Parameter:
            return nullcontext()
        name = private.DISPATCHED_FORWARD if private.DISPATCHED_FORWARD in vars(head) else "forward"
        if name == "forward" and name in vars(head):
            return nullcontext()
        labels, twin = self.prompt.label_ids, twin_of(head)

        def forward(hidden: Tensor) -> Tensor:
            ids = torch.tensor(labels, device=twin.weight.device)
            bias = None if twin.bias is None else twin.bias[ids].float()
            logits = F.linear(hidden.float(), twin.weight[ids].float(), bias)
            width = head.out_features if full_width else max(labels) + 1
            return logits.new_zeros(*logits.shape[:-1], width).index_copy(-1, ids, logits)

        return anatomy.replaced_forward(head, forward, name)

    def logits(self, **inputs: Any) -> Tensor:
        with anatomy.borrowed(self.model), self.labels_only(True):
            return self.class_logits(self.forward(self.model, **inputs))

    def fitting(self, run: Callable[[list[int]], Result], rows: list[int], length: int) -> Iterator[Result]:
        """`run` on `rows` in order, in smaller batches from now on if the device runs out of memory."""
        start = 0
        while start < len(rows):
            batch = rows[start : start + self.batch_size(length)]
            try:
                result = run(batch)
            except torch.OutOfMemoryError as error:
                if len(batch) == 1:
                    raise MemoryError(
                        f"One text of {length} tokens does not fit on the device. Lower max_length, or load "
                        "the model with dtype='bfloat16' or device_map='auto'."
                    ) from error
                self.batch_tokens = len(batch) // 2 * (length + anatomy.virtual_tokens(self.model))
                logger.warning("Out of memory: going on with batches of %d tokens.", self.batch_tokens)
                continue
            start += len(batch)
            yield result


def _encode(tokenizer: Any, texts: Sequence[Text], **options: Any) -> list[Tokens]:
    columns = [list(texts)] if isinstance(texts[0], str) else [list(part) for part in zip(*texts, strict=True)]
    encoded = tokenizer(*columns, return_attention_mask=False, **options)
    return [dict(zip(encoded.keys(), row, strict=True)) for row in zip(*encoded.values(), strict=True)]


def _length_limit(model: Any, tokenizer: Any) -> int | None:
    """The most tokens of text that the model takes, if it or its tokenizer says."""
    positions = getattr(anatomy.text_config(model), "max_position_embeddings", None) or 0
    for name, module in anatomy.backbone_of(model).named_modules():
        if name.endswith("position_embeddings") and getattr(module, "padding_idx", None) is not None:
            positions -= module.padding_idx + 1  # RoBERTa and its kin count positions from there
            break
    limits = [limit for limit in (positions, tokenizer.model_max_length) if 0 < limit <= _NO_LIMIT]
    return int(min(limits)) - anatomy.virtual_tokens(model) if limits else None
