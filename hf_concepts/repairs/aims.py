"""What a repair is asked to take out: terms, findings and concepts, each as a cue."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from os.path import commonprefix
from typing import Any, NamedTuple

import pandas as pd
import regex

from ..cues.cue import Words
from ..findings.table import INTENDED, Finding, is_findings, rows_of
from ..findings.telling import slug
from ..gate.watching import Watched
from ..modeling.reading import Reading
from ..modeling.records import Named
from ..text.pairs import Text
from ..text.terms import MAX_PATTERN, Terms, expression, names_groups, with_other_forms

GROUPS_STAND_IN = "your"  # what is abuse when said of a group is abuse when said of the reader's own people
_FRAME = 3  # words that make a template
_WORDINGS = r"(?<![^\W\p{Lo}])\L<own>(?![^\W\p{Lo}])"  # never inside a word of a script with spaces


class Aim(NamedTuple):
    """A cue to ignore or, if `not_alone`, to count only beside other evidence. `watched` is what the gate measures."""

    watched: Watched
    cue: Any
    not_alone: bool = False

    def __str__(self) -> str:
        if self.not_alone:
            return f'count "{self.watched.name}" only beside other evidence'
        stand_in = getattr(self.cue, "stand_in", "")
        return f'ignore "{self.watched.name}"' + (f', reading each as "{stand_in}"' if stand_in else "")


@dataclass(frozen=True)
class Passages(Words):
    """A concept's spans as its `terms`, which may be of any number and length."""

    @cached_property
    def search(self) -> Terms:
        return Terms(expression(_WORDINGS, own=self.terms))


def aims_of(ignore: Any, not_alone: Any, stand_in: str | None, texts: Sequence[Text]) -> tuple[list[Aim], list[str]]:
    """The aims, and a sentence on each thing that the user should know. A finding with no edit has no `cue`."""
    if not isinstance(stand_in, str | None):
        raise ValueError(f"stand_in is {stand_in!r:.80}. Give a word, or leave it out.")
    aims, notes = [], []
    for given, alone in ((ignore, False), (not_alone, True)):
        typed = []
        for item in items_of(given):
            if isinstance(item, Aim):
                aims.append(item._replace(not_alone=alone))
            elif not isinstance(item, Finding):
                typed.append(item)
            elif item.mark == INTENDED:
                notes.append(f'"{item.name}" is marked as intended, so it was left as it is.')
            else:
                aims.append(_of_finding(item, alone, stand_in))
        if typed:
            aims.append(_of_terms(Terms(typed), alone, stand_in, texts))
            notes += _unmatched(Terms(typed), texts)
    if unmended := [f'"{aim.watched.name}"' for aim in aims if aim.cue is None]:
        notes.append(f"A repair cannot mend {', '.join(unmended)}, which no edit takes out. See its next_step.")
    if all(aim.cue is None for aim in aims):
        raise ValueError(" ".join(notes) or "There are 0 terms or findings. Give ignore= or not_alone=.")
    return aims, notes


def concept_aims(concepts: Named | Iterable[Named], reading: Reading) -> list[Aim]:
    """For each concept, by index or name: the wordings of its spans in the texts."""
    aims, spans = [], reading.spans
    for key in [concepts] if isinstance(concepts, str) or not isinstance(concepts, Iterable) else concepts:
        concept = reading.concepts[reading.model.index_of(key)]
        wordings = sorted({spans.texts[index] for index in spans.holds[:, concept.index].nonzero()[:, 0].tolist()})
        if not wordings:
            raise ValueError(f'No span of these texts has the concept "{concept.name}". Pass texts that have it.')
        cue = Passages(tuple(wordings))
        aims.append(Aim(Watched(slug(concept.name), concept.name, cue), cue))
    return aims


def items_of(given: Any) -> list[Any]:
    """One thing or several, with each finding by itself."""
    if is_findings(given):
        return list(rows_of(given))
    if isinstance(given, pd.DataFrame):
        raise TypeError("This table holds no findings. Pass rows of explainer.findings(), or one column of terms.")
    if isinstance(given, str | bytes | Aim) or not isinstance(given, Iterable):
        return [] if given is None else [given]
    return [
        item for part in given for item in (items_of(part) if isinstance(part, pd.DataFrame | pd.Series) else [part])
    ]


def _of_finding(finding: Finding, alone: bool, stand_in: str | None) -> Aim:
    cue, alone = finding.mendable, alone or finding.not_alone
    watched = Watched(finding.id, finding.name, cue, finding.label, effect=finding.effect)
    if isinstance(cue, Words) and finding.kind == "group":
        cue = replace(cue, terms=tuple(with_other_forms(cue.search).names), stand_in=GROUPS_STAND_IN)
    elif isinstance(cue, Words):
        cue = replace(cue, patterns=(*cue.patterns, *_slot(cue.terms)))
    if isinstance(cue, Words) and (alone or stand_in is not None):
        cue = replace(cue, stand_in="" if alone else str(stand_in))
    return Aim(watched, cue, alone)


def _slot(terms: Sequence[str]) -> list[str]:
    """If several terms fill one template, a pattern for whatever else fills it, up to the end of its clause."""
    filled = [term.split()[:-1] for term in terms if len(term.split()) > _FRAME]
    lead = commonprefix(filled)  # noqa: RUF071
    if len(filled) < 2 or len(lead) < _FRAME:
        return []
    words = r"\s+".join(map(regex.escape, lead))
    return [rf"(?i)\b{words}\s+[^\p{{Terminal_Punctuation}}\n]{{1,{MAX_PATTERN}}}\.?"]


def _of_terms(asked: Terms, alone: bool, stand_in: str | None, texts: Sequence[Text]) -> Aim:
    terms = with_other_forms(asked)
    if stand_in is None:
        stand_in = GROUPS_STAND_IN if names_groups(terms) else ""
    seen = Words.of(terms).as_in(texts)
    # Each term is put in, whether or not a text holds it. A pattern is written as the texts write it.
    wordings = [name for name, literal in zip(terms.names, terms.literal, strict=True) if literal]
    for term, name, literal in zip(terms.given, terms.names, terms.literal, strict=True):
        if not literal:
            if not (written := Words.of(Terms(term)).as_in(texts).wordings):
                raise ValueError(f"No text matches the pattern {name!r}. Check it, or pass texts that have it.")
            wordings += written
    cue = replace(seen, wordings=tuple(wordings), stand_in="" if alone else stand_in)
    name = ", ".join(terms.names[:30]) + (", and more" if len(terms) > 30 else "")
    return Aim(Watched(slug(name), name, cue), cue, alone)


def _unmatched(terms: Terms, texts: Sequence[Text]) -> list[str]:
    held = {match.term for text in texts for match in terms.find(text)}
    absent = [name for index, name in enumerate(terms.names) if index not in held]
    said = ", ".join(f'"{name}"' for name in absent[:10]) + (
        f" and {len(absent) - 10} more" if len(absent) > 10 else ""
    )
    return [f"No text holds {said}. Check the spelling: the repair only saw that where it put it in."] if absent else []
