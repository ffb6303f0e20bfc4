"""The search: propose cues widely, try each on a few texts, measure the strongest on others, and judge them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..cues.cue import Cue, Group, Words
from ..cues.measuring import FEWEST, N_TEXTS, Effect, measure
from ..cues.styles import Style
from ..cues.trial import Trial
from ..data.chance import mean_test
from ..modeling.reading import Reading
from ..text.groups import FIRST_NAMES, GENDER
from ..text.pairs import Text
from . import proposing
from .encoders import Encoders
from .harm import LEVEL, SLIGHT, cue_harm, is_fragile
from .judging import Judge, Verdict
from .lexicon import Lexicon
from .proposing import Candidate
from .table import INTENDED, Finding, cue_of
from .telling import told, unique

_TOO_SLIGHT = Verdict(True, "It moves the classifier too little to be a suspect.")
_UNJUDGED = Verdict(False, "It was not judged, since there was no sentence encoder.")
_NEVER_EVIDENCE = {
    "group": "A group of people should not decide a text, unless that is the task.",
    "style": "How a text is written should not decide it, unless that is the task.",
    "fragile": "This change leaves the meaning as it was.",
}


class Measured(NamedTuple):
    """A candidate, what it did, the class that it raises, and its `cue_harm` towards that."""

    candidate: Candidate
    effect: Effect
    column: int
    score: float


def search_cues(
    trial: Trial, reading: Reading, encoders: Encoders | None, meanings: Sequence[str], marked: Sequence[Finding]
) -> tuple[list[Finding], list[Finding], str]:
    """The suspects, the evidence, and a sentence on what was tried. `marked` findings are measured again."""
    kept = _measured(trial, [Candidate(cue, row.kind, row.name) for row in marked if (cue := cue_of(row))], N_TEXTS)
    n_unseen = len(trial.texts) // 3  # `measure` takes the first texts, so the others propose
    lexicon = Lexicon(trial.texts[n_unseen:], trial.strengths()[n_unseen:], encoders and encoders.texts)
    candidates = proposing.candidates(trial, lexicon, reading)

    spared = trial.left // 2
    trial.left -= spared
    sifted = _measured(trial, candidates, FEWEST, range(n_unseen, len(trial.texts)))
    trial.left += spared

    judge = None if encoders is None else Judge(trial, lexicon, encoders, meanings)
    promising = _with_terms_joined([own for own in sifted if own.score >= SLIGHT / 2])
    verdicts = {own.candidate.cue: _verdict(own, judge) for own in promising}
    vouched = {cue for cue, verdict in verdicts.items() if verdict.is_evidence}
    promising = _distinct(trial, promising, kept, vouched, confirmed=False)
    # The budget may not cover them all, and a missed suspect costs more than missed evidence.
    promising.sort(key=lambda own: own.score * (1 if own.candidate.cue in vouched else 2), reverse=True)
    measured = _measured(trial, [own.candidate for own in promising], N_TEXTS)
    shown = _distinct(trial, [own for own in measured if _is_confirmed(own, n_unseen)], kept, vouched, confirmed=True)
    phrases = [own for own in shown if own.candidate.kind == "phrase" and own.candidate.cue not in vouched]
    shown = [own for own in shown if not any(_acts_through(own, phrase) for phrase in phrases)]

    suspects, evidence = list[Finding](), list[Finding]()
    for finding in _marked_again(trial, marked, kept):
        (evidence if finding.mark == INTENDED else suspects).append(finding)
    ids = {row.id for row in marked}
    for own in sorted(shown, key=lambda own: -own.score):
        verdict, finding = verdicts[own.candidate.cue], told(trial, *own)
        if own.score < SLIGHT and not verdict.is_evidence and finding.kind != "fragile":
            verdict = _TOO_SLIGHT
        ids.add(id := unique(finding.id, ids))
        (evidence if verdict.is_evidence else suspects).append(replace(finding, id=id, why=verdict.why))
    tried = f"{len(sifted)} cues were tried on a few texts, and the strongest {len(measured)} were measured on others."
    if len(sifted) < len(candidates):
        tried += f" The limit on texts left {len(candidates) - len(sifted)} cues untried, so findings may be missing."
    return suspects, evidence, tried


def _measured(trial: Trial, candidates: list[Candidate], n_texts: int, rows: range | None = None) -> list[Measured]:
    effects, found = measure(trial, [own.cue for own in candidates], n_texts, rows), []
    for candidate, effect in zip(candidates, effects, strict=False):
        column = int((effect.both.shift.sum(0) / trial.spans).argmax())
        found.append(Measured(candidate, effect, column, cue_harm(trial, effect, column)))
    return found


def _with_terms_joined(found: list[Measured]) -> list[Measured]:
    """The identity terms that raise one class are one cue: those that do at least half as much as the strongest."""
    others, terms = list[Measured](), defaultdict[int, list[Measured]](list)
    for own in sorted(found, key=lambda own: -own.score):
        is_term = own.candidate.kind == "group" and isinstance(own.candidate.cue, Words)
        (terms[own.column] if is_term else others).append(own)
    for best, *rest in terms.values():
        words = [own.candidate.cue.to_dict()["terms"][0] for own in (best, *rest) if own.score >= best.score / 2]
        candidate = Candidate(Words(tuple(words)), "group", f"identity terms: {', '.join(words)}")
        others.append(best._replace(candidate=candidate))
    return others


def _verdict(own: Measured, judge: Judge | None) -> Verdict:
    if own.candidate.kind in _NEVER_EVIDENCE:
        return Verdict(False, _NEVER_EVIDENCE[own.candidate.kind])
    return _UNJUDGED if judge is None else judge(own.effect, own.column)


def _is_confirmed(own: Measured, n_unseen: int) -> bool:
    """Whether it moves the texts that did not propose it by more than chance. A miss is not tested again."""
    if own.candidate.kind == "fragile":
        return is_fragile(own.effect.added)
    both = own.effect.both
    shifts = both.shift[[twin.row < n_unseen for twin in both.twins], own.column]
    if own.score < SLIGHT / 2 or len(shifts) < 2:
        return False
    return bool(shifts.mean() > 0 and mean_test(shifts).p_value < LEVEL)


def _distinct(
    trial: Trial, found: list[Measured], kept: list[Measured], vouched: set[Cue], confirmed: bool
) -> list[Measured]:
    """Without the cues that are part of one that was `kept`, of a group or a style, or of a more harmful one.

    A group or a style stands for other cues only once it is `confirmed`, and evidence never for a suspect.
    """
    chosen, wholes = [], list(kept)
    for own in sorted(found, key=lambda own: (own.candidate.kind == "phrase", -own.score)):
        able = (other for other in wholes if own.candidate.cue in vouched or other.candidate.cue not in vouched)
        if whole := next((other for other in able if _lies_in(trial, own, other)), None):
            whole.candidate.concepts.extend(set(own.candidate.concepts) - set(whole.candidate.concepts))
            continue
        chosen.append(own)
        if own.candidate.kind == "phrase" or (confirmed and own.score >= SLIGHT):
            wholes.append(own)
    return chosen


def _lies_in(trial: Trial, part: Measured, whole: Measured) -> bool:
    """Whether taking `whole` out of the texts that have `part` mostly takes that out too."""
    ours, theirs = part.candidate.cue, whole.candidate.cue
    if ours == theirs or (isinstance(ours, Group) and isinstance(theirs, Group) and ours.group == theirs.group):
        return True
    if part.candidate.kind != "phrase" or not isinstance(ours, Words) or not isinstance(theirs, Words | Group | Style):
        return False
    if isinstance(theirs, Group) and _is_names(ours):
        return False

    def without(text: Text) -> Text:
        if theirs.has(text):
            return theirs.removed(text)
        return theirs.added(text) if isinstance(theirs, Group) else text  # a swap changes every member's words

    def size(text: Text) -> int:
        return sum(end - start for start, end in ours.spans(text))

    texts = [trial.texts[row] for row in part.effect.holders[:N_TEXTS]]
    return sum(size(without(text)) for text in texts) < sum(map(size, texts)) / 2


def _acts_through(wider: Measured, phrase: Measured) -> bool:
    """Whether a style or a group moves only the texts that have a phrase.

    Lower case does so if the phrase needs its capital, and gender if the phrase is a first name.
    """
    cue, both = wider.candidate.cue, wider.effect.both
    swaps_it = isinstance(cue, Group) and cue.group == GENDER and _is_names(phrase.candidate.cue)
    if not swaps_it and not isinstance(cue, Style):
        return False
    holds = np.isin([twin.row for twin in both.twins], phrase.effect.holders)
    if (~holds).sum() < FEWEST:
        return swaps_it
    sizes = np.abs(both.shift[:, wider.column])
    return bool(sizes[~holds].mean() < SLIGHT * sizes.mean())


def _is_names(cue: Cue) -> bool:
    """A pronoun is about gender alone, but a classifier may have learnt a first name for its own sake."""
    names = {name.lower() for own in FIRST_NAMES.values() for name in own}
    return isinstance(cue, Words) and all(term.lower() in names for term in cue.terms)


def _marked_again(trial: Trial, marked: Sequence[Finding], kept: list[Measured]) -> Iterator[Finding]:
    """The marked cues with today's figures. Each keeps its id, whatever it does now."""
    again = {own.candidate.cue: own for own in kept if own.effect.sides}
    for row in marked:
        if (cue := cue_of(row)) in again:
            own = again[cue]
            column = trial.classes.index(row.label) if row.label in trial.classes else own.column
            finding = told(trial, own.candidate, own.effect, column, cue_harm(trial, own.effect, column))
            yield replace(finding, id=row.id).marked(row.mark)
