"""Token ids back to words and clauses. A hook sees no text and has no tokenizer, so a checkpoint spells for itself."""

from bisect import bisect_left
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import lru_cache
from itertools import accumulate, islice
from typing import Any

import regex

from ..classifier.tokens import n_shared, words_of
from ..network.runner import Runner
from ..text.clauses import clauses
from ..text.pairs import Text, joined
from ..text.words import UNSPACED, pieces

SEPARATOR = "\0"  # between the pieces of a stored vocabulary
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
    """

    vocabulary: list[str]
    frame: list[list[int]]

    @classmethod
    def of(cls, runner: Runner, texts: list[Text]) -> "Spelling":
        """That of a classifier, for texts like these."""
        vocabulary = _vocabulary(runner.tokenizer)
        known = dict.fromkeys(piece[1:].lower() for piece in vocabulary if piece[:1] == " " and piece[1:].isalpha())
        said = [*islice((word for word in known if len(word) > 2), 4), *_PROBES][:4]
        takes_pairs = isinstance(texts[0], tuple) or runner.prompt is None
        probes = [(said[0], said[1]), (said[2], said[3])] if takes_pairs else said[:2]
        if (unknown := runner.tokenizer.unk_token_id) is not None and unknown != runner.tokenizer.eos_token_id:
            vocabulary[unknown] = _unknown(runner, texts, unknown)
        return cls(vocabulary, _frame(runner, probes))

    def sides(self, ids: list[int]) -> list[Side]:
        """The parts of an input that are the user's text."""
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

        return Side(tokens, spelt, own([piece for piece in pieces(text) if piece.kind != "sign"]), own(clauses(text)))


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
    return ";" if 2 * sum(ends) > len(ends) else " \U0001f532"


def _frame(runner: Runner, probes: Any) -> list[list[int]]:
    """What the inputs for two texts with nothing in common share."""
    one, other = (tokens["input_ids"] for tokens in runner.tokenize(runner.frame.inputs(probes))[0])
    start = n_shared(one, other)
    end = n_shared(one[start:][::-1], other[start:][::-1])
    inner = [ids[start : len(ids) - end] for ids in (one, other)]
    at, _, size = SequenceMatcher(None, inner[0], inner[1], autojunk=False).find_longest_match()
    between = [inner[0][at : at + size]] if size and isinstance(probes[0], tuple) else []
    return [one[:start], *between, one[len(one) - end :]]
