"""A tokenizer's chat template: writing a chat with it, and knowing a string that was written with it."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import regex
from jinja2 import TemplateError

from .chats import Chat, Turn
from .pairs import Text, parts, sides, with_sides

_STAND_IN = 0xF0000  # the first of the private characters that mark the sides' places
_STAND_INS = regex.compile("([\U000f0000-\U000ffffd])")
# The conversations that show what a template writes. A mark keeps the role that it is first seen before.
_PROBES = ("user", "user assistant user assistant", "user assistant user", "system user assistant", "system user")
_ROLES = {"model": "assistant", "ipython": "tool"} | {role: role for role in ("system", "user", "assistant", "tool")}
_ROLE = "|".join(_ROLES)
_DATE = r"\d{1,2} \p{L}{3,9} \d{4}|\d{4}-\d\d-\d\d"  # some templates write today's


class Placed(NamedTuple):
    """A piece of a text that stands at `start` in the string that a model reads, and at `source` in `joined(text)`."""

    start: int
    source: int
    size: int


class ChatTemplate:
    """What a tokenizer's chat template writes round the contents of messages, as found by experiment."""

    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer
        self.exists = bool(getattr(tokenizer, "chat_template", None))
        adds_start = self.exists and tokenizer("a")["input_ids"][:1] == [tokenizer.bos_token_id]
        self._start = tokenizer.bos_token if adds_start else ""

    def render(self, chat: Chat, add_generation_prompt: bool = False) -> str:
        """The string to tokenize, with no special tokens to add."""
        if not chat.markup:
            return str(self.apply(chat, tokenize=False, add_generation_prompt=add_generation_prompt))
        # Some users take the start token off, since the tokenizer puts it back.
        lacks_start = self._writes_start and not chat.markup[0].startswith(self._start)
        return self._start * lacks_start + chat.string

    def apply(self, chat: Chat, **options: Any) -> Any:
        """`apply_chat_template`, with the chat named if the template refuses it."""
        try:
            return self._tokenizer.apply_chat_template(chat.messages, **options)
        except TemplateError as error:
            roles = [turn.role for turn in chat.turns]
            raise ValueError(f"The chat template refuses a chat of {roles!r:.120}: {error}") from error

    def opens(self, string: str) -> bool:
        """Whether a string begins as this template's do."""
        return self.exists and bool(self._opening.match(string))

    def recognised(self, text: Text) -> Text:
        """A string that this template wrote, as a chat that keeps its markup. Any other text stays as it is."""
        if isinstance(text, Chat) and text.markup and not text.markup[0]:  # two answers that were parted by guess
            parsed = self.recognised(text.string)
            return replace(parsed, n_closed=len(parsed.turns) - 1) if isinstance(parsed, Chat) else text
        if not isinstance(text, str) or not self.opens(text):
            return text
        turns, markup = list[Turn](), [self._opening.match(text)[0]]
        done = len(markup[0])
        ends = [match.span() for match in self._marks.finditer(text, done)]
        for start, end in [*ends, (len(text), len(text))]:
            if text[done:start].strip():
                turns.append(Turn(self._role_after(markup[-1]), text[done:start]))
                markup.append(text[start:end])
            else:
                markup[-1] += text[done:end]
            done = end
        return Chat(tuple(turns), markup=tuple(markup)) if turns else Chat((Turn("user", ""),), markup=(text, ""))

    @cached_property
    def written(self) -> list[list[tuple[str, str]]]:
        """For some conversations, each mark that the template writes, with the role that speaks after it."""
        found = []
        for probe in _PROBES if self.exists else ():
            roles = probe.split()
            chat = Chat(tuple(Turn(role, chr(_STAND_IN + index)) for index, role in enumerate(roles)))
            for add_generation_prompt in (False, True):
                with suppress(ValueError, TypeError):  # many templates take no system turn
                    pieces = _STAND_INS.split(self.render(chat, add_generation_prompt))
                    speakers = [roles[ord(stand_in) - _STAND_IN] for stand_in in pieces[1::2]]
                    found.append(list(zip(pieces[::2], [*speakers, "assistant"], strict=True)))
        return found

    @cached_property
    def _writes_start(self) -> bool:
        return bool(self._start) and any(marks[0][0].startswith(self._start) for marks in self.written)

    @cached_property
    def _opening(self) -> Any:
        known = _any_of([marks[0][0].removeprefix(self._start) for marks in self.written])
        if not self._start:
            return regex.compile(known)
        return regex.compile(rf"(?:{regex.escape(self._start)})?(?:{known})|{regex.escape(self._start)}")

    @cached_property
    def _marks(self) -> Any:
        """What the probes showed; or else a special token and any role's name after it, as before a tool's turn."""
        known = _any_of([mark for marks in self.written for mark, _ in marks])
        added = self._tokenizer.added_tokens_decoder.values()
        source = str(self._tokenizer.chat_template)
        tokens = _any_of([token.content for token in added if token.special or token.content in source])
        return regex.compile(rf"{known}|(?:{tokens})(?:(?:{_ROLE})(?=\n|$|{tokens}))?\n*")

    def _role_after(self, markup: str) -> str:
        if named := regex.findall(rf"(?i)(?<![^\W_])(?:{_ROLE})(?![^\W_])", markup):
            return _ROLES[named[-1].lower()]
        seen = [(mark, role) for marks in self.written for mark, role in marks if mark.strip()]
        return next((role for mark, role in seen if markup.endswith(mark.removeprefix(self._start))), "user")


def placed(text: Text, render: Callable[[Any], str]) -> list[Placed]:
    """Where the lines of a text stand in `render(text)`. A template may trim a side, or leave some of it out."""
    string, strings, bounds = render(text), sides(text), parts(text)
    frame = render(with_sides(text, [chr(_STAND_IN + index) for index in range(len(strings))]))
    found, position = [], 0
    pieces = _STAND_INS.split(frame)
    for mark, stand_in in zip(pieces[::2], pieces[1::2], strict=False):
        if (at := string.find(mark.strip(), position)) >= 0:
            position = at + len(mark.strip())
        if (side := ord(stand_in) - _STAND_IN) >= len(strings):
            continue
        for line in regex.finditer(r"\S(?:.*\S)?", strings[side]):
            if (at := string.find(line[0], position)) >= 0:
                found.append(Placed(at, bounds[side][0] + line.start(), len(line[0])))
                position = at + len(line[0])
    return found


def _any_of(marks: list[str]) -> str:
    """An expression for the longest of these marks, whatever the date in it and the white space at its end."""
    # After a word, such as a role's name, the white space is what tells the mark from prose.
    trimmed = {mark if mark.rstrip()[-1:].isalnum() else mark.rstrip() for mark in marks}
    patterns = []
    for mark in sorted(trimmed - {""}, key=lambda mark: (-len(mark), mark)):
        patterns.append(f"(?:{_DATE})".join(map(regex.escape, regex.split(_DATE, mark))))
    return rf"(?:{'|'.join(patterns)})\s*" if patterns else "(?!)"
