"""Token ids back to words and clauses. A hook sees no text and has no tokenizer, so a checkpoint spells for itself."""

from bisect import bisect_left
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import lru_cache
from itertools import accumulate, groupby, islice
from typing import Any

import regex
import torch
import xxhash
from torch import Tensor

from ..classifier.tokens import n_shared, token_places, words_of
from ..network.runner import Runner
from ..text.chats import Chat
from ..text.clauses import clauses
from ..text.pairs import Text, joined, sides, with_sides
from ..text.words import UNSPACED, pieces

SEPARATOR = "\0"  # between the pieces of a stored vocabulary
_WITHHELD = b"withheld:"  # begins a stored vocabulary that holds only its own hash
_UNKNOWN_PAUSE, _UNKNOWN_WORD = ";", " \U0001f532"
_PROBES = ["cat", "tree", "7", "go"]  # for a vocabulary with no whole words
_WIDE, _UNSPACED = {sign: chr(ord(sign) + 0xFEE0) for sign in ",;!?"}, regex.compile(UNSPACED)
_PAUSE = regex.compile(r"\p{Terminal_Punctuation}+")
# The two sides of a space that a tokenizer which keeps none has most likely made up.
_GLUED = regex.compile(rf"(?V1)(?:.? [\p{{Terminal_Punctuation}}'’)\-]|\w['’\-] \w|\d[.,:] \d|.?{UNSPACED} {UNSPACED})")


@dataclass(frozen=True)
class Side:
    """A text, or one of a pair, as places among an input's tokens.

    Attributes:
        pieces: What each of the `tokens` adds to the text.
        words: The tokens of each word. A sign is no word.
    """

    tokens: range
    pieces: list[str]
    words: list[range]
    clauses: list[range]

    def spelt(self, tokens: range) -> list[str]:
        return self.pieces[tokens.start - self.tokens.start : tokens.stop - self.tokens.start]


@dataclass(frozen=True)
class Spelling:
    """Attributes:
    vocabulary: What each id adds to a text.
    frame: The ids before a text, between the two of a pair, and after: special tokens, and any template.
        For chats it has more than three parts: each run of ids that may stand between turns, with nothing at its ends.
    all_emoji: As in `pieces`.
    """

    vocabulary: list[str]
    frame: list[list[int]]
    all_emoji: bool = True

    def __post_init__(self) -> None:
        if self.vocabulary[0].startswith(_WITHHELD.decode()):
            raise ValueError(
                "These concepts were published without their tokenizer's vocabulary, which they need to read spans. "
                "Load them with hc.Explainer.from_pretrained(name, classifier=...), and use that explainer's model."
            )

    @classmethod
    def of(cls, runner: Runner, texts: list[Text]) -> "Spelling":
        """That of a classifier, for texts like these."""
        vocabulary = _vocabulary(runner.tokenizer)
        known = dict.fromkeys(piece[1:].lower() for piece in vocabulary if piece[:1] == " " and piece[1:].isalpha())
        said = [*islice((word for word in known if len(word) > 2), 4), *_PROBES][:4]
        takes_pairs = len(sides(texts[0])) > 1 or runner.prompt is None
        probes = [(said[0], said[1]), (said[2], said[3])] if takes_pairs else said[:2]
        if (unknown := runner.tokenizer.unk_token_id) is not None and unknown != runner.tokenizer.eos_token_id:
            vocabulary[unknown] = _unknown(runner, texts, unknown)
        marks = _chat_marks(runner, texts, said[0], vocabulary)
        return cls(vocabulary, [[], *marks, []] if len(marks) > 1 else _frame(runner, probes))

    def sides(self, ids: list[int]) -> list[Side]:
        """The parts of an input that are the user's text."""
        if len(self.frame) > 3:
            found = [self._side(ids, tokens) for tokens in _between(ids, self.frame[1:-1])]
            return [side for side in found if side.clauses] or found
        before, *between, after = self.frame
        start = n_shared(ids, before)
        bounds = [start, len(ids) - n_shared(ids[start:][::-1], after[::-1])]
        for middle in between:
            places = (at for at in range(start, bounds[-1]) if ids[at : at + len(middle)] == middle)
            if (at := next(places, None)) is not None:
                bounds[1:1] = [at, at + len(middle)]
        parts = [range(first, last) for first, last in zip(bounds[::2], bounds[1::2], strict=True)]
        return [self._side(ids, tokens) for tokens in parts]

    def _side(self, ids: list[int], tokens: range) -> Side:
        spelt: list[str] = []
        behind = ""
        for token in ids[tokens.start : tokens.stop]:
            piece = self.vocabulary[token] if 0 <= token < len(self.vocabulary) else " "
            if piece in _WIDE and _UNSPACED.fullmatch(behind[-1:]):  # which a tokenizer has folded to ASCII
                piece = _WIDE[piece]
            spelt.append(piece[1:] if _is_glued(behind + piece[:2]) and piece[:1] == " " else piece)
            behind = (behind + spelt[-1])[-2:]
        text = "".join(spelt)
        # A token lies where its first visible character does.
        places = [end - len(piece.lstrip()) for piece, end in zip(spelt, accumulate(map(len, spelt)), strict=True)]

        def own(spans: list[Any]) -> list[range]:
            found = (range(*(tokens.start + bisect_left(places, at) for at in span[:2])) for span in spans)
            return [each for each in found if each]

        words = [piece for piece in pieces(text, all_emoji=self.all_emoji) if piece.kind != "sign"]
        return Side(tokens, spelt, own(words), own(clauses(text)))


def withhold(stored: Tensor) -> None:
    """Replace the bytes of a stored vocabulary by their hash, in place."""
    if not _bytes(stored).startswith(_WITHHELD):
        _fill(stored, _withheld(_bytes(stored)))


def restore(stored: Tensor, tokenizer: Any) -> None:
    """Undo `withhold`, by the tokenizer that the vocabulary was made from. Any other vocabulary is left as it is."""
    if not _bytes(stored).startswith(_WITHHELD):
        return
    for spelt in _as_stored(tokenizer):
        if _withheld(spelt) == _bytes(stored):
            _fill(stored, spelt)
            return
    raise ValueError(
        "These concepts take their vocabulary from the classifier's tokenizer, and this is not the one that they were "
        "fitted with. Pass the classifier with that tokenizer."
    )


def is_spelt_by(stored: Tensor, tokenizer: Any) -> bool:
    """Whether a stored vocabulary is this tokenizer's, with nothing added."""
    return _bytes(stored) in _as_stored(tokenizer)


def _as_stored(tokenizer: Any) -> list[bytes]:
    """A tokenizer's vocabulary as a fit stores it, with each spelling that the unknown token may have got."""
    vocabulary, unknown = _vocabulary(tokenizer), tokenizer.unk_token_id
    forms = [vocabulary]
    if unknown is not None:
        forms += [[*vocabulary[:unknown], own, *vocabulary[unknown + 1 :]] for own in (_UNKNOWN_PAUSE, _UNKNOWN_WORD)]
    return [SEPARATOR.join(form).encode(errors="replace") for form in forms]


def _withheld(spelt: bytes) -> bytes:
    return (_WITHHELD + xxhash.xxh3_64_hexdigest(spelt).encode()).ljust(len(spelt), b"\0")[: len(spelt)]


def _bytes(stored: Tensor) -> bytes:
    return stored.cpu().numpy().tobytes()


def _fill(stored: Tensor, spelt: bytes) -> None:
    stored.copy_(torch.frombuffer(bytearray(spelt), dtype=torch.uint8))


@lru_cache(2**16)
def _is_glued(around: str) -> bool:
    return bool(_GLUED.fullmatch(around) or _GLUED.fullmatch(around[1:]))


def _vocabulary(tokenizer: Any) -> list[str]:
    """Each token is decoded after another, since a first one loses its space."""
    first = tokenizer("a", add_special_tokens=False)["input_ids"][:1]
    rows = [first, *([*first, token] for token in range(len(tokenizer)))]
    lead, *texts = tokenizer.batch_decode(rows, clean_up_tokenization_spaces=False)
    found = [text.removeprefix(lead).replace(SEPARATOR, " ") for text in texts]
    for token in tokenizer.all_special_ids:
        found[token] = "\n"
    return found


def _unknown(runner: Runner, texts: list[Text], unknown: int) -> str:
    """The unknown token is a word, unless it mostly stands for punctuation that the vocabulary lacks."""
    ends = []
    for text, tokens in zip(texts, runner.tokenize(runner.frame.inputs(texts))[0], strict=True):
        if unknown in tokens["input_ids"]:
            words = words_of(runner, text)
            own = (word for word, token in zip(words.of_token, tokens["input_ids"], strict=True) if token == unknown)
            ends += [bool(_PAUSE.fullmatch(joined(text), *words.spans[word])) for word in own if word >= 0]
    return _UNKNOWN_PAUSE if 2 * sum(ends) > len(ends) else _UNKNOWN_WORD


def _chat_marks(runner: Runner, texts: list[Text], word: str, vocabulary: list[str]) -> list[list[int]]:
    """The runs of ids round the turns of chats like these, the longest first. They hold nothing that was said."""
    chats = [text for text in texts if isinstance(text, Chat) and not any(turn.rest for turn in text.turns)]
    if not chats:
        return []
    probes = runner.frame.inputs(sorted({with_sides(chat, [word] * len(chat.turns)) for chat in chats}))
    special, marks = set(runner.tokenizer.all_special_ids), set()
    for probe, tokens in zip(probes, runner.tokenize(probes)[0], strict=True):
        ids = tokens["input_ids"]
        are_said = [start < end for start, end in token_places(runner, probe, ids)]
        for is_said, run in groupby(zip(are_said, ids, strict=True), key=lambda pair: pair[0]):
            own = [token for _, token in run]
            # White space at a mark's end may be tokenized together with what is said.
            shown = [at for at, token in enumerate(own) if token in special or vocabulary[token].strip()]
            if shown and not is_said:
                marks.add(tuple(own[shown[0] : shown[-1] + 1]))
    return [list(mark) for mark in sorted(marks, key=lambda mark: (-len(mark), mark))]


def _between(ids: list[int], marks: list[list[int]]) -> list[range]:
    """The runs of ids that are left once the marks are taken out."""
    firsts, runs, start = {mark[0] for mark in marks if mark}, [], 0
    for at, token in enumerate(ids):
        if token in firsts and at >= start:
            size = next((len(mark) for mark in marks if ids[at : at + len(mark)] == mark), 0)
            if size:
                runs.append(range(start, at))
                start = at + size
    runs.append(range(start, len(ids)))
    return [run for run in runs if run] or runs[-1:]


def _frame(runner: Runner, probes: Any) -> list[list[int]]:
    """What the inputs for two texts with nothing in common share."""
    one, other = (tokens["input_ids"] for tokens in runner.tokenize(runner.frame.inputs(probes))[0])
    start = n_shared(one, other)
    end = n_shared(one[start:][::-1], other[start:][::-1])
    inner = [ids[start : len(ids) - end] for ids in (one, other)]
    at, _, size = SequenceMatcher(None, inner[0], inner[1], autojunk=False).find_longest_match()
    between = [inner[0][at : at + size]] if size and isinstance(probes[0], tuple) else []
    return [one[:start], *between, one[len(one) - end :]]
