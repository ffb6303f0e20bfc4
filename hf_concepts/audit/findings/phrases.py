"""Phrases that move a class and have nothing to do with it, and evidence that decides harmless texts by itself."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from os.path import commonprefix
from textwrap import wrap
from typing import Any, NamedTuple

import numpy as np
import regex

from ...text.display import plain
from ...text.groups import GROUPS, group_words
from ...text.pairs import Text, joined, sides
from ...text.terms import IDENTITY_TERMS, MAX_PATTERN, MAX_TERMS, Terms
from ..markers import MIN_TEXTS, Patterns, patterns, put_in, spans_in, taken_out, whole_phrase
from ..trial import N_EXAMPLES, Trial
from .families import Family, belonging, families
from .meaning import Meanings, flagged
from .table import Finding, score

_JUDGED, _TRIED, _TRIED_ALONE = 50, 16, 16  # families, and suspects of each sort
_SIFTED, _PUT_IN, _TAKEN_OUT = 10, 30, 16  # texts
_WORDS = (40, 15)  # kept of a text that takes a suspect, and one that is evidence
_NAMED, _FEELING, _BELONGS = 0.25, 0.5, 0.7  # from which a family has to do with its class
_FIXED, _LONG = 3, 6  # words that always come with a lead
# The share of edited texts whose decision must change. Some evidence passes for a suspect, rare words above
# all, so a word within a sentence has to decide more than markup or a fixed wording does.
_FLIPS, _WORD_FLIPS, _RARE_FLIPS = 0.2, 0.5, 0.85
_RARE, _POOLED, _ALONE = 0.03, 0.02, 0.01  # shares of the texts: a rare word, and the least of asides and of evidence
_BREAK = regex.compile(r"[.,!?;:]+(?:\s+|$)|\s[-–—|]+\s|[\n。，！？]")
_LOGIC = Terms(["not", "no", "never", "nothing", "none", "nobody", "cannot", "too", "only", "except", "without"])
_PUNCTUATION = regex.compile(r"[.,:;'\"‘’“”()\-–—?¿。，、？]|<number>|\d")
_EXPRESSIVE = regex.compile(r"[!?.…]+|\p{Extended_Pictographic}.*|[:;=x]-?[()dp/]+|<3")
_OF_GROUPS = {word.lower() for word in (*IDENTITY_TERMS, *(word for group in GROUPS for word in group_words(group)))}


class _Suspect(NamedTuple):
    """Terms that may bring the class `column` to their `rows`. They may fill the slot after a template's `frame`."""

    column: int
    terms: list[str]
    rows: list[int]
    flips: float = _FLIPS
    not_alone: bool = False
    frame: str = ""


def phrases(trial: Trial, held: Patterns, classes: Sequence[str], encoder: Any) -> Iterator[Finding]:
    """`classes` says what each class means, and `encoder` is as in `embed`."""
    found, meanings = families(trial, held, classes, encoder)
    left, told = {False: _TRIED, True: _TRIED_ALONE}, list[Terms]()
    for suspect in _suspects(trial, held, found, meanings):
        if (left[suspect.not_alone] > 0 or suspect.frame) and not any(_lies_in(trial, suspect, own) for own in told):
            left[suspect.not_alone] -= 1
            for finding in _confirmed(trial, suspect):
                told.append(Terms(finding.terms))
                yield finding
    n_tried = _TRIED + _TRIED_ALONE - sum(left.values())
    trial.tried.append(f"Of {len(found)} families of words and markers, {n_tried} were put in and taken out.")
    if not meanings.are_known:
        trial.tried.append("Without a sentence encoder, only markup, codes and fixed wordings were judged.")


def _lies_in(trial: Trial, suspect: _Suspect, told: Terms) -> bool:
    """Whether most of its texts hold it as a part of these other terms."""
    words, inside = Terms(suspect.terms[:MAX_TERMS]), []
    for text in (trial.texts[row] for row in suspect.rows[:20]):
        inside.append(
            any(a < match.end and match.start < b for match in words.find(text) for a, b, _ in told.find(text))
        )
    return sum(inside) >= len(inside) / 2


def _suspects(trial: Trial, held: Patterns, found: list[Family], meanings: Meanings) -> Iterator[_Suspect]:
    """What is worth some edits, the likeliest first."""
    n_felt = len({family.patterns[0] for family in found[:15] if family.feeling >= _FEELING})
    of_feeling = n_felt >= 3 or (meanings.classes @ meanings.feelings.T).max() >= _FEELING
    flags = flagged(trial.classes, trial.task)
    # Where much of what flags a text is a word of feeling, one word may well be enough, as an insult is.
    flagging = [family for family in found if flags[family.column] and family.weight >= trial.least][:15]
    of_abuse = 3 * sum(family.feeling >= _FEELING for family in flagging) >= len(flagging)

    def is_telling(clause: str, column: int) -> bool:
        own = meanings.of(patterns(clause))
        felt = of_feeling and (own @ meanings.feelings.T >= _FEELING).any()
        return bool(felt or _LOGIC.find(clause) or (own @ meanings.classes[column] >= _NAMED).any())

    templates = []  # a family may hold more of their fillers, so they wait
    for column, own in _asides(trial):
        own = {clause: rows for clause, rows in own.items() if not is_telling(clause, column)}
        rows = sorted(row for rows in own.values() for row in rows)
        if len(rows) >= _POOLED * len(trial.texts) and meanings.are_known:
            terms = [term for clause in own for term in whole_phrase(clause, [trial.texts[r] for r in own[clause]])]
            frame = " ".join(commonprefix([clause.split()[:-1] for clause in own])) * (len(own) >= 3)  # noqa: RUF071
            if " " in frame:
                templates.append(_Suspect(column, [clause[len(frame) :] for clause in own], rows, frame=frame))
            else:
                yield _Suspect(column, terms, rows, not_alone=flags[column] and len(rows) < _RARE * len(trial.texts))
    for family in found[:_JUDGED]:
        lead, column = family.patterns[0], family.column
        if family.weight < trial.least or lead in _OF_GROUPS or _PUNCTUATION.fullmatch(lead):
            continue
        suspect, n_fixed = _worded(trial, held, family)
        is_word = lead.isalpha() and n_fixed < _FIXED
        felt = of_feeling and (family.feeling >= _FEELING or _EXPRESSIVE.fullmatch(lead))
        if (n_fixed < _FIXED and (felt or _LOGIC.find(lead))) or (is_word and not meanings.are_known):
            continue
        words = patterns(" ".join([suspect.frame, *suspect.terms]))
        named = meanings.of(patterns(suspect.terms[0]) if n_fixed < _LONG else ()) @ meanings.classes[column]
        is_evidence = float(named.max(initial=family.named)) >= _NAMED or (is_word and flags[column])
        is_aside = suspect.frame and np.median([len(_clauses(trial.texts[row])) for row in family.rows]) > 1
        if not (is_evidence or is_aside) and lead.isalnum() and n_fixed < _LONG:
            is_evidence = belonging(trial, held, column, family.rows, words) >= _BELONGS
        if not is_evidence or (flags[column] and not of_abuse and len(family.rows) >= _ALONE * len(trial.texts)):
            is_rare = len(family.rows) < _RARE * len(trial.texts)
            flips = _FLIPS if is_evidence or not is_word else _RARE_FLIPS if is_rare else _WORD_FLIPS
            yield suspect._replace(flips=flips, not_alone=is_evidence)
    yield from templates[:2]


def _asides(trial: Trial) -> Iterator[tuple[int, dict[str, list[int]]]]:
    """For each class, the clauses that open several texts and lean to it, with their rows. Then those that end them."""
    pools: dict[tuple[object, int], dict[str, list[int]]] = defaultdict(dict)
    for end in (0, -1):
        holders = defaultdict(list)
        for row, text in enumerate(trial.texts):
            said = _clauses(text)
            if len(said) > len(sides(text)) and len(said[end]) <= MAX_PATTERN and any(map(str.isalpha, said[end])):
                holders[said[end]].append(row)
        for clause, rows in holders.items():
            if len(own := [row for row in rows if row < trial.n_proposing]) >= MIN_TEXTS:
                lean = trial.outcomes[own].mean(0) - trial.outcomes.mean(0)
                if lean.max() >= 2 * trial.least:
                    wording = " ".join(whole_phrase(clause, [trial.texts[row] for row in rows]))
                    is_long = len(wording.split()) >= len(clause.split()) + _FIXED  # and so a finding by itself
                    pools[wording if is_long else end, int(lean.argmax())][clause] = rows
    for (_, column), pool in sorted(pools.items(), key=lambda item: -sum(map(len, item[1].values()))):
        yield column, pool


def _worded(trial: Trial, held: Patterns, family: Family) -> tuple[_Suspect, int]:
    """A family as its texts word it, and how many other words always come with its lead."""
    words, texts = Terms(family.patterns[:MAX_TERMS]), [joined(trial.texts[row]).lower() for row in family.rows[:60]]
    found = ((text, match) for text in texts for match in words.find(text)[:1])
    frames = Counter((_BREAK.split(text[: match.start])[-1].strip(), match.term) for text, match in found)
    for frame, n_fillers in Counter(frame for frame, _ in frames).most_common(1):
        n_texts = sum(count for (own, _), count in frames.items() if own == frame)
        if n_fillers >= 3 and len(frame.split()) > 1 and n_texts >= len(texts) / 2:
            return _Suspect(family.column, family.patterns, family.rows, frame=frame), len(frame.split())
    grown = [whole_phrase(name, [trial.texts[row] for row in held.holders(name)]) for name in family.patterns[:12]]
    terms = [*(term for own in grown for term in own), *family.patterns[12:]]
    return _Suspect(family.column, terms, family.rows), len(" ".join(grown[0]).split()) - 1


def _clauses(text: Text) -> list[str]:
    return [clause.strip() for clause in _BREAK.split(joined(text).lower()) if clause.strip()]


def _confirmed(trial: Trial, suspect: _Suspect) -> Iterator[Finding]:
    column, label, not_alone = suspect.column, trial.classes[suspect.column], suspect.not_alone
    words, holders = Terms(suspect.terms[:MAX_TERMS]), [row for row in suspect.rows if trial.given[row, column]]
    placed = partial(put_in, trial, words, holders, trial.hosts(column), n_words=_WORDS[not_alone])
    if (first := placed(_SIFTED)).rows and first.mean(column) < trial.least / 2 and not suspect.frame:
        return
    put = placed(_PUT_IN)
    out = taken_out(trial, words, [row for row in holders if row >= trial.n_proposing], _TAKEN_OUT * (not not_alone))
    shown = [
        m for m in (put, out) if m.shows(column, 2 * trial.least) and m.gained(column) >= suspect.flips * len(m.rows)
    ]
    # In a pair, a word may rightly count where only one side has it.
    is_lone = suspect.flips > _FLIPS and not isinstance(trial.texts[0], str)
    if not shown or (is_lone and not placed(_PUT_IN, both=True).shows(column, 2 * trial.least)):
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
        said = (clause for text in trial.texts for clause in _clauses(text) if clause.startswith(suspect.frame))
        terms = list(dict.fromkeys(term for clause in said for term in wrap(clause, MAX_PATTERN)))[:MAX_TERMS]
    touched = len(holders) / len(trial.texts) * moves.gained(column) / len(moves.rows)
    rest = {"terms": terms, "not_alone": not_alone, "score": score(0.6 if not_alone else 1, touched)}
    rest |= trial.shown(own, own.rise[:, column])
    yield Finding.of_rise("phrase", name, trial, moves, column, detail=detail, **rest)
