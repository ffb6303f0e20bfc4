"""Names made from a concept's spans, and how well a name picks those out."""

from collections import Counter
from collections.abc import Container, Sequence
from dataclasses import replace
from itertools import permutations, product

import numpy as np
import regex
from sklearn.metrics import average_precision_score

from ..data.arrays import Array
from ..modeling.reading import Spans
from ..modeling.records import Concept
from ..text.pairs import Text, joined
from ..text.phrases import is_negation, phrases
from ..text.shapes import HANDLE, masked_part, shaped
from ..text.words import UNSPACED, folded, pieces
from .keywords import CommonWords, closed, holds, terms

_FEWEST = 5  # clauses of a concept, to score its name
_COMMON = 0.1  # of a concept's spans hold each word of its name
# A word in a few spans of most concepts, on either side, is one of grammar. It names only one that is full of it.
_FEW, _MOST, _LIFT = 0.02, 0.45, 4.5
_PHRASE = 0.6  # of the spans with two words of a name have them side by side, for them to be a phrase
_TOGETHER = 0.25  # of the spans that would hold a subject and its direction by chance
_LEANS = 0.4
_REPEATED, _PHRASE_WORDS = 0.5, 6
_WORTH = 0.2  # of the best word's merit, for another of its kind to be in the name
_SLIGHT = 0.02  # of a subject's, for a direction
_CONTRACTION = regex.compile(r"^\w+n't")
_EMPTY = {"no", "too", "well", "really", "like", "little", "bit", "way", "overall", "soon", "dont", "lot", "thing"}
_EMPTY |= {"definitely", "probably", "highly", "absolutely", "extremely", "actually", "simply", "fairly", "pretty"}
_EMPTY |= {HANDLE}  # which opens every reply


def words(text: str) -> dict[str, str]:
    """A text's content words by their singular. A negated one counts as "not good", and no longer as "good"."""
    text = folded(text)
    found = {word: word for word in terms(text) if " " not in word}
    is_negated = any(is_negation(text[piece.start : piece.end]) for piece in pieces(text))
    for start, end in phrases(text) if is_negated else ():
        own = {text[piece.start : piece.end]: piece.end for piece in pieces(text, start, end)}
        if len(own) < 2 or not any(map(is_negation, own)):
            continue
        negated = [word for word in own if word in found and not is_negation(word)]
        found = {word: shown for word, shown in found.items() if word not in own}
        if negated:
            last = max(stop for word, stop in own.items() if word in negated or is_negation(word))
            found[f"not {negated[-1]}"] = _CONTRACTION.sub("not", " ".join(text[start:last].split()))
    plural = [word for word in found if len(word) > 4 and word[-1] == "s" != word[-2]]
    return {word[:-1] if word in plural else word: found[word] for word in sorted(found)}


def masked_spans(spans: Spans, texts: Sequence[Text]) -> Spans:
    """The spans with addresses, numbers and codes written as their shapes, even where a span is only a piece of one."""
    wholes = [joined(text) for text in texts]
    found = [shaped(whole) for whole in wholes]
    places = zip(spans.rows.tolist(), spans.places.tolist(), strict=True)
    return replace(spans, texts=[masked_part(wholes[row], found[row], *place) for row, place in places])


def span_names(spans: Spans, sides: Array, public: CommonWords) -> list[str]:
    """A name for each concept, such as "service: slow". It is empty if no `public` word is common in its spans.

    `spans` are `masked_spans`, and `sides` is as in `name_scores`.
    """
    texts, has = spans.texts, spans.holds.numpy()
    read = {text: words(text) for text in set(texts)}
    holders: dict[str, list[int]] = {}
    for index, text in enumerate(texts):
        for word in read[text].keys() - (_EMPTY if " " in text else set()):
            holders.setdefault(word, []).append(index)
    sizes = has.sum(0)
    counts = {word: has[rows].sum(0) for word, rows in holders.items() if len(rows) > 1}
    spread = {word for word, n in counts.items() if (n > _FEW * sizes).sum() >= max(len(sizes) / 2, _FEWEST)}
    names = []
    for concept, side in enumerate(sides.T):
        rows = np.flatnonzero(own := has[:, concept]).tolist()
        said = [folded(texts[row]) for row in rows]
        forms = Counter(pair for row in rows for pair in read[texts[row]].items())
        shown = dict(sorted(forms, key=forms.__getitem__))  # the commonest form comes last, and stays
        least = max(2, _COMMON * len(rows))
        common = sorted(word for word, n in counts.items() if n[concept] >= least)
        common = [word for word in common if shown[word].removeprefix("not ") in public]
        parts = _name({word: np.array(holders[word]) for word in common}, own, side | own, spread)
        subject, direction = ({row for word in part for row in holders[word] if own[row]} for part in parts)
        if len(subject & direction) * len(rows) < _TOGETHER * len(subject) * len(direction):  # a colon would join them
            parts = [*parts[0], *parts[1]][:3], []
        name = ": ".join(", ".join(_phrased([shown[word] for word in part], said, public)) for part in parts if part)
        names.append(_repeated(said, public) or name)
    return names


def _n_with(phrase: str, said: list[str]) -> int:
    """How many of the texts hold the phrase in whole words."""
    return sum(holds(text, phrase) for text in said)


def _phrased(chosen: list[str], said: list[str], public: CommonWords) -> list[str]:
    """Words that mostly stand side by side are one phrase."""
    chosen = list(dict.fromkeys(_whole(word, said, public) for word in chosen))
    chosen = [word for word in chosen if not (regex.match(UNSPACED, word) and sum(word in each for each in chosen) > 1)]
    for (first, second), gap in product(permutations(chosen, 2), (" ", "")):
        count = _n_with(phrase := first + gap + second, said)
        least = max(_COMMON * len(said), _PHRASE * min(_n_with(first, said), _n_with(second, said)))
        if count >= least and phrase in public:
            return _phrased([phrase if word == first else word for word in chosen if word != second], said, public)
    return chosen


def _whole(word: str, said: list[str], public: CommonWords) -> str:
    """In a script without spaces, a lone character with the word that it often leans on."""
    if not regex.fullmatch(UNSPACED, word):
        return word
    own = [text for text in said if word in text]
    pairs = Counter(run for text in own for run in dict.fromkeys(_windows(text, 2)) if word in run and run != word)
    least = max(_LEANS * len(own), _COMMON * len(said))
    return next((run for run, count in pairs.most_common(1) if count >= least and run in public), word)


def _windows(text: str, size: int) -> list[str]:
    """Each run of `size` words, or all of them if there are fewer."""
    own = [piece for piece in pieces(text) if piece.kind != "sign"]
    return [text[first.start : last.end] for first, last in zip(own, own[min(size, len(own)) - 1 :], strict=False)]


def _repeated(said: list[str], public: CommonWords) -> str:
    """The longest phrase of three words or more that half of the spans share, as they do a footer."""
    for size in range(_PHRASE_WORDS, 2, -1) if len(said) >= _FEWEST else ():
        found = Counter(run for text in said[:200] for run in dict.fromkeys(_windows(text[:300], size)))
        for phrase, _ in found.most_common(1):
            if len(_windows(phrase, 1)) >= 3 and _n_with(phrase, said) >= _REPEATED * len(said) and phrase in public:
                return phrase
    return ""


def _name(holders: dict[str, Array], own: Array, side: Array, spread: set[str]) -> tuple[list[str], list[str]]:
    """The words of the subject, which the other side uses too, and those of the direction, which it does not.

    A word's merit is its precision times its recall, in picking out `own` from the rest of its side.
    """
    merit = {word: own[rows].sum() ** 2 / side[rows].sum() / own.sum() for word, rows in holders.items()}
    subject: list[str] = []
    direction: list[str] = []
    for word in sorted(merit, key=lambda word: -merit[word]):
        rows = holders[word]
        share = (side[rows].sum() + 2 * side.mean()) / (len(rows) + 2)  # as if two more clauses were average
        part = direction if share >= (1 + side.mean()) / 2 else subject
        if (
            word in spread
            and part is subject
            and own[rows].sum() / own.sum() < min(_MOST, _LIFT * len(rows) / len(own))
        ):
            continue
        if share > side.mean() / 2 and not any(_alike(word, other) for other in subject + direction):
            part += [word] if not part or merit[word] >= _WORTH * merit[part[0]] else []
    if not subject or not direction or merit[direction[0]] > merit[subject[0]]:  # as where the class is a topic
        ranked = sorted(subject + direction, key=lambda word: -merit[word])
        return [word for word in ranked if merit[word] >= _WORTH * merit[ranked[0]]][:3], []
    return subject[:2], [word for word in direction if merit[word] >= _SLIGHT * merit[subject[0]]][:2]


def _alike(word: str, other: str) -> bool:
    """Forms of one word, roughly: "lie" and "lies", "price" and "pricey"."""
    first, second = sorted((each.removeprefix("not ")[:4] for each in (word, other)), key=len)
    return first == second or (len(first) == 3 and second.startswith(first))


def name_scores(concepts: Sequence[Concept], spans: Spans, sides: Array) -> dict[str, list[float | None]]:
    """The average precision with which a concept's name, and its keywords, find its clauses among those on its side.

    `sides` `[clauses, concepts]` says whether a clause read alone gets the concept's class. Earlier words count
    for more. None for a concept with too few clauses.
    """
    named, said = [words(text) for text in spans.texts], [set(map(closed, terms(text))) for text in spans.texts]
    scores: dict[str, list[float | None]] = {"name_score": [], "coherence": []}
    for concept, side in zip(concepts, sides.T, strict=True):
        own = spans.holds[:, concept.index].numpy()
        rows = np.flatnonzero(side | own)
        name = [word for part in regex.split("[,:+]", concept.name) for word in words(part)]
        by_name = np.array([_found(name, named[row]) for row in rows])
        by_keywords = by_name + [_found(concept.keywords, said[row] | named[row].keys()) for row in rows]
        for key, found in (("name_score", by_name), ("coherence", by_keywords)):
            enough = own.sum() >= _FEWEST
            scores[key].append(round(float(average_precision_score(own[rows], found)), 4) if enough else None)
    return scores


def _found(wanted: list[str], document: Container[str]) -> float:
    return sum(1 / place for place, word in enumerate(wanted, 2) if word in document)
