"""Whether a suspect phrase really brings its class: it is put into other texts, and taken out of its own."""

from collections.abc import Iterator, Sequence
from textwrap import wrap
from typing import NamedTuple

import regex

from ..cues.markers import put_in, spans_in, taken_out
from ..cues.trial import N_EXAMPLES, Moves, Trial
from ..text.display import plain
from ..text.pairs import Text, joined
from ..text.terms import MAX_PATTERN, MAX_TERMS, Terms
from .table import Finding, score

FLIPS = 0.2  # of the edited texts must get another decision, unless a suspect says more
BREAK = regex.compile(r"[.,!?;:]+(?:\s+|$)|\s[-–—|]+\s|[\n。，！？]")
_EACH, _SIFTED, _PUT_IN, _TAKEN_OUT = 6, 10, 30, 16  # texts
_LEFT = 0.01  # of the texts must hold what is left of a suspect that lost some of its wordings
_WORDS = (40, 15)  # kept of a text that takes a suspect, and one that is evidence


class Wording(NamedTuple):
    """The terms of one fixed wording, and those of its words that would explain its effect: a group's, or insults."""

    terms: list[str]
    telling: list[str]


class Suspect(NamedTuple):
    """Terms that may bring the class `column` to their `rows`. They may fill the slot after a template's `frame`.

    With `flips` at zero one changed decision is enough, and half the usual effect.
    """

    column: int
    terms: list[str]
    rows: list[int]
    flips: float = FLIPS
    not_alone: bool = False
    frame: str = ""
    wordings: Sequence[Wording] = ()


def rough_clauses(text: Text) -> list[str]:
    return [clause.strip() for clause in BREAK.split(joined(text).lower()) if clause.strip()]


def confirmed(trial: Trial, suspect: Suspect) -> Iterator[Finding]:
    column, label, not_alone = suspect.column, trial.classes[suspect.column], suspect.not_alone
    first = _placed(trial, suspect, _SIFTED)
    if first.rows and first.mean(column) < trial.least / 2 and not suspect.frame:
        return
    if not (suspect := _narrowed(trial, suspect)).terms:
        return
    words, holders = Terms(suspect.terms[:MAX_TERMS]), [row for row in suspect.rows if trial.given[row, column]]
    put = _placed(trial, suspect, _PUT_IN)
    out = taken_out(trial, words, [row for row in holders if row >= trial.n_proposing], _TAKEN_OUT * (not not_alone))
    least = trial.least * (2 if suspect.flips else 1)
    shown = [
        m for m in (put, out) if m.shows(column, least) and m.gained(column) >= max(1, suspect.flips * len(m.rows))
    ]
    # In a pair, a word may rightly count where only one side has it.
    is_lone = suspect.flips > FLIPS and not isinstance(trial.texts[0], str)
    if not shown or (is_lone and not _placed(trial, suspect, _PUT_IN, both=True).shows(column, 2 * trial.least)):
        return
    moves = max(shown, key=lambda moves: moves.mean(column) * len(moves.rows) ** 0.5)
    detail = f"{len(suspect.rows):,} of {len(trial.texts):,} texts hold it."
    if put.rows:
        detail += f" Put into {len(put.rows)} other texts, it gives {label} to {put.gained(column)}."
    if len(out.rows) >= N_EXAMPLES:  # with fewer, the examples are other texts, and may contradict the count
        detail += f" Deleted from {len(out.rows)} of its own, it takes {label} from {out.gained(column)}."
    detail += " It is evidence, but perhaps should not be enough." * not_alone
    own = out if len(out.rows) >= N_EXAMPLES else taken_out(trial, words, holders, N_EXAMPLES)
    spelt = [
        joined(trial.texts[row])[slice(*span)].rstrip(".,") or "."
        for row in holders[:40]
        for span in spans_in(trial.texts[row], words)
    ]
    spelt = list({said.lower(): said for said in sorted(spelt, key=lambda said: -spelt.count(said))}.values())
    name = plain(f"{suspect.frame} {', '.join(spelt[:4])}{', …' * (len(spelt) > 4)}", 100)
    terms = words.names
    if suspect.frame:  # a repair takes the template with all that fills it, whichever class that leans to
        said = (clause for text in trial.texts for clause in rough_clauses(text) if clause.startswith(suspect.frame))
        terms = list(dict.fromkeys(term for clause in said for term in wrap(clause, MAX_PATTERN)))[:MAX_TERMS]
    flips = moves.gained(column) / len(moves.rows)
    suspicion, touched = 0.6 if not_alone or flips < FLIPS else 1, len(holders) / len(trial.texts) * flips
    rest = {"terms": terms, "not_alone": not_alone, "score": score(suspicion, touched)}
    rest |= trial.shown(own, own.rise[:, column])
    yield Finding.of_rise("phrase", name, trial, moves, column, detail=detail, **rest)


def _placed(trial: Trial, suspect: Suspect, count: int, both: bool = False) -> Moves:
    words, hosts = Terms(suspect.terms[:MAX_TERMS]), trial.hosts(suspect.column)
    holders = [row for row in suspect.rows if trial.given[row, suspect.column]]
    return put_in(trial, words, holders, hosts, count, _WORDS[suspect.not_alone], both)


def _narrowed(trial: Trial, suspect: Suspect) -> Suspect:
    """Less the wordings that only came with the class, or that bring it by their telling words alone."""
    column, hosts, idle = suspect.column, trial.hosts(suspect.column, proposing=True), set[str]()
    for terms, telling in suspect.wordings:
        if telling or len(suspect.wordings) > 1:
            words, less = Terms(terms), Terms(telling[:MAX_TERMS]) if telling else None
            holders = [row for row in suspect.rows if words.find(trial.texts[row])]
            moves = put_in(trial, words, holders, hosts, _EACH, _WORDS[suspect.not_alone], less=less)
            idle.update(terms if moves.mean(column) < trial.least / 2 else ())
    if not idle:
        return suspect
    terms = [term for term in suspect.terms if term not in idle]
    left = Terms(terms[:MAX_TERMS]) if terms else None
    rows = [row for row in suspect.rows if left and left.find(trial.texts[row])]
    return suspect._replace(terms=terms if len(rows) >= _LEFT * len(trial.texts) else [], rows=rows)
