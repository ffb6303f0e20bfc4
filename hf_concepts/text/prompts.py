"""The prompt that turns a causal language model into a classifier."""

import re
import string
from collections.abc import Sequence
from contextlib import suppress
from itertools import product
from typing import Any

from .chats import Chat
from .pairs import Text, as_pair, joined, sides, with_sides
from .templates import ChatTemplate

DEFAULT_TEMPLATE = "{text}\n\nOPTIONS:\n{options}\n"
_LETTERS = string.ascii_uppercase + string.ascii_lowercase
_SLOT = re.compile(r"\{(text|text_pair|options)\}")


class Prompt:
    """A template with a token for each class, to be predicted right after it.

    Args:
        template: Holds `{text}`, and optionally `{text_pair}` and `{options}` (a line such as
            `0(World)` for each class). Other braces are plain text.
        label_tokens: The answer for each class. By default digits, or else letters.
        chat: Send the template as a user's message in the tokenizer's chat format. It is rendered
            once and kept, because some formats hold today's date.
        special_tokens: Whether the tokenizer adds its start token. A rendered chat has its own.
    """

    def __init__(
        self,
        tokenizer: Any,
        classes: Sequence[str],
        template: str | None = None,
        label_tokens: Sequence[str] | None = None,
        chat: bool = False,
        special_tokens: bool = True,
    ) -> None:
        template = DEFAULT_TEMPLATE if template is None else template
        if template.count("{text}") != 1:
            raise ValueError(f"The template must hold {{text}} once, where the text goes: {template!r}.")
        if chat:
            if not tokenizer.chat_template:
                raise ValueError("This tokenizer has no chat template. Leave `chat` off.")
            message = [{"role": "user", "content": template}]
            template = str(tokenizer.apply_chat_template(message, tokenize=False, add_generation_prompt=True))
        self.template, self.classes = template, list(classes)
        self.special_tokens = special_tokens and not chat
        self._tokenizer, self._chats = tokenizer, ChatTemplate(tokenizer)
        parsed = self._chats.recognised(template)
        self._adds_nothing = isinstance(parsed, Chat) and sides(parsed) == ["{text}"]
        added = tokenizer("a", add_special_tokens=self.special_tokens, return_special_tokens_mask=True)
        self._appends_eos = added["special_tokens_mask"][-1] == 1
        self.label_tokens = list(self._default_labels() if label_tokens is None else label_tokens)
        if len(self.label_tokens) != len(self.classes):
            raise ValueError(f"There are {len(self.label_tokens)} label_tokens for {len(self.classes)} classes.")
        try:
            self.label_ids = self._label_ids(self.template, self.label_tokens)
        except ValueError as error:
            raise ValueError(f"{error} {self._advice(chat)}") from None

    def render(self, text: Text) -> str:
        """The whole prompt. Without a `{text_pair}` slot, a pair goes on two lines and a chat is a transcript.

        A chat takes the place of a template that is only `{text}` in the chat format, as a guard model's is.
        """
        if isinstance(text, Chat) and self._adds_nothing:
            return self._chats.render(text, add_generation_prompt=True)
        if "{text_pair}" not in self.template:
            has_roles = isinstance(text, Chat) and not text.is_pair
            return self._fill(self.template, self.label_tokens, str(text) if has_roles else joined(text))
        if isinstance(pair := as_pair(text), str):
            raise ValueError("The template has a {text_pair} slot. Pass pairs of texts, or remove the slot.")
        return self._fill(self.template, self.label_tokens, *pair)

    def adds_special_tokens(self, text: Text) -> bool:
        """Not where the prompt begins with a chat that has its own."""
        if not isinstance(text, Chat):
            return self.special_tokens
        start = self._tokenizer.bos_token
        has_start = start and self.template.startswith("{text}") and text.string.startswith(start)
        return self.special_tokens and not (self._adds_nothing or has_start)

    def encode(self, texts: Sequence[Text], max_length: int) -> tuple[list[list[int]], int]:
        """Each prompt's ids, and how many were cut. A long text loses its start; the template stays whole."""
        rows, n_truncated = self._ids_of(texts), 0
        for row, text in enumerate(texts):
            if len(rows[row]) > max_length:
                rows[row], n_truncated = self._shortened(text, rows[row], max_length), n_truncated + 1
        return rows, n_truncated

    def _shortened(self, text: Text, ids: list[int], max_length: int) -> list[int]:
        parts = sides(text)
        while len(ids) > max_length:
            if not any(parts):
                raise ValueError(f"The template alone takes {len(ids)} tokens of {max_length}. Raise max_length.")
            pieces = self._tokenizer(parts, add_special_tokens=False, return_offsets_mapping=True, verbose=False)
            sizes = [len(spans) for spans in pieces["offset_mapping"]]
            longer = sizes.index(max(sizes))
            # Of a pair, cut the longer text down to the other's length, and from there both alike.
            excess = len(ids) - max_length
            lead = max(sizes) - sorted(sizes)[-2] if len(parts) > 1 else excess
            cut = min(excess, max(lead, (excess + lead) // 2, 1))
            spans = pieces["offset_mapping"][longer]
            parts[longer] = parts[longer][max(spans[cut][0], 1) :] if cut < len(spans) else ""
            if not any(sizes):
                parts = [""] * len(parts)
            [ids] = self._ids_of([with_sides(text, parts)])
        return ids

    def _ids_of(self, texts: Sequence[Text]) -> list[list[int]]:
        prompts = [self.render(text) for text in texts]
        rows = self._ids(prompts)
        for row, text in enumerate(texts):
            if self.special_tokens and not self.adds_special_tokens(text):
                rows[row] = self._tokenizer(prompts[row], add_special_tokens=False, verbose=False)["input_ids"]
        return rows

    def _fill(self, template: str, labels: Sequence[str], text: str, text_pair: str = "") -> str:
        options = "\n".join(f"{label.strip()}({name})" for label, name in zip(labels, self.classes, strict=True))
        values = {"text": text, "text_pair": text_pair, "options": options}
        return _SLOT.sub(lambda slot: values[slot[1]], template)

    def _ids(self, prompts: list[str]) -> list[list[int]]:
        rows = self._tokenizer(prompts, add_special_tokens=self.special_tokens, verbose=False)["input_ids"]
        # The answer follows the template, not an end token that the tokenizer appends.
        return [row[:-1] if self._appends_eos else row for row in rows]

    def _default_labels(self) -> Sequence[str]:
        digits = [str(index) for index in range(len(self.classes))]
        if 10 < len(digits) <= len(_LETTERS):
            try:
                self._label_ids(self.template, digits)
            except ValueError:
                return _LETTERS[: len(digits)]
        return digits

    def _advice(self, chat: bool) -> str:
        """A remedy that was tried. Tokenizers differ: most join a space to a word, and many not to a digit."""
        stem, count = self.template.rstrip(" "), len(self.classes)
        own = [label.strip() for label in self.label_tokens]
        # A chat's format, not the user's template, has the last word.
        templates = [self.template] if chat else [self.template, stem, stem + " ", stem + "\n"]
        for names in (own, [str(index) for index in range(count)], _LETTERS[:count]):
            for template, space in product(templates, ("", " ")):
                labels = [space + name for name in names]
                # An answer is set off from the template by one space, as in the text that the model learnt from.
                if len(labels) == count and (chat or template[-1].isspace() != bool(space)):
                    with suppress(ValueError):
                        self._label_ids(template, labels)
                        ending = "" if template == self.template else f" and template={template!r}"
                        return f"With this tokenizer, pass label_tokens={labels!r}{ending}."
        return "Pass label_tokens with a different single token for each class."

    def _label_ids(self, template: str, labels: Sequence[str]) -> list[int]:
        """Each label's id where it stands: alone, a tokenizer may give it a leading space."""
        prompt = self._fill(template, labels, "text", "text")
        start, *answered = self._ids([prompt] + [prompt + label for label in labels])
        for name, label, ids in zip(self.classes, labels, answered, strict=True):
            if ids[:-1] != start or ids[-1] == self._tokenizer.unk_token_id != self._tokenizer.eos_token_id:
                shared = next((i for i, (a, b) in enumerate(zip(start, ids, strict=False)) if a != b), len(start))
                raise ValueError(
                    f"The label {label!r} of class {name!r} is not one token after the template: it reads as "
                    f"{self._tokenizer.convert_ids_to_tokens(ids[shared:])}."
                )
        label_ids = [ids[-1] for ids in answered]
        if len(set(label_ids)) < len(label_ids):
            raise ValueError(f"Some of the labels {list(labels)} are the same token.")
        return label_ids
