"""Texts to tokens, tokens to batches, and batches to logits."""

import copy
import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any, TypeVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..text.chats import Chat
from ..text.pairs import Text, as_pair, sides
from ..text.prompts import Prompt
from ..text.templates import ChatTemplate
from . import anatomy, private, site
from .frames import Frame
from .positions import ordinary_ids, token_id
from .rounding import Rounding
from .twins import twin_of
from .wrapping import logits_of

logger = logging.getLogger(__name__)

Tokens = dict[str, list[int]]  # one text's model inputs
Result = TypeVar("Result")

_NO_LIMIT = 1_000_000  # tokenizers mark "no limit" with a huge number
_FALLBACK_LENGTH = 512
TRUNCATIONS = ("longest_first", "only_first", "only_second")


class Runner:
    """Runs a model on batches, which are padded only as far as that has been shown to change nothing.

    Families disagree on the side to pad, on position ids and on which token the head then reads, and
    a wrong choice is silent. Texts of equal length raise none of these questions.

    Attributes:
        frame: How a text becomes inputs. The methods here take those inputs.
        special_tokens: Whether the tokenizer adds its own to a text or a pair. A chat has those of its template.
        rounding: The lower precision that texts are read at, if one was asked for.
        pad_up_to: The length up to which `try_padding` found padding on the right exact.
        padding_failed: Whether it found a length at which it is not.
    """

    def __init__(
        self,
        model: Any,
        tokenizer: Any,
        prompt: Prompt | None,
        max_length: int | None,
        batch_tokens: int | None,
        frame: Frame | None = None,
        special_tokens: bool = True,
        truncation: str | None = None,
    ) -> None:
        self.model, self.tokenizer, self.prompt, self.frame = model, tokenizer, prompt, frame or Frame()
        self.special_tokens, self.chats = special_tokens, ChatTemplate(tokenizer)
        self.truncation, self._cutters = truncation or self.frame.truncation, dict[str, Callable[..., Any]]()
        if self.truncation not in TRUNCATIONS or (truncation and prompt):
            raise ValueError(f"truncation is {truncation!r}. A model with a head takes one of {TRUNCATIONS}.")
        tokenizer("a")  # turns off any truncation and padding now, and not while another thread encodes
        limit = _length_limit(model, tokenizer)
        self.max_length = (limit or _FALLBACK_LENGTH) if max_length is None else max_length
        if not 2 < self.max_length <= (limit or _NO_LIMIT):
            raise ValueError(f"max_length is {max_length}. This model takes from 3 to {limit or _NO_LIMIT} tokens.")
        hypotheses = self.frame.inputs(["a"]) if self.frame.fan > 1 else []
        if any(len(tokenizer(*sides(pair))["input_ids"]) > self.max_length for pair in hypotheses):
            raise ValueError(f"A hypothesis leaves a text no room in {self.max_length} tokens. Shorten it.")
        on_cpu = anatomy.input_device(model).type == "cpu"
        self.batch_tokens = batch_tokens or (2048 if on_cpu else 16384)
        self._eos = token_id(anatomy.text_config(model), "eos")
        self.pad_up_to, self.padding_failed = 0, anatomy.scales_by_batch(model)
        self.rounding: Rounding | None = None

    def tokenize(self, texts: Sequence[Text]) -> tuple[list[Tokens], int]:
        """Each text's inputs, and the number of texts that were truncated."""
        if self.prompt is not None:
            rows, n_truncated = self.prompt.encode(texts, self.max_length)
            tokens = [{"input_ids": ids} for ids in rows]
        else:
            read = [self.readable(text) for text in texts]
            tokens = self._encode(read)
            long = [row for row, inputs in enumerate(tokens) if len(inputs["input_ids"]) > self.max_length]
            for row in long:
                tokens[row] = self._cut(read[row], tokens[row])
            n_truncated = len(long)
        for text, inputs in zip(texts, tokens, strict=True):
            if not inputs["input_ids"]:
                raise ValueError(f"The text {text!r:.60} has no tokens for this model to read. Remove it.")
        return tokens, n_truncated

    def readable(self, text: Text) -> Text:
        """What a model with a head is given: a chat only where its template applies, and else a string or a pair."""
        text = self.chats.recognised(text)
        if not isinstance(text, Chat):
            return text
        if text.markup:
            return text if self.chats.opens(text.string) else text.string
        if self.chats.exists:
            return text
        if not (text.is_pair or text.n_closed):
            raise ValueError(
                "This tokenizer has no chat template, so it cannot read a list of messages. Set its chat_template, "
                "or pass each chat as the string or the pair that the model was trained on."
            )
        return as_pair(text)

    def truncating(self, text: Text) -> Callable[..., Any]:
        """The tokenizer that cuts this text at `max_length`. It is a copy: truncation is a state that threads share."""
        rule, strings = self.truncation, sides(text)
        if rule != "longest_first":
            kept = strings[0 if rule == "only_second" else -1]
            size = len(self.tokenizer.tokenize(kept, verbose=False)) + self.tokenizer.num_special_tokens_to_add(True)
            if len(strings) < 2 or size >= self.max_length:  # where the rule cannot be kept
                rule = "longest_first"
        if rule not in self._cutters:
            options = {"truncation": rule, "max_length": self.max_length, "add_special_tokens": self.special_tokens}
            cutter = partial(copy.deepcopy(self.tokenizer), **options)
            cutter("a")
            self._cutters[rule] = cutter
        return self._cutters[rule]

    def _encode(self, texts: Sequence[Text]) -> list[Tokens]:
        """The whole inputs for `readable` texts. Strings are tokenized together, and so are pairs."""
        options, found = {"return_attention_mask": False, "verbose": False}, dict[int, Tokens]()
        for row, text in enumerate(texts):
            if isinstance(text, Chat) and text.markup:
                found[row] = dict(self.tokenizer(self.chats.render(text), add_special_tokens=False, **options))
            elif isinstance(text, Chat):
                found[row] = dict(self.chats.apply(text, return_dict=True, tokenizer_kwargs=options))
        for kind in (str, tuple):
            if rows := [row for row, text in enumerate(texts) if isinstance(text, kind)]:
                columns = map(list, zip(*(sides(texts[row]) for row in rows), strict=True))
                encoded = self.tokenizer(*columns, add_special_tokens=self.special_tokens, **options)
                for row, *values in zip(rows, *encoded.values(), strict=True):
                    found[row] = dict(zip(encoded.keys(), values, strict=True))
        return [found[row] for row in range(len(texts))]

    def _cut(self, text: Text, whole: Tokens) -> Tokens:
        if isinstance(text, Chat):  # to which the tokenizer adds nothing
            is_left = self.tokenizer.truncation_side == "left"
            kept = slice(-self.max_length, None) if is_left else slice(self.max_length)
            return {name: values[kept] for name, values in whole.items()}
        encoded = self.truncating(text)(*([side] for side in sides(text)), return_attention_mask=False)
        return {name: values[0] for name, values in encoded.items()}

    @property
    def pass_cost(self) -> int:
        """The tokens of padding that are worth one pass fewer: 32 at a CPU's budget, and 2,048 at a GPU's."""
        return min(self.batch_tokens // 8, self.batch_tokens**2 // 2**17)

    def batches(self, tokens: Sequence[Tokens], pad_up_to: int | None = None) -> list[list[int]]:
        """Rows of like length under the token budget, longest first, so that a lack of memory shows early."""
        pad_up_to = self.pad_up_to if pad_up_to is None else pad_up_to
        lengths, kinds = [len(inputs["input_ids"]) for inputs in tokens], list(map(self.kind, tokens))
        batches: list[list[int]] = []
        first, room, spare = 0, 0, 0
        for row in sorted(range(len(tokens)), key=lambda row: (kinds[row], -lengths[row])):
            room, spare = room - 1, spare - (lengths[first] - lengths[row])
            if room < 0 or spare < 0 or kinds[row] != kinds[first]:
                batches.append([])
                first, room = row, self.batch_size(lengths[row]) - 1
                spare = self.pass_cost if lengths[row] <= pad_up_to else 0
            batches[-1].append(row)
        return sorted(batches, key=lambda batch: -lengths[batch[0]])

    def kind(self, tokens: Tokens) -> int:
        """What the rows of a batch must share: heads that read the last end token need equally many in each."""
        return tokens["input_ids"].count(self._eos)  # type: ignore[arg-type]

    def batch_size(self, length: int) -> int:
        return max(1, self.batch_tokens // (length + anatomy.virtual_tokens(self.model)))

    def collate(self, tokens: Sequence[Tokens]) -> dict[str, Tensor]:
        """The inputs for one of `batches`, padded on the right."""
        config, device = anatomy.text_config(self.model), anatomy.input_device(self.model)
        if (pad := token_id(config, "pad")) not in range(getattr(config, "vocab_size", 0)):
            pad = ordinary_ids(config, 1)[0]
        rows = [inputs | {"attention_mask": [1] * len(inputs["input_ids"])} for inputs in tokens]
        length = max(len(inputs["input_ids"]) for inputs in rows)

        def column(name: str, fill: Any) -> Tensor:
            return torch.tensor(
                [inputs[name] + [fill] * (length - len(inputs[name])) for inputs in rows], device=device
            )

        return {name: column(name, pad if name == "input_ids" else 0) for name in rows[0]}

    def forward(self, model: nn.Module, **inputs: Any) -> Any:
        """The raw output of `model`: the whole model, or its core without the soft prompt."""
        if self.prompt is not None:
            inputs["logits_to_keep"] = 1
        if getattr(anatomy.text_config(self.model), "use_cache", False):
            inputs.setdefault("use_cache", False)
        with anatomy.borrowed(self.model), self._last_real_token(inputs.get("attention_mask")):
            return site.run(model, **inputs)

    def class_logits(self, output: Any) -> Tensor:
        """Float32 logits `[batch, outputs]`: a language model's are those of the label tokens."""
        logits: Tensor = logits_of(output) if self.prompt is None else output.logits[:, -1, self.prompt.label_ids]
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

    def rounded(self) -> AbstractContextManager[Any]:
        return nullcontext() if self.rounding is None else self.rounding.applied()

    def exact(self) -> "Runner":
        """This runner without its rounding."""
        exact = copy.copy(self)
        exact.rounding = None
        return exact

    def logits(self, **inputs: Any) -> Tensor:
        with anatomy.borrowed(self.model), self.labels_only(True):
            return self.class_logits(self.forward(self.model, **inputs))

    def _last_real_token(self, mask: Tensor | None) -> AbstractContextManager[Any]:
        """Hand a language model's head each row's last real token, in place of the last column."""
        if self.prompt is None or mask is None or mask[:, -1].all():
            return nullcontext()
        from_end = -1 - mask.flip(1).argmax(1)

        def select(_module: nn.Module, _args: Any, output: Any) -> Any:
            hidden = anatomy.hidden_of(output)
            rows = torch.arange(len(hidden), device=hidden.device)
            return anatomy.with_hidden(output, hidden[rows, from_end.to(hidden.device)][:, None])

        return anatomy.hooked(anatomy.entry_of(self.model), select)

    def fitting(self, run: Callable[[list[int]], Result], rows: list[int], length: int) -> Iterator[Result]:
        """`run` on `rows` in order, in smaller batches from now on if the device runs out of memory."""
        start = 0
        while start < len(rows):
            batch = rows[start : start + self.batch_size(length)]
            try:
                result = run(batch)
            except RuntimeError as error:
                if not isinstance(error, torch.OutOfMemoryError) and "out of memory" not in str(error):  # as MPS says
                    raise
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


def _length_limit(model: Any, tokenizer: Any) -> int | None:
    """The most tokens of text that the model takes, if it or its tokenizer says."""
    positions = getattr(anatomy.text_config(model), "max_position_embeddings", None) or 0
    for name, module in anatomy.backbone_of(model).named_modules():
        if name.endswith("position_embeddings") and getattr(module, "padding_idx", None) is not None:
            positions -= module.padding_idx + 1  # RoBERTa and its kin count positions from there
            break
    limits = [limit for limit in (positions, tokenizer.model_max_length) if 0 < limit <= _NO_LIMIT]
    return int(min(limits)) - anatomy.virtual_tokens(model) if limits else None
