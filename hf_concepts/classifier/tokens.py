"""Which of a classifier's input tokens make up each word of a text."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from itertools import groupby, takewhile
from typing import Any

import regex

from ..network.frames import Function
from ..network.runner import Runner, Tokens
from ..text.chats import Chat
from ..text.pairs import Span, Text, joined, parts, sides
from ..text.templates import placed
from ..text.words import pieces

_FILLED = regex.compile(r"(?s)\S(?:.*\S)?")


@dataclass(frozen=True)
class Words:
    """A text as the model reads it.

    Attributes:
        spans: Where each word lies in `joined(text)`. Words that were truncated away are not listed.
        of_token: Each token's word, or -1 for special tokens, white space and a template.
        more: The text's other inputs, where its `Frame` makes several.
    """

    tokens: Tokens
    spans: list[Span]
    of_token: list[int]
    more: tuple["Words", ...] = ()


def words_of(runner: Runner, text: Text) -> Words:
    """The text's tokens, grouped into words. A token that reaches into two words joins them."""
    frame, found = runner.frame, []
    for given in frame.inputs([text]):
        [tokens], _ = runner.tokenize([given])
        places = token_places(runner, given, tokens["input_ids"])
        found.append(_grouped(text, tokens, [(a - len(frame.prefix), b - len(frame.prefix)) for a, b in places]))
    return replace(found[0], spans=max((each.spans for each in found), key=len), more=tuple(found[1:]))


def unread_spans(runner: Runner, text: Text) -> list[Span]:
    """What truncation keeps from the model. A function is sent the whole text."""
    if isinstance(runner.frame, Function) or not runner.tokenize(runner.frame.inputs([text]))[1]:
        return []
    read, whole, found = words_of(runner, text).spans, joined(text), []
    for low, high in parts(text):
        own = [span for span in read if low <= span[0] < high] or [(high, high)]
        found += [_FILLED.search(whole, low, own[0][0]), _FILLED.search(whole, own[-1][1], high)]
    return [match.span() for match in found if match]


def token_places(runner: Runner, text: Text, ids: list[int]) -> list[Span]:
    """Where each of an input's tokens lies in `joined(text)`. One that is no part of the text has an empty span."""
    if (prompt := runner.prompt) is not None:
        return _places_in_template(runner.tokenizer, text, ids, prompt.render, prompt.adds_special_tokens(text))
    read = runner.readable(text)
    if isinstance(read, Chat) and isinstance(text, Chat):
        return _places_in_template(runner.tokenizer, text, ids, runner.chats.render, False)
    if isinstance(read, Chat):  # a string, whose markup counts among its characters
        added = runner.chats.render(read).removesuffix(joined(text))
        return _places_in_template(runner.tokenizer, text, ids, lambda string: added + string, False)
    if isinstance(text, Chat) and text.markup:
        return _places_in_template(runner.tokenizer, text, ids, str, runner.special_tokens)
    return _places(runner, read) if runner.tokenizer.is_fast else _counted_places(runner, read)


def n_shared(first: list[int], second: list[int]) -> int:
    """How many ids two inputs start with in common."""
    return len(list(takewhile(lambda pair: pair[0] == pair[1], zip(first, second, strict=False))))


def _grouped(text: Text, tokens: Tokens, places: list[Span]) -> Words:
    word_at = {place: (start, end) for start, end, _ in pieces(joined(text)) for place in range(start, end)}
    touched = [[word_at[place] for place in range(*span) if place in word_at] for span in places]
    spans: list[Span] = []
    of_token = [-1] * len(places)
    for start, end, token in sorted((words[0][0], words[-1][1], i) for i, words in enumerate(touched) if words):
        if spans and start < spans[-1][1]:
            start, earlier_end = spans.pop()
            end = max(end, earlier_end)
        spans.append((start, end))
        of_token[token] = len(spans) - 1
    return Words(tokens, spans, of_token)


def _places(runner: Runner, text: Text) -> list[Span]:
    starts = [start for start, _ in parts(text)]
    encoded = runner.truncating(text)(*([side] for side in sides(text)), return_offsets_mapping=True)
    return [
        (0, 0) if part is None else (starts[part] + start, starts[part] + end)
        for part, (start, end) in zip(encoded.sequence_ids(0), encoded["offset_mapping"][0], strict=True)
    ]


def _counted_places(runner: Runner, text: Text) -> list[Span]:
    """`_places` for a tokenizer in Python, which keeps none: each piece between spaces is tokenized by itself."""
    encoded = runner.truncating(text)(*sides(text), return_special_tokens_mask=True)
    said = iter((part, start) for part, (start, _) in zip(sides(text), parts(text), strict=True) if part.strip())
    places: list[Span] = []
    for special, group in groupby(encoded["special_tokens_mask"]):
        size, (part, start) = len(list(group)), ("", 0) if special else next(said, ("", 0))
        own: list[Span] = []
        for piece in regex.finditer(r"\s*\S+", part):
            if len(own) < size:
                own += [(start + piece.start(), start + piece.end())] * len(runner.tokenizer.tokenize(piece[0]))
        places += (own + [(0, 0)] * size)[:size]
    return places


def _places_in_template(
    tokenizer: Any, text: Text, ids: list[int], render: Callable[[Any], str], special_tokens: bool
) -> list[Span]:
    if not tokenizer.is_fast:
        raise ValueError("This tokenizer cannot say where its tokens lie in a template. Load it with use_fast=True.")
    encoded = tokenizer(render(text), add_special_tokens=special_tokens, return_offsets_mapping=True, verbose=False)
    whole, offsets = encoded["input_ids"], encoded["offset_mapping"]
    lines = placed(text, render)
    starts, ends = [line.start for line in lines], [line.start + line.size for line in lines]
    places = [(0, 0)] * len(whole)
    for token, (start, end) in enumerate(offsets):
        if touched := lines[bisect_right(ends, start) : bisect_left(starts, end)]:
            at, source, size = touched[0]
            places[token] = (source + max(start - at, 0), source + min(end - at, size))
    if whole[: len(ids)] == ids:  # all of it but for an appended end token, or its start
        return places[: len(ids)]
    if whole[-len(ids) :] == ids:
        return places[-len(ids) :]
    # Long sides have lost their starts, so what is left is matched from the end.
    cut = set()
    for low, high in parts(text):
        inside = [token for token, (start, end) in enumerate(places) if low <= start < end <= high]
        cut.update(inside[: -len(ids)])
    candidates = [token for token in reversed(range(len(whole))) if token not in cut]
    matcher = SequenceMatcher(None, [whole[token] for token in candidates], ids[::-1], autojunk=False)
    kept = [(0, 0)] * len(ids)
    for there, here, size in matcher.get_matching_blocks():
        kept[here : here + size] = [places[token] for token in candidates[there : there + size]]
    return kept[::-1]
