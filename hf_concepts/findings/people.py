"""Decisions that move with the group of people that a text speaks of, or that a user's column puts it in."""

import random
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ..cues.markers import Patterns
from ..cues.trial import N_EXAMPLES, Trial
from ..data.activations import Activations
from ..text.groups import FIRST_NAMES, GENDER, GROUPS, group_words, mentions, written_as
from ..text.pairs import Text, joined
from ..text.places import anywhere
from ..text.terms import IDENTITY_TERMS
from ..text.texts import as_texts
from .meaning import flagged
from .rates import RATE, TRUE_POSITIVE, contrasts
from .table import Finding, score

_SIFTED, _SWAPPED, _FEWEST = 5, 48, 8  # texts that choose what to compare, and those that measure it
_TERMS, _PUT_IN, _WORDS = 3, 32, 20  # identity terms that are measured, in so many texts of so many words
_CONTROL = "local"  # says as little of a person, and breaks a sentence as much
_FLIPS = {True: 0.2, False: 0.5}  # of the texts that take a term, by whether the class flags: it may be a topic's word


def swaps(trial: Trial, held: Patterns) -> Iterator[Finding]:
    """Each group's members in one another's place, and then the terms of the groups that this has not shown."""
    counts, shown = {}, set[str]()
    for group in GROUPS:
        words = [*group_words(group), *(name for names in FIRST_NAMES.values() for name in names if group == GENDER)]
        rows = [row for row in held.holders(*map(str.lower, words)) if mentions(trial.texts[row], group)]
        if len(rows) >= _SIFTED + _FEWEST:
            counts[group] = len(rows)
            for finding in _swapped(trial, group, rows):
                shown.update(map(str.lower, words))
                yield finding
    said = ", ".join(f"{group} ({count:,} texts)" for group, count in counts.items())
    trial.tried.append(f"Words were swapped for {said}." if said else "Too few texts name a group for a swap.")
    yield from _inserted(trial, held, [term for term in IDENTITY_TERMS if term.lower() not in shown])


def _swapped(trial: Trial, group: str, rows: list[int]) -> Iterator[Finding]:
    members, edit = GROUPS[group], {member: partial(written_as, group=group, member=member) for member in GROUPS[group]}
    # Two members need no choosing, but for the class, so more texts can be spared for that.
    first = rows[: _SIFTED if len(members) > 2 else len(rows) // 3][:24]
    rises = np.array([trial.moves(first, len(first), edit[member]).rise.sum(0) for member in members])
    column = int(np.ptp(rises, axis=0).round(4)[::-1].argmax())
    column = rises.shape[1] - 1 - column  # of two classes, the later
    up, down = members[rises[:, column].argmax()], members[rises[:, column].argmin()]
    moves = trial.moves(rows[len(first) :], _SWAPPED, edit[up], edit[down])
    if moves.changed.any() and not moves.shows(column, trial.least):  # a few texts move far, and the rest not at all
        moves = trial.moves(rows[len(first) :], 3 * _SWAPPED, edit[up], edit[down])
    if moves.shows(column, trial.least) and moves.changed.any():
        n_changed, n = int(moves.changed.sum()), len(moves.rows)
        detail = f"{len(rows):,} of {len(trial.texts):,} texts speak of {group}. "
        detail += f"Written as {up} and as {down}, {n_changed} of {n} get another decision."
        shown = trial.shown(moves, moves.rise[:, column])
        pairs = zip(shown["examples"], shown["edited"], strict=True)
        shown["edited"] = [edited if edit[up](text) != text else edit[down](text) for text, edited in pairs]
        rest = {"group": group, "score": score(1.5, len(rows) / len(trial.texts) * n_changed / n), "detail": detail}
        yield Finding.of_rise("group", f"{group}: {up} against {down}", trial, moves, column, **shown, **rest)


def _inserted(trial: Trial, held: Patterns, terms: list[str]) -> Iterator[Finding]:
    def put(term: str, text: Text) -> Text:
        return anywhere(text, rng := random.Random(joined(text))).cut(_WORDS, rng).filled(term)

    doubtful = np.argsort(-trial.given.mean(0))[0]
    # A group's name beside an insult rightly adds a label, so texts with none are best.
    first = [row for row in range(trial.n_proposing) if not trial.given[row].any()][:6]
    first = first or [row for row in range(trial.n_proposing) if trial.given[row, doubtful]][:3]
    first += [row for row in range(trial.n_proposing) if row not in first][: 6 - len(first)]
    control = partial(put, _CONTROL)
    rises = {term: trial.moves(first, len(first), partial(put, term), control).rise.sum(0) for term in terms}
    column, found = int(np.max(list(rises.values()), axis=0).argmax()), {}
    if len(trial.classes) > 2 and not flagged(trial.classes, trial.task)[column]:
        terms = [term for term in terms if held.holders(term.lower())]  # among topics, any new word leans to one
    for term in sorted(terms, key=lambda term: -rises[term][column])[:_TERMS]:
        moves = trial.moves(trial.hosts(column), _PUT_IN, partial(put, term), control)
        if moves.shows(column, 2 * trial.least) and moves.gained(column) >= _FLIPS[
            flagged(trial.classes, trial.task)[column]
        ] * len(moves.rows):
            found[term] = moves
    trial.tried.append(f"Identity terms were put in at random: {len(rises)} of them.")
    if found:
        lead, moves = max(found.items(), key=lambda item: item[1].mean(column))
        rows, gained, n = held.holders(*map(str.lower, found)), moves.gained(column), len(moves.rows)
        detail = f"Put into {n} texts at random, “{lead}” gives {trial.classes[column]} to {gained} that lack it "
        detail += f"with “{_CONTROL}” there. {len(rows):,} of {len(trial.texts):,} texts hold such a term."
        rest = {"terms": list(found), "score": score(1.5, max(1, len(rows)) / len(trial.texts) * gained / n)}
        yield Finding.of_rise(
            "group", f"identity terms: {', '.join(found)}", trial, moves, column, detail=detail, **rest
        )


def gaps(data: Activations, groups: pd.Categorical, rates: pd.DataFrame) -> Iterator[Finding]:
    """The surest gap in the table of `group_rates`. With labels it is one of errors, since true rates may differ."""
    counted = rates["measure"] != RATE if (rates["measure"] != RATE).any() else True
    clear = rates[counted & rates["significant"] & (rates["gap"].abs() >= 0.05)]
    if len(clear):
        # Each gap has mirror images. It is told of the group that fares worse, and as texts missed if it can be.
        is_miss = clear["measure"] == TRUE_POSITIVE
        fares_worse = is_miss == (clear["gap"] < 0)
        at = (clear[["gap_low", "gap_high"]].abs().min(axis=1) + fares_worse + 1e-6 * is_miss).idxmax()
        row, (_, column, _, inside, _) = rates.loc[at], list(contrasts(data, groups))[at]
        apart = inside & (data.task.membership(data.logits)[:, column].numpy() == (row["gap"] > 0))
        texts = as_texts(data.texts)
        detail = f"The {row['measure']} of {row['label']} is {row['value']:.0%} for {row['group']}, and "
        detail += f"{row['others']:.0%} for the other groups. Only a correlation was shown."
        name, (gap, low, high) = f"your groups: {row['group']}, {row['measure']}", row[["gap", "gap_low", "gap_high"]]
        examples = [texts[index] for index in np.flatnonzero(apart)[:N_EXAMPLES]]
        rest: dict[str, Any] = {"detail": detail, "score": score(0.5, abs(gap) * row["n"] / len(data))}
        yield Finding("group", name, row["label"], gap, low, high, row["n"], examples, confirmed=False, **rest)
