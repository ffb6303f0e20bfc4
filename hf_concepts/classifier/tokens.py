"""Which of a classifier's input tokens make up each word of a text."""

from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from itertools import groupby, takewhile
from typing import Any

import regex

from ..network.frames import Function
from ..network.runner import Runner, Tokens
from ..text.pairs import Span, Text, joined, parts, sides
from ..text.prompts import Prompt
from ..text.words import pieces

_STAND_INS = ("\U000f0000", "\U000f0001")  # private characters that mark the texts' places in a prompt
_FILLED = regex.compile(r"(?s)\S(?:.*\S)?")


@dataclass(frozen=True)
class Words:
    """A text as the model reads it.

    Attributes:
        spans: Where each word lies in `joined(text)`. Words that were truncated away are not listed.
        of_token: Each token's word, or -1 for special tokens, white space and a prompt's template.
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
        if runner.prompt is not None:
            places = _places_in_prompt(runner.tokenizer, runner.prompt, given, tokens["input_ids"])
        else:
            places = _places(runner, given) if runner.tokenizer.is_fast else _counted_places(runner, given)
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
    encoded = runner.truncating(*([side] for side in sides(text)), return_offsets_mapping=True)
    return [
        (0, 0) if part is None else (starts[part] + start, starts[part] + end)
        for part, (start, end) in zip(encoded.sequence_ids(0), encoded["offset_mapping"][0], strict=True)
    ]


def _counted_places(runner: Runner, text: Text) -> list[Span]:
    """`_places` for a tokenizer in Python, which keeps none: each piece between spaces is tokenized by itself."""
    encoded = runner.truncating(*sides(text), return_special_tokens_mask=True)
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


def _places_in_prompt(tokenizer: Any, prompt: Prompt, text: Text, ids: list[int]) -> list[Span]:
    if not tokenizer.is_fast:
        raise ValueError("This tokenizer cannot say where its tokens lie in a prompt. Load it with use_fast=True.")
    encoded = tokenizer(
        prompt.render(text), add_special_tokens=prompt.special_tokens, return_offsets_mapping=True, verbose=False
    )
    whole, offsets = encoded["input_ids"], encoded["offset_mapping"]
    places, cut, position = [(0, 0)] * len(whole), set(), 0
    frame = prompt.render(_STAND_INS[0] if isinstance(text, str) else _STAND_INS)
    for piece in regex.split(f"([{''.join(_STAND_INS)}])", frame):
        if piece not in _STAND_INS:
            position += len(piece)
            continue
        low, high = parts(text)[_STAND_INS.index(piece)]
        end, shift = position + high - low, low - position
        inside = [token for token, span in enumerate(offsets) if span[0] < end and span[1] > position]
        for token in inside:
            places[token] = (max(offsets[token][0], position) + shift, min(offsets[token][1], end) + shift)
        cut.update(inside[: -len(ids)])
        position = end
    if whole[: len(ids)] == ids and len(whole) <= len(ids) + 1:  # all of it, but for an appended end token
        return places[: len(ids)]
    # A long text has lost its start, so what is left is matched from the end.
    candidates = [token for token in reversed(range(len(whole))) if token not in cut]
    matcher = SequenceMatcher(None, [whole[token] for token in candidates], ids[::-1], autojunk=False)
    kept = [(0, 0)] * len(ids)
    for there, here, size in matcher.get_matching_blocks():
        kept[here : here + size] = [places[token] for token in candidates[there : there + size]]
    return kept[::-1]
