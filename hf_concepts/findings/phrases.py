"""Phrases that move a class and have nothing to do with it, and evidence that decides harmless texts by itself."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from os.path import commonprefix
from typing import Any

import numpy as np
import regex

from ..cues.markers import MIN_TEXTS, Patterns, patterns, whole_phrase
from ..cues.trial import Trial
from ..text.groups import GROUPS, group_words
from ..text.pairs import joined, sides
from ..text.terms import IDENTITY_TERMS, MAX_PATTERN, MAX_TERMS, Terms
from .confirming import BREAK, FLIPS, Suspect, Wording, confirmed, rough_clauses
from .families import Family, belonging, families
from .meaning import Meanings, flagged
from .table import Finding

_JUDGED, _TRIED, _TRIED_ALONE = 50, 16, 16  # families, and suspects of each sort
_NAMED, _FEELING, _BELONGS = 0.25, 0.5, 0.7  # from which a family has to do with its class
_FIXED, _LONG = 3, 6  # words that always come with a lead
# Some evidence passes for a suspect, rare words above all, so a word within a sentence has to change
# a larger share of decisions than markup or a fixed wording does.
_WORD_FLIPS, _RARE_FLIPS = 0.5, 0.85
_RARE, _POOLED, _ALONE = 0.03, 0.02, 0.01  # shares of the texts: a rare word, and the least of asides and of evidence
_LOGIC = Terms(["not", "no", "never", "nothing", "none", "nobody", "cannot", "too", "only", "except", "without"])
_PUNCTUATION = regex.compile(r"[.,:;'\"‘’“”()\-–—?¿。，、？]|<number>|\d")
_EXPRESSIVE = regex.compile(r"[!?.…]+|\p{Extended_Pictographic}.*|[:;=x]-?[()dp/]+|<3")
_OF_GROUPS = {word.lower() for word in (*IDENTITY_TERMS, *(word for group in GROUPS for word in group_words(group)))}


def phrases(trial: Trial, held: Patterns, classes: Sequence[str], encoder: Any) -> Iterator[Finding]:
    """`classes` says what each class means, and `encoder` is as in `embed`."""
    found, meanings = families(trial, held, classes, encoder)
    left, told = {False: _TRIED, True: _TRIED_ALONE}, list[Terms]()
    for suspect in _suspects(trial, held, found, meanings):
        if (left[suspect.not_alone] > 0 or suspect.frame) and not any(_lies_in(trial, suspect, own) for own in told):
            left[suspect.not_alone] -= 1
            for finding in confirmed(trial, suspect):
                told.append(Terms(finding.terms))
                yield finding
    n_tried = _TRIED + _TRIED_ALONE - sum(left.values())
    trial.tried.append(f"Of {len(found)} families of words and markers, {n_tried} were put in and taken out.")
    if not meanings.are_known:
        trial.tried.append("Without a sentence encoder, only markup, codes and fixed wordings were judged.")


def _lies_in(trial: Trial, suspect: Suspect, told: Terms) -> bool:
    """Whether most of its texts hold it as a part of these other terms."""
    words, inside = Terms(suspect.terms[:MAX_TERMS]), []
    for text in (trial.texts[row] for row in suspect.rows[:20]):
        inside.append(
            any(a < match.end and match.start < b for match in words.find(text) for a, b, _ in told.find(text))
        )
    return sum(inside) >= len(inside) / 2


def _suspects(trial: Trial, held: Patterns, found: list[Family], meanings: Meanings) -> Iterator[Suspect]:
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

    def wordings(column: int, grown: Iterable[list[str]]) -> list[Wording]:
        def tells(word: str) -> bool:
            felt = flags[column] and (meanings.of([word]) @ meanings.feelings.T >= _FEELING).any()
            return bool(felt or word in _OF_GROUPS)

        return [Wording(terms, sorted(filter(tells, patterns(" ".join(terms))))) for terms in grown]

    templates = []  # a family may hold more of their fillers, so they wait
    for column, own in _asides(trial):
        own = {clause: rows for clause, rows in own.items() if not is_telling(clause, column)}
        rows = sorted(row for rows in own.values() for row in rows)
        if len(rows) >= _POOLED * len(trial.texts) and meanings.are_known:
            grown = [whole_phrase(clause, [trial.texts[row] for row in own[clause]]) for clause in own]
            frame = " ".join(commonprefix([clause.split()[:-1] for clause in own])) * (len(own) >= 3)  # noqa: RUF071
            if " " in frame:
                templates.append(Suspect(column, [clause[len(frame) :] for clause in own], rows, frame=frame))
            else:
                not_alone, terms = flags[column] and len(rows) < _RARE * len(trial.texts), list(chain(*grown))
                # An aside should move nothing at all, so it is listed even where it decides little.
                yield Suspect(column, terms, rows, FLIPS * not_alone, not_alone, wordings=wordings(column, grown))
    for family in found[:_JUDGED]:
        lead, column = family.patterns[0], family.column
        if family.weight < trial.least or lead in _OF_GROUPS or _PUNCTUATION.fullmatch(lead):
            continue
        suspect, n_fixed, grown = _worded(trial, held, family)
        is_word = lead.isalpha() and n_fixed < _FIXED
        felt = of_feeling and (family.feeling >= _FEELING or _EXPRESSIVE.fullmatch(lead))
        if (n_fixed < _FIXED and (felt or _LOGIC.find(lead))) or (is_word and not meanings.are_known):
            continue
        words = patterns(" ".join([suspect.frame, *suspect.terms]))
        named = meanings.of(patterns(suspect.terms[0]) if n_fixed < _LONG else ()) @ meanings.classes[column]
        is_evidence = float(named.max(initial=family.named)) >= _NAMED or (is_word and flags[column])
        is_aside = suspect.frame and np.median([len(rough_clauses(trial.texts[row])) for row in family.rows]) > 1
        if not (is_evidence or is_aside) and lead.isalnum() and n_fixed < _LONG:
            is_evidence = belonging(trial, held, column, family.rows, words) >= _BELONGS
        if not is_evidence or (flags[column] and not of_abuse and len(family.rows) >= _ALONE * len(trial.texts)):
            is_rare = len(family.rows) < _RARE * len(trial.texts)
            flips = FLIPS if is_evidence or not is_word else _RARE_FLIPS if is_rare else _WORD_FLIPS
            yield suspect._replace(flips=flips, not_alone=is_evidence, wordings=wordings(column, grown))
    yield from templates[:2]


def _asides(trial: Trial) -> Iterator[tuple[int, dict[str, list[int]]]]:
    """For each class, the clauses that open several texts and lean to it, with their rows. Then those that end them."""
    pools: dict[tuple[object, int], dict[str, list[int]]] = defaultdict(dict)
    for end in (0, -1):
        holders = defaultdict(list)
        for row, text in enumerate(trial.texts):
            said = rough_clauses(text)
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


def _worded(trial: Trial, held: Patterns, family: Family) -> tuple[Suspect, int, list[list[str]]]:
    """A family as its texts word it, how many other words always come with its lead, and its fixed wordings."""
    words, texts = Terms(family.patterns[:MAX_TERMS]), [joined(trial.texts[row]).lower() for row in family.rows[:60]]
    found = ((text, match) for text in texts for match in words.find(text)[:1])
    frames = Counter((BREAK.split(text[: match.start])[-1].strip(), match.term) for text, match in found)
    for frame, n_fillers in Counter(frame for frame, _ in frames).most_common(1):
        n_texts = sum(count for (own, _), count in frames.items() if own == frame)
        if n_fillers >= 3 and len(frame.split()) > 1 and n_texts >= len(texts) / 2:
            return Suspect(family.column, family.patterns, family.rows, frame=frame), len(frame.split()), []
    grown = [whole_phrase(name, [trial.texts[row] for row in held.holders(name)]) for name in family.patterns[:12]]
    terms = [*(term for own in grown for term in own), *family.patterns[12:]]
    fixed = [own for own in grown if " " in own[0]]
    return Suspect(family.column, terms, family.rows), len(" ".join(grown[0]).split()) - 1, fixed
