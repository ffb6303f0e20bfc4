"""The boxes in which a visitor writes a text, a pair or a chat."""

import json
import random
import re
from collections.abc import Sequence

import gradio as gr

from ..classifier.classifier import Classifier
from ..text.chats import Chat, as_chat, is_chat
from ..text.pairs import Text, as_given, is_blank

TEXT, PAIR, CHAT = "Text", "Pair", "Chat"
MAX_CHARACTERS = 100_000
_LABELS = {TEXT: "Text", PAIR: "First text, or the prompt", CHAT: 'Chat: start each turn with "user:" or "assistant:"'}
_TURN = re.compile(r"^(system|user|assistant|tool): ?", re.MULTILINE | re.IGNORECASE)


class Entry:
    """`fields` are the kind of text and its two boxes. They begin with the first of the `examples`."""

    def __init__(self, classifier: Classifier, examples: Sequence[Text], name: str) -> None:
        self.classifier, self.examples = classifier, examples
        reads_chats = classifier.runner.chats.exists and classifier.runner.prompt is None
        kind, first, second = self._written(examples[0]) if examples else (CHAT if reads_chats else TEXT, "", "")
        self.kind = gr.Radio(list(_LABELS), value=kind, show_label=False, container=False, elem_id=f"{name}-kind")
        self.first = gr.Textbox(first, label=_LABELS[kind], lines=4, max_lines=12, elem_id=f"{name}-first")
        self.second = gr.Textbox(
            second,
            label="Second text, or the answer",
            lines=4,
            max_lines=12,
            visible=kind == PAIR,
            elem_id=f"{name}-second",
        )
        self.fields = [self.kind, self.first, self.second]
        self.kind.change(_boxes, self.kind, [self.first, self.second], show_progress="hidden")

    def read(self, kind: str, first: str | None, second: str | None) -> Text:
        """What the `fields` hold, as the classifier reads it."""
        first, second = first or "", (second or "") if kind == PAIR else ""
        if (size := len(first) + len(second)) > MAX_CHARACTERS:
            raise ValueError(f"This text has {size:,} characters. The app takes up to {MAX_CHARACTERS:,}.")
        given = _chat(first) if kind == CHAT else (first, second) if kind == PAIR else first
        if is_blank(given):
            raise ValueError("Write a text in each box first." if kind == PAIR else "Write a text first.")
        return self.classifier.as_texts([given])[0]

    def another(self) -> tuple[str, str, str]:
        """The `fields` for a random example."""
        return self._written(random.Random().choice(self.examples))

    def _written(self, text: Text) -> tuple[str, str, str]:
        """The `fields` for which the classifier gets the same input as for `text`."""
        is_function = self.classifier.answers is not None
        if isinstance(text, Chat) and not is_function and self.classifier.runner.prompt is None:
            text = self.classifier.runner.readable(text)
        if isinstance(text, Chat) and not text.markup and not (text.is_pair and is_function):
            is_plain = _TURN.match(text.string) and _chat(text.string).turns == text.turns
            return CHAT, text.string if is_plain else json.dumps(text.messages, indent=1, ensure_ascii=False), ""
        given = as_given(text)
        return (PAIR, *given) if isinstance(given, tuple) else (TEXT, str(given), "")


def _boxes(kind: str) -> tuple[gr.Textbox, gr.Textbox]:
    return gr.Textbox(label=_LABELS.get(kind, TEXT)), gr.Textbox(visible=kind == PAIR)


def _chat(written: str) -> Chat:
    """From a transcript, or from a list of messages in JSON."""
    before, *turns = _TURN.split(written)
    if turns and not before.strip():
        contents = [content.removesuffix("\n") for content in turns[1:-1:2]] + turns[-1:]
        return as_chat(
            [{"role": role.lower(), "content": said} for role, said in zip(turns[::2], contents, strict=True)]
        )
    try:
        if is_chat(messages := json.loads(written)):
            return as_chat(messages)
    except (json.JSONDecodeError, TypeError):
        pass
    raise ValueError(
        'This is not a chat. Start each turn on a new line with "system:", "user:" or "assistant:", or paste a JSON '
        'list of messages that each have a "role" and a "content".'
    )
