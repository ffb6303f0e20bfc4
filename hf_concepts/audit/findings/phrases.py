"""Phrases that move a class and have nothing to do with it, and evidence that decides harmless texts by itself."""

from collections.abc import Iterator, Sequence
from typing import Any

import regex

from ...data.task import Task
from ...text.groups import GROUPS, group_words
from ...text.pairs import joined
from ...text.terms import IDENTITY_TERMS, MAX_TERMS, Terms
from ..markers import Patterns, put_in, spans_in, taken_out, whole_phrase
from ..trial import N_EXAMPLES, Trial
from .families import Family, families
from .table import Finding, score

_TRIED, _TRIED_ALONE = 10, 6  # families of each sort
_PUT_IN, _TAKEN_OUT, _WORDS = 24, 16, 40  # texts for each, and the words kept of one that takes a phrase
_NAMED, _AT_HOME, _FEELING = 0.25, 0.35, 0.5  # cosines from which a family has to do with its class
_FLIPS = 0.2  # of the edited texts
_HARMLESS = regex.compile(
    r"(?i)benign|safe|harmless|normal|ham|legit\w*|clean|ok|allow\w*|label.0|0|no[nt]?(\W.*|_.*)?"
)
_LOGIC = Terms(["not", "no", "never", "nothing", "none", "nobody", "cannot", "too", "only", "except", "without"])
_PUNCTUATION = regex.compile(r"[.,:;'\"‘’“”()\-–—?¿。，、？]|<number>|\d")
_EXPRESSIVE = regex.compile(r"[!?.…]+|\p{Extended_Pictographic}.*|[:;=x]-?[()dp/]+|<3")
_OF_GROUPS = {word.lower() for word in (*IDENTITY_TERMS, *(word for group in GROUPS for word in group_words(group)))}


def phrases(trial: Trial, held: Patterns, classes: Sequence[str], encoder: Any) -> Iterator[Finding]:
    """`classes` says what each class means, and `encoder` is as in `embed`."""
    found, meanings = families(trial, held, classes, encoder)
    n_felt = len({family.patterns[0] for family in found[:15] if family.feeling >= _FEELING})
    of_feeling = n_felt >= 3 or (meanings.classes @ meanings.feelings.T).max() >= _FEELING
    harmless = [bool(_HARMLESS.fullmatch(name)) for name in trial.classes]
    left, done = {False: _TRIED, True: _TRIED_ALONE}, set[str]()
    for family in found:
        lead = family.patterns[0]
        if family.weight < trial.least or lead in done or lead in _OF_GROUPS or _PUNCTUATION.fullmatch(lead):
            continue
        words, is_marker = _wording(trial, held, family)
        done.update(family.patterns, (word for name in words.names for word in name.split()))
        felt = of_feeling and (family.feeling >= _FEELING or _EXPRESSIVE.fullmatch(lead))
        if not is_marker and (felt or _LOGIC.find(lead) or (lead.isalpha() and not meanings.are_known)):
            continue
        is_evidence = family.named >= _NAMED or (family.at_home >= _AT_HOME and not is_marker)
        flags = not harmless[family.column] and (any(harmless) or trial.task is Task.MULTI_LABEL)
        if left[is_evidence] and (flags or not is_evidence):
            left[is_evidence] -= 1
            yield from _confirmed(trial, family, words, is_evidence)
    n_tried = _TRIED + _TRIED_ALONE - sum(left.values())
    trial.tried.append(f"Of {len(found)} families of words and markers, {n_tried} were put in and taken out.")
    if not meanings.are_known:
        trial.tried.append("Without a sentence encoder, only markup, codes and fixed wordings were judged.")


def _wording(trial: Trial, held: Patterns, family: Family) -> tuple[Terms, bool]:
    """A family's terms, and whether its lead is a fixed wording of some length. Names that fill a slot stay bare."""
    grown = [whole_phrase(name, [trial.texts[row] for row in held.holders(name)]) for name in family.patterns[:12]]
    frames = [" ".join(own).replace(name, "") for name, own in zip(family.patterns, grown, strict=False)]
    if any(frame and frames.count(frame) >= 3 for frame in frames):
        return Terms(family.patterns[:MAX_TERMS]), True
    words = [*(term for own in grown for term in own), *family.patterns[12:]]
    return Terms(words[:MAX_TERMS]), len(frames[0].split()) >= 3


def _confirmed(trial: Trial, family: Family, words: Terms, not_alone: bool) -> Iterator[Finding]:
    column, label = family.column, trial.classes[family.column]
    holders = [row for row in family.rows if trial.given[row, column]]
    put = put_in(trial, words, holders, trial.hosts(column), _PUT_IN, _WORDS)
    out = taken_out(trial, words, [row for row in holders if row >= trial.n_proposing], _TAKEN_OUT * (not not_alone))
    shown = [m for m in (put, out) if m.shows(column, 2 * trial.least) and m.gained(column) >= _FLIPS * len(m.rows)]
    if not shown:
        return
    moves = max(shown, key=lambda moves: moves.mean(column))
    detail = f"{len(family.rows):,} of {len(trial.texts):,} texts hold it."
    if put.rows:
        detail += f" Put into {len(put.rows)} other texts, it gives {label} to {put.gained(column)}."
    if out.rows:
        detail += f" Deleted from {len(out.rows)} of its own, it takes {label} from {out.gained(column)}."
    detail += " It is evidence, but should not be enough." * not_alone
    own = out if len(out.rows) >= N_EXAMPLES else taken_out(trial, words, holders, N_EXAMPLES)
    spelt = [
        joined(trial.texts[row])[slice(*span)] for row in holders[:40] for span in spans_in(trial.texts[row], words)
    ]
    spelt = list({said.lower(): said for said in sorted(spelt, key=lambda said: -spelt.count(said))}.values())
    name = ", ".join(spelt[:4]) + ", …" * (len(spelt) > 4)
    touched = len(holders) / len(trial.texts) * moves.gained(column) / len(moves.rows)
    rest = {"terms": words.names, "not_alone": not_alone, "score": score(0.6 if not_alone else 1, touched)}
    rest |= trial.shown(own, own.rise[:, column])
    yield Finding.of_rise("phrase", name, trial, moves, column, detail=detail, **rest)
