"""The words that set a group of texts apart, in any script and with nothing to download."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice, pairwise

import regex
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from ..text.shapes import SHAPES, masked
from ..text.words import UNSPACED, folded, pieces

N_KEYWORDS = 20
FEWEST_HOLDERS = 5  # distinct texts that must hold a word before it is shown, since names and keywords are published
_READ = 5000  # characters of a text; a classifier seldom sees more

_LONE_LETTER = regex.compile(r"(?V1)[\p{L}--\p{Hangul}--\p{Han}]")  # a character of those two may be a word
_IN_WORD = regex.compile(rf"(?V1)[\w--{UNSPACED}--\uFE0F]")  # the last only ends an emoji
_GAP = regex.compile(f"(?<={UNSPACED}) (?={UNSPACED})")
_CLITICS = ("'s", "'m", "'d", "'ll", "'re", "'ve")
# Words that scikit-learn's list drops, though they are what many classifiers decide by.
_TELLING = {"not", "no", "never", "nothing", "cannot", "too", "well", "bill", "fire", "interest", "system"}
_TELLING |= {"computer", "cry", "empty", "serious", "thin", "thick", "top", "call", "found", "off", "back", "again"}
_STOP_WORDS = (ENGLISH_STOP_WORDS - _TELLING) | {"did", "does", "just", "got", "im", "ive", "quot", "amp"}


def terms(text: str) -> set[str]:
    """A text's content words, and its pairs of neighbouring ones. A word that stands alone counts, whatever it is."""
    text, words = folded(text[:_READ]), list[str | None]()
    if len(said := pieces(text)) == 1:
        return {text.strip().rstrip("\u200c")}
    for start, end, kind in said:
        word = text[start:end].lstrip("@#").rstrip("\u200c")
        word = word.partition("'")[0] if word.endswith(_CLITICS) else word
        tells = kind == "word" and not (word in _STOP_WORDS or word[0].isdigit() or _LONE_LETTER.fullmatch(word))
        words.append(word if tells or word in SHAPES else None)
    found = {word for word in words if word}
    found.update(f"{first} {second}" for first, second in pairwise(words) if first and second)
    return found


def closed(term: str) -> str:
    """A term as it is written: in some scripts no space stands between its words."""
    return str(_GAP.sub("", term))


def holds(text: str, phrase: str) -> bool:
    """Whether the phrase is in the text, in whole words."""
    start = -1
    while (start := text.find(phrase, start + 1)) >= 0:
        if not _is_within_word(text, start) and not _is_within_word(text, start + len(phrase)):
            return True
    return False


def _is_within_word(text: str, at: int) -> bool:
    return bool(at and _IN_WORD.match(text, at - 1) and _IN_WORD.match(text, at))


class CommonWords:
    """The words and phrases that may be published, because several distinct texts hold them. Ask with `in`."""

    def __init__(self, texts: Iterable[str]) -> None:
        self._texts = {" ".join(folded(masked(text)).split()) for text in texts}

    def __contains__(self, phrase: str) -> bool:
        holders = (text for text in self._texts if phrase in text and holds(text, phrase))
        return len(list(islice(holders, FEWEST_HOLDERS))) == FEWEST_HOLDERS


class Vocabulary:
    """How many of a corpus's texts hold each term. An English plural counts as its singular, if that occurs.

    Addresses, numbers and codes count by their shape.

    Args:
        common: What may be a keyword. Give it where `texts` are spans, since one text may have many.
    """

    def __init__(self, texts: Sequence[str], common: CommonWords | None = None) -> None:
        self._common = common or CommonWords(texts)
        documents = [terms(masked(text)) for text in texts]
        seen = Counter(term for document in documents for term in document)
        self._stem = {t: t[:-1] for t in seen if len(t) > 4 and t[-1] == "s" != t[-2] and t[:-1] in seen}
        self._shown = {stem: term for term, stem in self._stem.items() if seen[term] > seen[stem]}
        self._documents = [{self._stem.get(term, term) for term in document} for document in documents]
        self._counts = Counter(term for document in self._documents for term in document)

    def keywords(self, rows: Sequence[int]) -> dict[str, float]:
        """The keywords of these texts, with weights down from 1.

        A term's weight is its frequency among them times its inverse document frequency in the corpus,
        less that in the group: a word that is as common everywhere weighs nothing, in any language.
        One occurrence is discounted, so that a single text cannot name a concept.
        """
        counts = Counter(term for row in rows for term in self._documents[row])
        weights = {}
        for term, count in counts.items():
            lift = math.log(count / len(rows) * len(self._documents) / self._counts[term])
            if count > 1 and lift > 0:
                weights[term] = (count - 1) * lift
        # A phrase stands for a word that mostly occurs within it, and otherwise gives way to its words.
        for phrase in sorted(term for term in weights if " " in term):
            inside = [self._stem.get(word, word) for word in phrase.split()]
            covered = [word for word in inside if counts[phrase] >= max(3, 0.6 * counts[word])]
            weights[phrase] = max([weights[phrase], *(weights.pop(w, 0) for w in covered)]) if covered else 0
        ranked = sorted((term for term in weights if weights[term]), key=lambda term: (-weights[term], term))
        shown = ((closed(self._shown.get(term, term)), weights[term]) for term in ranked)
        kept = list(islice(((word, weight) for word, weight in shown if word in self._common), N_KEYWORDS))
        return {word: weight / kept[0][1] for word, weight in kept}
