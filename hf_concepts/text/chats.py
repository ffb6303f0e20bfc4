"""A conversation as a text, and the prompts and answers of preference data as conversations."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import total_ordering
from typing import Any, NamedTuple

import regex

from .words import encodable

_SHAREGPT_ROLES = {"human": "user", "gpt": "assistant"}
# Where the prompt ends in the start that two strings share: at a transcript's last turn, or else between words.
_PROMPT = regex.compile(r"(?s)(?P<prompt>.*\bAssistant:|.*\S(?=\s)|)(?P<gap>\s*)")


class Turn(NamedTuple):
    """One message. `rest` is its other fields as JSON, with the shape of a content that was no string."""

    role: str
    content: str
    rest: str = ""

    @property
    def message(self) -> dict[str, Any]:
        message = {"role": self.role, "content": self.content} | json.loads(self.rest or "{}")
        if isinstance(message["content"], list):
            message["content"] = [{"type": "text", "text": self.content}]
        elif self.content:
            message["content"] = self.content
        return message


@total_ordering
@dataclass(frozen=True, repr=False)
class Chat:
    """A conversation. Only the contents of its turns are ever edited.

    Attributes:
        n_closed: How many of the first turns are a prompt, which is read and never edited.
        markup: For a chat that came as one string, what stands before, between and after the contents.
        is_pair: Whether it came as two strings, a prompt and its answer.
    """

    turns: tuple[Turn, ...]
    n_closed: int = 0
    markup: tuple[str, ...] = ()
    is_pair: bool = False

    def __post_init__(self) -> None:
        if not 0 <= self.n_closed < len(self.turns) or len(self.markup) not in (0, len(self.turns) + 1):
            raise ValueError(f"A chat of {len(self.turns)} turns cannot have this prompt or markup. Give its messages.")

    @property
    def messages(self) -> list[dict[str, Any]]:
        return [turn.message for turn in self.turns]

    @property
    def string(self) -> str:
        """The string that it came as, or else a transcript that names each turn's role."""
        if not self.markup:
            return "\n".join(f"{turn.role}: {turn.content}" for turn in self.turns)
        said = (turn.content + after for turn, after in zip(self.turns, self.markup[1:], strict=True))
        return self.markup[0] + "".join(said)

    def __lt__(self, other: object) -> bool:
        if isinstance(other, Chat):
            return tuple(vars(self).values()) < tuple(vars(other).values())
        return False  # after every string and pair

    def __str__(self) -> str:
        return self.string

    def __repr__(self) -> str:
        return f"Chat({self.string if self.markup else self.messages!r})"


def is_chat(value: object) -> bool:
    """Whether this is a list of messages, as far as its first item tells."""
    items = _listed(value)
    first = items[0] if isinstance(items, list | tuple) and items else None
    return isinstance(first, Mapping) and (first.keys() >= {"role", "content"} or first.keys() >= {"from", "value"})


def as_chat(messages: Sequence[Any]) -> Chat:
    return Chat(tuple(map(_turn, messages)))


def answered(prompt: Any, answer: Any) -> Chat:
    """A prompt and its answer, each a string or a list of messages, with all of it open."""
    asked, said = _turns(prompt, "user"), _turns(answer, "assistant")
    # Some data sets repeat the prompt in the answer's messages.
    repeats = said[: len(asked)] == asked or (isinstance(prompt, str) and said[0].role in ("system", "user"))
    return Chat(said if repeats else asked + said, is_pair=isinstance(prompt, str) and isinstance(answer, str))


def preferred(prompt: Any, chosen: Any, rejected: Any) -> list[Chat]:
    """The two answers of one preference, each after its closed prompt. Without a `prompt`, it is what they share."""
    if prompt is None and isinstance(chosen, str) and isinstance(rejected, str):
        return _parted([encodable(chosen), encodable(rejected)])
    if prompt is None:
        chats = [Chat(_turns(answer, "assistant")) for answer in (chosen, rejected)]
    else:
        chats = [answered(prompt, answer) for answer in (chosen, rejected)]
    first, second = (chat.turns for chat in chats)
    last = min(len(first), len(second)) - 1
    differing = next((index for index in range(last) if first[index] != second[index]), last)
    start = next((index for index in range(differing, last) if first[index].role == "assistant"), last)
    return [replace(chat, n_closed=start) for chat in chats]


def _parted(strings: list[str]) -> list[Chat]:
    """Strings that each hold the prompt and an answer, and that the model reads as they are."""
    shared = _PROMPT.match(os.path.commonprefix(strings))  # noqa: RUF071
    prompt, markup = Turn("user", shared["prompt"]), ("", shared["gap"], "")
    return [Chat((prompt, Turn("assistant", string[shared.end() :])), 1, markup) for string in strings]


def _turns(said: Any, role: str) -> tuple[Turn, ...]:
    if isinstance(said, str):
        return (Turn(role, encodable(said)),)
    if not is_chat(said):
        raise TypeError(f"{said!r:.60} is neither a string nor a list of messages. Give one of them in each row.")
    return as_chat(said).turns


def _turn(message: Any) -> Turn:
    # Arrow fills in with None the fields that other messages have, and chat templates drop those.
    rest = {key: value for key, value in message.items() if value is not None} if isinstance(message, Mapping) else {}
    if "role" not in rest and rest.keys() >= {"from", "value"}:
        speaker = rest.pop("from")
        rest["role"], rest["content"] = _SHAREGPT_ROLES.get(speaker, speaker), rest.pop("value")
    role, content = rest.pop("role", None), _listed(rest.pop("content", None))
    if content is None and rest.keys() & {"tool_calls", "function_call"}:
        content, rest["content"] = "", None
    elif isinstance(content, list) and len(content) == 1 and isinstance(content[0], Mapping):
        content, rest["content"] = content[0].get("text"), []
    if not isinstance(role, str) or not isinstance(content, str):
        raise TypeError(f"The message {message!r:.80} needs a 'role', and one string as its 'content'.")
    return Turn(encodable(role), encodable(content), json.dumps(rest, default=_written) if rest else "")


def _listed(value: object) -> object:
    """pandas gives a message's lists as arrays."""
    return value.tolist() if hasattr(value, "tolist") else value


def _written(value: object) -> object:
    """What JSON holds of a field that it cannot write, such as an array or a date."""
    return value.tolist() if hasattr(value, "tolist") else str(value)
