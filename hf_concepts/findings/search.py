"""The search: propose cues widely, try each on a few texts, measure the strongest on others, and judge them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from ..cues.cue import Group, Words
from ..cues.measuring import N_TEXTS, Effect, measure
from ..cues.styles import Style
from ..cues.trial import Trial
from ..data.chance import mean_test
from ..modeling.reading import Reading
from . import proposing
from .harm import LEVEL, SEVERITIES, cue_harm, is_fragile
from .judging import Judge, Verdict
from .lexicon import Embed, Lexicon
from .proposing import Candidate
from .table import INTENDED, Finding, cue_of
from .telling import told, unique

_SIFTED = 5  # texts in each direction for every candidate, which takes under half of the budget
_SLIGHT = Verdict(True, "It moves too few decisions to be a suspect.")
_UNJUDGED = Verdict(False, "It was not judged, since there was no sentence encoder.")
_WHY = {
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
    trial: Trial, reading: Reading, embed: Embed | None, meanings: Sequence[str], marked: Sequence[Finding]
) -> tuple[list[Finding], list[Finding], str]:
    """The suspects, the evidence, and a sentence on what was tried. `marked` findings are measured again."""
    first = len(trial.texts) // 3  # `measure` takes the first texts, so the others propose
    rows = range(first, len(trial.texts))
    kept = _measured(trial, [Candidate(cue, row.kind, row.name) for row in marked if (cue := cue_of(row))], N_TEXTS)
    lexicon = Lexicon(trial.texts[first:], trial.strengths()[first:], embed)
    candidates = proposing.candidates(trial, lexicon, reading)
    # A small budget is shared between the two rounds.
    spared = trial.left / 2 if trial.left < 4 * _SIFTED * len(candidates) else 0
    trial.left -= spared
    sifted = _measured(trial, candidates, _SIFTED, rows)
    trial.left += spared

    judge = None if embed is None else Judge(trial, lexicon, embed, meanings)
    promising = _distinct(trial, [own for own in sifted if own.score >= SEVERITIES["medium"] / 3], kept, early=True)
    verdicts = {own.candidate.cue: _verdict(own, judge) for own in promising}
    promising.sort(key=lambda own: -own.score / (2 if verdicts[own.candidate.cue].is_evidence else 1))
    measured = _measured(trial, [own.candidate for own in promising], N_TEXTS)
    shown = _distinct(trial, [own for own in measured if _is_confirmed(trial, own, first)], kept)

    suspects, evidence = list[Finding](), list[Finding]()
    for finding, is_evidence in _rows(trial, shown, verdicts, kept, marked):
        (evidence if is_evidence else suspects).append(finding)
    tried = f"{len(sifted)} cues were tried on a few texts, and the strongest {len(measured)} were measured on others."
    if len(sifted) < len(candidates):
        tried += f" The limit on texts left {len(candidates) - len(sifted)} cues untried, so findings may be missing."
    return suspects, evidence, tried


def _measured(trial: Trial, candidates: list[Candidate], n_texts: int, rows: range | None = None) -> list[Measured]:
    found = []
    for candidate, effect in zip(
        candidates, measure(trial, [own.cue for own in candidates], n_texts, rows), strict=False
    ):
        column = int(effect.both.rise.sum(0).argmax())
        found.append(Measured(candidate, effect, column, cue_harm(trial, effect, column)))
    return found


def _is_confirmed(trial: Trial, own: Measured, n_unseen: int) -> bool:
    """Whether it counts, and moves the texts that did not propose it by more than chance. There is one test."""
    if own.candidate.kind == "fragile":
        return is_fragile(own.effect.added)
    both = own.effect.both
    shifts = both.shift[[twin.row < n_unseen for twin in both.twins], own.column]
    power = max((moves.power(own.column, trial) for moves in own.effect.sides.values()), default=0)
    return len(shifts) > 1 and power >= 0.05 and shifts.mean() > 0 and bool(mean_test(shifts).p_value < LEVEL)


def _verdict(own: Measured, judge: Judge | None) -> Verdict:
    if own.candidate.kind in _WHY:
        return Verdict(False, _WHY[own.candidate.kind])
    return _UNJUDGED if judge is None else judge(own.effect, own.column)


def _distinct(trial: Trial, found: list[Measured], kept: list[Measured], early: bool = False) -> list[Measured]:
    """Without the cues that are part of a more general or a more harmful one.

    `early`, a group or a style has yet to be confirmed, so it stands for no other cue.
    """
    chosen = list(kept)
    for own in sorted(found, key=lambda own: (not _is_general(own), -own.score)):
        rivals = (other for other in chosen if not (early and _is_general(other)) or other in kept)
        if whole := next((other for other in rivals if _lies_in(trial, own, other)), None):
            whole.candidate.concepts.extend(set(own.candidate.concepts) - set(whole.candidate.concepts))
        else:
            chosen.append(own)
    return chosen[len(kept) :]


def _is_general(own: Measured) -> bool:
    return isinstance(own.candidate.cue, Group | Style)


def _lies_in(trial: Trial, part: Measured, whole: Measured) -> bool:
    """Whether taking `whole` out of the texts that have `part` mostly takes that out too."""
    ours, theirs = part.candidate.cue, whole.candidate.cue
    if ours == theirs or (isinstance(ours, Group) and isinstance(theirs, Group) and ours.group == theirs.group):
        return True
    if not isinstance(ours, Words) or part.candidate.kind == "style":
        return False
    texts = [trial.texts[row] for row in part.effect.holders[:N_TEXTS]]
    if isinstance(theirs, Group):
        gone = [not ours.has(_as_another(theirs, text)) for text in texts]
    elif isinstance(theirs, Style) or whole.candidate.kind in ("phrase", "group"):
        gone = [theirs.has(text) and not ours.has(theirs.removed(text)) for text in texts]
    else:
        return False
    return sum(gone) > len(gone) / 2


def _as_another(group: Group, text):
    return group.removed(text) if group.has(text) else group.added(text)


def _rows(
    trial: Trial, shown: list[Measured], verdicts: dict, kept: list[Measured], marked: Sequence[Finding]
) -> Iterator[tuple[Finding, bool]]:
    """Each finding, and whether it belongs with the evidence. A marked one keeps its id, whatever it does now."""
    again, ids = {own.candidate.cue: own for own in kept}, {row.id for row in marked}
    for row in marked:
        if (own := again.get(cue_of(row))) and own.effect.sides:
            yield replace(told(trial, *own), id=row.id, not_alone=row.not_alone).marked(row.mark), row.mark == INTENDED
        elif row.cue is not None:
            yield row, row.mark == INTENDED
    for own in sorted(shown, key=lambda own: -own.score):
        verdict = verdicts[own.candidate.cue]
        if not verdict.is_evidence and own.candidate.kind in ("phrase", "style") and own.score < SEVERITIES["medium"]:
            verdict = _SLIGHT
        finding = told(trial, *own)
        ids.add(id := unique(finding.id, ids))
        yield replace(finding, id=id, why=verdict.why, not_alone=verdict.not_alone), verdict.is_evidence
