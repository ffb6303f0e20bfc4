"""A namer that asks a local chat model what a concept's texts have in common."""

import os
import re
from typing import Any

import torch
import transformers
from torch import nn
from transformers import PreTrainedTokenizerBase

from ..classifier import loading
from ..network import anatomy
from ..network.processes import Device, DeviceMap, Dtype

# Small enough for a laptop, multilingual, openly licensed and not gated, and it answers without reasoning first.
DEFAULT_MODEL = "Qwen/Qwen2.5-1.5B-Instruct"
_EXAMPLE_LENGTH = 300  # characters
_NEW_TOKENS = 16
_REQUEST = (
    "Here are texts from one group.\n\n{examples}\n\n"
    "What specific topic or wording do they share? Answer with a name for the group, of two to five words, "
    "and nothing else."
)
_ANSWER = 'A good name for their shared topic is "'  # begun for the model, since small ones open with a preamble


class ChatNamer:
    """Names a concept from its examples, for `Explainer.name_concepts`. The texts stay on this machine.

    Args:
        model: A chat model: a Hub id, a folder, or a loaded model together with its `tokenizer`.
        device, dtype, device_map: As for `Classifier.from_pretrained`.
    """

    def __init__(
        self,
        model: str | nn.Module = DEFAULT_MODEL,
        tokenizer: PreTrainedTokenizerBase | None = None,
        *,
        device: Device | None = None,
        dtype: Dtype | None = None,
        device_map: DeviceMap | None = None,
    ) -> None:
        named = isinstance(model, str | os.PathLike)
        if tokenizer is None and not named:
            raise TypeError("Pass the model's tokenizer too, or give the model by name.")
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(model) if tokenizer is None else tokenizer
        if not self.tokenizer.chat_template:
            raise ValueError(f"The tokenizer has no chat template. Use a chat model, such as {DEFAULT_MODEL}.")
        if named:
            where = loading.placement(device, dtype, device_map)
            model = transformers.AutoModelForCausalLM.from_pretrained(model, **where)
        self.model: Any = model

    def __call__(self, examples: list[str]) -> str:
        """The name in the model's most likely answer."""
        lines = "\n".join(f"- {self._quoted(text)}" for text in examples)
        inputs = self.tokenizer.apply_chat_template(
            [{"role": "user", "content": _REQUEST.format(examples=lines)}, {"role": "assistant", "content": _ANSWER}],
            continue_final_message=True,
            enable_thinking=False,
            return_dict=True,
            return_tensors="pt",
        ).to(anatomy.input_device(self.model))
        with torch.no_grad(), anatomy.borrowed(self.model) as twin:
            output = twin.generate(**inputs, max_new_tokens=_NEW_TOKENS, do_sample=False)
        answer: str = self.tokenizer.decode(output[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True)
        return re.split('["”\n]', answer.strip())[0].strip(" *`.,。")

    def _quoted(self, text: str) -> str:
        """A text on one line, without the tokens that would end its turn in the chat."""
        text = text[:_EXAMPLE_LENGTH]
        for token in self.tokenizer.added_tokens_decoder.values():
            if token.special:
                text = text.replace(token.content, " ")
        return " ".join(text.split())
