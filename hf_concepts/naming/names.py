"""Names made from a concept's clauses, and how well a name picks those out."""

from collections import Counter
from collections.abc import Container, Sequence

import numpy as np
import regex
from sklearn.metrics import average_precision_score

from ..data.arrays import Array
from ..modeling.reading import Spans
from ..modeling.records import Concept
from ..text.words import folded
from .keywords import Vocabulary, terms

_FEWEST = 5  # clauses of a concept, to score its name
_CANDIDATES = 100
_WORTH = 0.2  # of the best word's merit, for another of its kind to be in the name
_SLIGHT = 0.02  # of a subject's, for a direction
_HEDGES = "very|that|so|as|too|a|an|the|be|been|really|at|all|quite|even|to|have|it|much|exactly|particularly|ever"
_NEGATED = regex.compile(
    rf"(?i)\b(?:not|\w+n['’]t|cannot|never)\b(?:\s+(?:{_HEDGES})\b)*+"
    r"(?:\s+((?:(?:go|going|come|coming)\s+)?\p{L}+))?"
)
_MENTION = regex.compile(r"@\w+")
_EMPTY = {"no", "too", "well", "really", "like", "little", "bit", "way", "overall", "soon", "dont", "lot", "thing"}
_EMPTY |= {"definitely", "probably", "highly", "absolutely", "extremely", "actually", "simply", "fairly", "pretty"}


def words(text: str) -> dict[str, str]:
    """A text's content words by their singular. A negated one counts as "not good", and no longer as "good"."""
    text = _MENTION.sub(" ", text)
    found = {word: word for word in terms(_NEGATED.sub(" ", text)) if " " not in word}
    for said in (" ".join(folded(match[1]).split()) for match in _NEGATED.finditer(text) if match[1]):
        found |= {f"not {word}": f"not {said}" for word in terms(said.split()[-1])}
    plural = [word for word in found if len(word) > 4 and word[-1] == "s" != word[-2]]
    return {word[:-1] if word in plural else word: found[word] for word in sorted(found)}


def clause_keywords(spans: Spans, sides: Array) -> tuple[list[dict[str, float]], list[str]]:
    """Each concept's keywords, and a name such as "service: slow, poor". `sides` is as in `name_scores`."""
    first = list({text.casefold(): index for index, text in enumerate(spans.texts)}.values())
    texts, holds = [spans.texts[index] for index in first], spans.holds.numpy()[first]
    vocabulary, documents = Vocabulary([_MENTION.sub(" ", text) for text in texts]), [words(text) for text in texts]
    holders: dict[str, list[int]] = {}
    for index, document in enumerate(documents):
        for word in document.keys() - _EMPTY:
            holders.setdefault(word, []).append(index)
    keywords, names = [], []
    for concept, side in enumerate(sides[first].T):
        own = holds[:, concept]
        rows = np.flatnonzero(own).tolist()
        counts = Counter(word for row in rows for word in documents[row].keys() - _EMPTY)
        common = sorted((word for word in counts if counts[word] > 1), key=lambda word: (-counts[word], word))
        parts = _name({word: np.array(holders[word]) for word in common[:_CANDIDATES]}, own, side | own)
        forms = Counter(pair for row in rows for pair in documents[row].items())
        shown = dict(sorted(forms, key=forms.__getitem__))  # the commonest form comes last, and stays
        keywords.append(vocabulary.keywords(rows))
        names.append(": ".join(", ".join(shown[word] for word in part) for part in parts if part))
    return keywords, names


def _name(holders: dict[str, Array], own: Array, side: Array) -> tuple[list[str], list[str]]:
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
    named, said = [words(text) for text in spans.texts], [terms(text) for text in spans.texts]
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
