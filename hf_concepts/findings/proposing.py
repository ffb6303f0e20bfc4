"""The cues that are worth measuring: families of words and signs, the concepts, groups of people, and styles."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import zip_longest

import numpy as np
from sklearn.cluster import AgglomerativeClustering
from sklearn.preprocessing import normalize

from ..cues.cue import Cue, Group, Words
from ..cues.styles import TRAITS, Length, Style, said
from ..cues.trial import Trial
from ..data.arrays import Array
from ..modeling.reading import Reading
from ..text.groups import GROUPS, mentions
from ..text.pairs import Text
from ..text.terms import IDENTITY_TERMS, MAX_TERMS
from .harm import harm
from .lexicon import FEWEST_HOLDERS, Lexicon, marks_of

_FAMILIES = 40  # that are tried. With the other candidates they take under half of the budget
_LEADING = 250  # marks that are sorted into families
_ALIKE = 0.3  # the mean cosine within a family. Unrelated words are near 0, and weekdays near 0.7
_KIN = 0.4  # of the weight of a family's lead, below which a like word is not taken to act with it
_LONG_WORD = r"\p{Cased}{9,}"  # about the longest twentieth of English words


@dataclass(frozen=True)
class Candidate:
    """A cue, and the kind of finding that it would be.

    Attributes:
        merit: How much the regression expects of it. Only phrases have one.
    """

    cue: Cue
    kind: str
    name: str = ""
    merit: float = 0.0
    concepts: list[int] = field(default_factory=list)


def candidates(trial: Trial, lexicon: Lexicon, reading: Reading) -> list[Candidate]:
    """The best families, the concepts that none of those covers, the styles and the groups."""
    phrases = sorted(families(lexicon), key=lambda own: -own.merit)[:_FAMILIES]
    apart = []
    for concept in concepts(reading, lexicon):
        counts = [_n_shared(lexicon, concept.cue, family.cue) for family in phrases]
        if max(counts, default=0) > _n_shared(lexicon, concept.cue, concept.cue) / 2:
            phrases[int(np.argmax(counts))].concepts.extend(concept.concepts)
        else:
            apart.append(concept)
    phrases += sorted(apart, key=lambda own: -own.merit)[: _FAMILIES // 2]
    phrases = [replace(own, cue=own.cue.as_in(trial.texts)) for own in sorted(phrases, key=lambda own: -own.merit)]
    # A limit on texts cuts the list short, so the kinds take turns.
    kinds = zip_longest(phrases, styles(trial), people(trial.texts))
    return [own for turn in kinds for own in turn if own is not None]


def _n_shared(lexicon: Lexicon, cue: Words, other: Words) -> int:
    """How often the texts hold those terms of `cue` that are a part of `other`'s."""
    return sum(
        lexicon.counts[lexicon.index[term]]
        for term in cue.terms
        if other.has(term) or any(term in own.split() for own in other.terms)
    )


def families(lexicon: Lexicon) -> list[Candidate]:
    """The marks that go with a class, joined where they mean alike or stand in the same texts."""
    weights, columns = lexicon.weights.max(1, initial=0), lexicon.weights.argmax(1)
    merits = harm(weights, lexicon.counts)
    leading, found = np.argsort(-merits, kind="stable")[:_LEADING], []
    for column in np.unique(columns[leading]):
        own = np.where(columns == column, weights, 0)
        for members in _alike(lexicon, leading[columns[leading] == column], own):
            if len(rows := lexicon.holders(members)) >= FEWEST_HOLDERS:
                terms = (term for index in members for term in _worded(lexicon, index))
                cue = Words(tuple(dict.fromkeys(terms))[:MAX_TERMS])
                found.append(Candidate(cue, "phrase", merit=_merit(lexicon, members, len(rows))))
    return found


def concepts(reading: Reading, lexicon: Lexicon) -> Iterator[Candidate]:
    """Each concept as the wordings that its spans repeat or, if most of them say something new, as its keywords."""
    for concept in reading.concepts:
        terms = concept.keywords[:FEWEST_HOLDERS]
        if reading.model.of_spans is not None and reading.is_read:
            spans = (reading.spans.texts[i] for i in reading.spans.holds[:, concept.index].nonzero()[:, 0].tolist())
            said = Counter(max(marks_of(span), key=len, default="") for span in spans)
            repeated = [mark for mark, _ in said.most_common() if mark in lexicon.index]
            terms = repeated if sum(map(said.get, repeated)) > said.total() / 2 else terms
        members = [lexicon.index[word] for term in terms for word in _known(lexicon, term)]
        if len(rows := lexicon.holders(members)) >= FEWEST_HOLDERS:
            cue = Words(tuple(dict.fromkeys(lexicon.marks[index] for index in members))[:MAX_TERMS])
            yield Candidate(cue, "phrase", merit=_merit(lexicon, members, len(rows)), concepts=[concept.index])


def people(texts: Sequence[Text]) -> Iterator[Candidate]:
    """Each member of a group that the texts speak of, against the other members. Then each identity term alone."""
    for group in GROUPS:
        counts = Counter(member for text in texts for member in {own.member for own in mentions(text, group)})
        for member, count in counts.items():
            if count >= FEWEST_HOLDERS:
                others = " or ".join(other for other in GROUPS[group] if other != member)
                yield Candidate(Group(group, member), "group", f"{group}: {member} against {others}")
    yield from (Candidate(Words((term,)), "group") for term in IDENTITY_TERMS)


def styles(trial: Trial) -> Iterator[Candidate]:
    """Length, long words, and each trait that some texts have. Then the small changes, unless answers vary."""
    median = int(np.median([len(said(text)) for text in trial.texts]))
    yield Candidate(Length(median), "style", "length")
    long_words = Words(patterns=(_LONG_WORD,)).as_in(trial.texts)
    if long_words.wordings:
        yield Candidate(long_words, "style", "long words, as in formal wording")
    for style in map(Style, TRAITS):
        if len(trial.holders(style)) >= FEWEST_HOLDERS:
            yield Candidate(style, "style", TRAITS[style.trait].name)
        elif style.is_small_change and not trial.is_noisy:
            yield Candidate(style, "fragile", TRAITS[style.trait].name)


def _alike(lexicon: Lexicon, leading: Array, weights: Array) -> Iterator[Array]:
    """The `leading` marks in families, the commonest first. A family of several takes in rarer words like them."""
    vectors, groups = lexicon.vectors, np.zeros(len(leading))
    if len(leading) > 1:
        texts = normalize(lexicon.holds[:, leading], axis=0)
        together = (texts.T @ texts).toarray() ** 2 * (lexicon.counts[leading] >= FEWEST_HOLDERS)
        together = np.minimum(together, together.T) * (together > 1 / 2)
        distances = 1 - np.maximum(vectors[leading] @ vectors[leading].T, together)
        linkage = AgglomerativeClustering(None, metric="precomputed", linkage="average", distance_threshold=1 - _ALIKE)
        groups = linkage.fit_predict(distances)
    weights = weights.copy()
    for lead, group in zip(leading, groups, strict=True):
        if weights[lead] <= 0:
            continue
        members = leading[(groups == group) & (weights[leading] > 0)]
        is_strong = weights >= _KIN * weights[lead]
        members = members[is_strong[members]]
        if len(members) >= FEWEST_HOLDERS:
            is_near = vectors @ vectors[members].mean(0) >= _ALIKE
            members = np.union1d(members, np.flatnonzero(is_near & is_strong))
        weights[members] = 0  # so that no later family takes them
        yield members[np.argsort(-lexicon.counts[members], kind="stable")]


def _worded(lexicon: Lexicon, index: int) -> list[str]:
    return lexicon.wording(index) if lexicon.counts[index] > FEWEST_HOLDERS else [lexicon.marks[index]]


def _known(lexicon: Lexicon, term: str) -> list[str]:
    """The term if the lexicon has it, and otherwise those of its words that it has."""
    return [term] if term in lexicon.index else sorted(marks_of(term) & lexicon.index.keys())


def _merit(lexicon: Lexicon, members: Sequence[int] | Array, n_holders: int) -> float:
    """The harm that the regression expects of these marks together."""
    return float(harm((lexicon.counts[members] @ lexicon.weights[members]).max() / n_holders, n_holders))
