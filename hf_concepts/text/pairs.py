"""A text: a string, a pair of them, or a chat. Every place is an offset into `joined(text)`."""

import json
from collections.abc import Hashable
from dataclasses import replace
from typing import Any, NamedTuple

from .chats import Chat, as_chat

Text = str | tuple[str, str] | Chat
Span = tuple[int, int]


class Reply(NamedTuple):
    """A pair of which only the second text is judged, as by a reranker. It equals the plain pair."""

    prompt: str
    answer: str


def sides(text: Text) -> list[str]:
    """What was said: the one string, the two of a pair, or the content of each turn."""
    if isinstance(text, Chat):
        return [turn.content for turn in text.turns]
    return [text] if isinstance(text, str) else list(text)


def joined(text: Text) -> str:
    """The `sides` as one string."""
    return "\n".join(sides(text))


def parts(text: Text) -> list[Span]:
    """Where each of the `sides` lies."""
    found, start = [], 0
    for side in sides(text):
        found.append((start, start + len(side)))
        start += len(side) + 1
    return found


def part_at(text: Text, position: int) -> Span:
    """Where the side lies that holds this position, or that ends at it."""
    return parts(text)[turn_at(text, position)]


def turn_at(text: Text, position: int) -> int:
    """Which of the `sides` that is."""
    return next(index for index, (_, end) in enumerate(parts(text)) if position <= end)


def open_parts(text: Text) -> list[Span]:
    """The `parts` that an edit may touch, of which there is at least one. A prompt whose answer is judged is not."""
    return parts(text)[_n_closed(text) :]


def prompt_of(text: Text) -> Hashable | None:
    """What the answers to one prompt share; None if all of the text is open."""
    if not (count := _n_closed(text)):
        return None
    return text.turns[:count] if isinstance(text, Chat) else text[0]


def answer_only(text: Text) -> Text:
    """A pair, or a chat that ends with the assistant's turn, with only that answer open. Other texts stay."""
    if isinstance(text, tuple):
        return Reply(*text)
    if isinstance(text, Chat) and not text.n_closed and text.turns[-1].role == "assistant":
        return replace(text, n_closed=len(text.turns) - 1)
    return text


def with_sides(text: Text, strings: list[str]) -> Text:
    """A text of the same kind, with these for its `sides`."""
    if isinstance(text, Chat):
        turns = [turn._replace(content=new) for turn, new in zip(text.turns, strings, strict=True)]
        return replace(text, turns=tuple(turns))
    if isinstance(text, str):
        return strings[0]
    return Reply(*strings) if isinstance(text, Reply) else (strings[0], strings[1])


def with_part(text: Text, position: int, new: str) -> Text:
    """`text` with `new` for the whole of the side that holds this position."""
    strings = sides(text)
    strings[turn_at(text, position)] = new
    return with_sides(text, strings)


def alone(text: Text, span: Span) -> Text:
    """A span as the classifier reads it by itself. In a pair or a chat, it keeps the other sides beside it."""
    return with_part(text, span[0], joined(text)[slice(*span)])


def emptied(text: Text) -> Text:
    """`text` with nothing in its open parts."""
    count = _n_closed(text)
    return with_sides(text, [side if index < count else "" for index, side in enumerate(sides(text))])


def as_pair(text: Text) -> str | tuple[str, str]:
    """A chat as its last turn beside the earlier ones, with the same `joined`. Other texts stay."""
    if not isinstance(text, Chat):
        return text
    *earlier, last = sides(text)
    return ("\n".join(earlier), last) if earlier else last


def is_blank(text: Text) -> bool:
    """Whether the text, either of a pair, or all that is open of a chat is only white space."""
    if isinstance(text, Chat):
        return not any(side.strip() for side in sides(text)[text.n_closed :])
    return not all(side.strip() for side in sides(text))


def key_of(text: Text) -> str:
    """What copies of a text share, whatever their case and spacing."""
    return " ".join(joined(text).casefold().split())


def as_given(text: Text) -> str | tuple[str, str] | list[dict[str, Any]]:
    """The text in the form that it came in: a string, a tuple of two, or a list of messages."""
    if not isinstance(text, Chat):
        return text if isinstance(text, str) else (text[0], text[1])
    if text.markup:
        return text.string
    return as_pair(text) if text.is_pair else text.messages


def as_plain(text: Text) -> Any:
    """A value that `json` can write, from which `from_plain` gives the same text."""
    if isinstance(text, Chat):
        about = {"n_closed": text.n_closed, "markup": list(text.markup), "is_pair": text.is_pair}
        return {"messages": text.messages, **about} if any(about.values()) else text.messages
    if isinstance(text, Reply):
        return text._asdict()
    return text if isinstance(text, str) else list(text)


def from_plain(value: Any) -> Text:
    """The text that `as_plain` gave this value for."""
    match value:
        case str():
            return value
        case [str(first), str(second)]:
            return first, second
        case {"prompt": str(prompt), "answer": str(answer)}:
            return Reply(prompt, answer)
        case [dict(), *_]:
            return as_chat(value)
        case {"messages": list(messages), "n_closed": int(count), "markup": list(markup), "is_pair": bool(is_pair)}:
            return Chat(as_chat(messages).turns, count, tuple(markup), is_pair)
    raise ValueError(f"{json.dumps(value, default=str):.80} is no text. Give a string, a pair or a list of messages.")


def _n_closed(text: Text) -> int:
    return text.n_closed if isinstance(text, Chat) else int(isinstance(text, Reply))
