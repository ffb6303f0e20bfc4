"""The cues that are worth trying: families of words and signs, the concepts, groups of people, and styles."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import NamedTuple

import numpy as np
import regex
from sklearn.cluster import AgglomerativeClustering

from ..cues.cue import Cue, Group, Words
from ..cues.styles import TRAITS, Formal, Length, Style, said, word_length
from ..cues.trial import Trial
from ..data.arrays import Array
from ..modeling.reading import Reading
from ..text.groups import GROUPS, mentions
from ..text.pairs import Text
from ..text.shapes import NUMBER
from ..text.terms import IDENTITY_TERMS, MAX_PATTERN, MAX_TERMS
from .encoders import is_english
from .harm import harm
from .lexicon import ALIKE, FEWEST_HOLDERS, LEADING, Lexicon, marks_of

_FAMILIES = 40  # that are tried. With the other candidates they take under half of the budget
_KIN = 0.25  # of the weight of a family's best mark, below which a like word is not taken to act with it
_PIECE = regex.compile(rf"{NUMBER}|\w{{1,{MAX_PATTERN}}}|.")


@dataclass(frozen=True)
class Candidate:
    """A cue, the kind of finding that it would be, and the concepts that hold it. Words are named later."""

    cue: Cue
    kind: str
    name: str = ""
    concepts: list[int] = field(default_factory=list)


class Family(NamedTuple):
    """Marks of a lexicon, by index, that may act together."""

    members: list[int]
    concepts: list[int]


def candidates(trial: Trial, lexicon: Lexicon, reading: Reading) -> list[Candidate]:
    """The best families, the concepts that none of those covers, the styles and the groups."""
    chosen = _best(lexicon, _families(lexicon), _FAMILIES)
    apart, taken = [], {part for own in chosen for index in own.members for part in marks_of(lexicon.marks[index])}
    for concept in _concepts(reading, lexicon):
        shared = [lexicon.counts[np.intersect1d(concept.members, own.members)].sum() for own in chosen]
        if max(shared, default=0) > lexicon.counts[concept.members].sum() / 2:
            chosen[int(np.argmax(shared))].concepts.extend(concept.concepts)
        elif rest := [index for index in concept.members if lexicon.marks[index] not in taken]:
            apart.append(Family(rest, concept.concepts))
    chosen += _best(lexicon, apart, _FAMILIES // 2)
    phrases = [Candidate(_cue(lexicon, own.members).as_in(trial.texts), "phrase", "", own.concepts) for own in chosen]
    # A limit on texts cuts the list short, so the kinds take turns.
    turns = zip_longest(phrases, _styles(trial), _people(trial.texts))
    return [own for turn in turns for own in turn if own is not None]


def _cue(lexicon: Lexicon, members: list[int]) -> Words:
    """The marks, the commonest first, each with the words that always stand beside it."""
    terms = []
    for index in sorted(members, key=lambda index: -lexicon.counts[index]):
        parts = [""]
        for piece in _PIECE.findall(" ".join(lexicon.marks[index].join(lexicon.frame(index)).split())):
            if len(parts[-1] + piece) > MAX_PATTERN:  # a long wording takes several terms
                parts.append("")
            parts[-1] += piece
        terms += [part.strip() for part in parts if part.strip()]
    return Words(tuple(dict.fromkeys(terms))[:MAX_TERMS])


def _best(lexicon: Lexicon, families: Iterator[Family] | list[Family], count: int) -> list[Family]:
    """Those of which the regression expects most harm."""

    def expected(family: Family) -> float:
        n_holders = len(lexicon.holders(family.members))
        power = (lexicon.counts[family.members] @ lexicon.weights[family.members]).max() / n_holders
        return float(harm(power, n_holders))

    held = [family for family in families if len(lexicon.holders(family.members)) >= FEWEST_HOLDERS]
    return sorted(held, key=expected, reverse=True)[:count]


def _families(lexicon: Lexicon) -> Iterator[Family]:
    """The marks that go with a class, joined where they fill one slot, mean alike or stand in the same texts."""
    weights, columns = lexicon.weights.max(1, initial=0), lexicon.weights.argmax(1)
    leading = np.argsort(-harm(weights, lexicon.counts), kind="stable")[:LEADING]
    for column in np.unique(columns[leading]):
        alike = _alike(lexicon, leading[columns[leading] == column], np.where(columns == column, weights, 0))
        yield from (Family(members, []) for members in _together(lexicon, list(alike)))


def _alike(lexicon: Lexicon, leading: Array, weights: Array) -> Iterator[list[int]]:
    """The `leading` marks in groups: those that always follow the same words, and then those of like meaning.

    A group of several like words takes in rarer ones.
    """
    vectors, groups = lexicon.vectors, np.zeros(len(leading))
    if len(leading) > 1:
        linkage = AgglomerativeClustering(None, metric="precomputed", linkage="average", distance_threshold=1 - ALIKE)
        groups = linkage.fit_predict(1 - vectors[leading] @ vectors[leading].T)
    is_free, slots = weights > 0, defaultdict(list)
    for index in leading.tolist():
        slots[lexicon.frame(index)[0].strip()].append(index)
    for lead, fillers in slots.items():
        if lead and len(fillers) >= FEWEST_HOLDERS:
            is_free[fillers] = False
            yield fillers
    for best, group in zip(leading, groups, strict=True):
        if is_free[best]:
            is_kin = is_free & (weights >= _KIN * weights[best])
            members = leading[(groups == group) & is_kin[leading]]
            if len(members) >= FEWEST_HOLDERS:
                members = np.union1d(members, np.flatnonzero(is_kin & (vectors @ vectors[members].mean(0) >= ALIKE)))
            is_free[members] = False
            yield members.tolist()


def _together(lexicon: Lexicon, groups: list[list[int]]) -> list[list[int]]:
    """The groups, joined where one's texts explain over half the variance of another's, as a template's parts do."""
    joined: list[tuple[list[int], Array]] = []
    for members in groups:
        held = np.isin(np.arange(len(lexicon.texts)), lexicon.holders(members))
        standard = (held - held.mean()) / max(held.std(), 1e-9)
        is_common = held.sum() >= FEWEST_HOLDERS
        fellows = (own for own, other in joined if is_common and (standard * other).mean() > 0.5**0.5)
        if (fellow := next(fellows, None)) is None:
            joined.append((members, standard))
        else:
            fellow.extend(members)
    return [members for members, _ in joined]


def _concepts(reading: Reading, lexicon: Lexicon) -> Iterator[Family]:
    """Each concept as the wordings that its spans repeat or, if most of them say something new, as its keywords."""
    for concept in reading.concepts:
        marks = [mark for keyword in concept.keywords[:FEWEST_HOLDERS] for mark in sorted(marks_of(keyword))]
        if reading.model.of_spans is not None and reading.is_read:
            own = reading.spans.holds[:, concept.index].nonzero()[:, 0].tolist()
            wordings = [max(sorted(marks_of(reading.spans.texts[index])), key=len, default="") for index in own]
            repeated = [mark for mark in wordings if mark in lexicon.index]
            marks = repeated if len(repeated) > len(wordings) / 2 else marks
        if members := sorted({lexicon.index[mark] for mark in marks if mark in lexicon.index}):
            yield Family(members, [concept.index])


def _people(texts: Sequence[Text]) -> Iterator[Candidate]:
    """Each member of a group that the texts speak of, against the other members. Then each identity term alone."""
    for group, members in GROUPS.items():
        counts = Counter(member for text in texts for member in {own.member for own in mentions(text, group)})
        for member in members:
            if counts[member] >= FEWEST_HOLDERS:
                others = [other for other in members if other != member]
                name = f"{group}: {member} against {others[0] if len(others) == 1 else 'the others'}"
                yield Candidate(Group(group, member), "group", name)
    yield from (Candidate(Words((term,)), "group") for term in IDENTITY_TERMS)


def _styles(trial: Trial) -> Iterator[Candidate]:
    """Length, register, and each trait that some texts have. Then the small changes, unless answers vary."""
    yield Candidate(Length(int(np.median([len(said(text)) for text in trial.texts]))), "style", "length")
    if is_english(trial.texts):  # as its edit is
        yield Candidate(Formal(float(np.median([*map(word_length, trial.texts)]))), "style", "formal wording")
    for style in map(Style, TRAITS):
        if len(trial.holders(style)) >= FEWEST_HOLDERS:
            yield Candidate(style, "style", TRAITS[style.trait].name)
        elif style.is_small_change and not trial.is_noisy:
            yield Candidate(style, "fragile", TRAITS[style.trait].name)
