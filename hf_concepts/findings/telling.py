"""A measured cue as a row that a person can read: its name, its id, what it did, and examples."""

import unicodedata
from collections import Counter
from collections.abc import Container
from itertools import count
from os.path import commonprefix
from typing import Any

import numpy as np
import regex

from ..cues.cue import Group, Words
from ..cues.measuring import Effect, Moves
from ..cues.styles import Style
from ..cues.trial import Trial
from ..data.arrays import Array
from ..data.intervals import share_interval
from ..text.display import plain
from ..text.pairs import joined
from ..text.shapes import NUMBER, masked
from ..text.terms import MAX_PATTERN
from .lexicon import FEWEST_HOLDERS
from .proposing import Candidate
from .table import Finding

N_EXAMPLES = 3
_NUMBERS = regex.compile(r"\d+(?:[.,:-]\d+)*")
_NAMED = 4  # wordings in a name


def told(trial: Trial, candidate: Candidate, effect: Effect, column: int, score: float) -> Finding:
    """The row of a cue that raises the class `column`. Its `id` may still have to be made `unique`."""
    cue, stronger = candidate.cue, effect.stronger(column)
    name = candidate.name or _name(_wordings(trial, effect))
    row: dict[str, Any] = {"kind": candidate.kind, "name": name, "score": score, "cue": cue.to_dict()}
    row["id"] = cue.trait if isinstance(cue, Style) else slug(name)
    if candidate.kind == "fragile":
        return Finding(**row, **changes(trial, effect.added))
    row |= effect.figures(column) | {"label": trial.classes[column], "n": len(stronger)}
    row |= {"share": len(effect.holders) / len(trial.texts), "detail": _detail(trial, effect, column)}
    row |= {"terms": list(cue.terms) if isinstance(cue, Words) else [], "concepts": candidate.concepts}
    row["group"] = cue.group if isinstance(cue, Group) else None
    shown = effect.removed if effect.removed.gained(column).any() else stronger
    return Finding(**row, **examples(trial, shown, shown.rise[:, column]))


def changes(trial: Trial, moves: Moves) -> dict[str, Any]:
    """The fields of a finding whose effect is the share of decisions that an edit changes."""
    n_changed, n = int(moves.changed.sum()), len(moves)
    low, high = share_interval(n_changed, n)
    what = "preferences" if trial.rivals else "decisions"
    row = {
        "effect": n_changed / n,
        "low": low,
        "high": high,
        "n": n,
        "detail": f"It changed {n_changed} of {n} {what}.",
    }
    return row | examples(trial, moves, np.abs(moves.rise).max(1))


def examples(trial: Trial, moves: Moves, merit: Array) -> dict[str, Any]:
    """Texts of the user's and their edited forms: short ones whose decision changed, or else those that moved most."""
    best = np.lexsort((-merit, ~moves.changed))[: max(N_EXAMPLES, int(moves.changed.sum()))].tolist()
    best.sort(key=lambda at: (not moves.changed[at], len(joined(moves.twins[at].having))))
    twins = [moves.twins[at] for at in best[:N_EXAMPLES]]
    edited = [own.lacking if own.having == trial.afresh(trial.texts[own.row]) else own.having for own in twins]
    return {"examples": [trial.whole[twin.row] for twin in twins], "edited": edited}


def slug(name: str) -> str:
    """An id from the start of a name, in any script."""
    lead = regex.split(r"[,:] ", name)[0]
    return "-".join(regex.findall(r"\w+", lead.lower())[:_NAMED]) or "cue"


def unique(id: str, taken: Container[str]) -> str:
    return id if id not in taken else next(own for n in count(2) if (own := f"{id}-{n}") not in taken)


def _wordings(trial: Trial, effect: Effect) -> list[str]:
    """How several texts write the cue, the commonest way first. What fewer texts hold may be private."""
    cue = effect.cue
    assert isinstance(cue, Words)
    counts, spellings = Counter[str](), dict[str, str]()
    for text in (trial.texts[row] for row in effect.holders):
        own = {said.lower(): said for said in (_shape(joined(text)[start:end]) for start, end in cue.spans(text))}
        counts.update(own.keys())
        for key, said in own.items():
            spellings.setdefault(key, said)
    common = [said for said, n_texts in counts.most_common() if n_texts >= FEWEST_HOLDERS]
    # Two terms side by side are one span, which adds nothing to a name that has them both.
    return [spellings[said] for said in common if " " not in said or not set(said.split()) <= set(common)]


def _shape(span: str) -> str:
    """A span with its numbers and addresses as their shapes. An id at a host, as a message's is, keeps the host."""
    span = " ".join(span.split())
    span = span.strip(" .,") if any(map(str.isalnum, span)) else span
    return masked(_NUMBERS.sub(NUMBER, span) if "@" in span else span)


def _name(wordings: list[str]) -> str:
    """The first wordings. The words that open them all, as a template's do, are said once."""
    if not wordings:
        return "a family of rare words"
    first, *others = wordings
    named = [first]
    for words in map(str.split, others):
        n_shared = len(commonprefix([first.split()[:-1], words[:-1]]))  # noqa: RUF071
        named.append(" ".join(words[n_shared:]))
    named = list(dict.fromkeys(plain(_spoken(wording), MAX_PATTERN) for wording in named))
    return ", ".join(named[:_NAMED]) + ", …" * (len(named) > _NAMED)


def _spoken(wording: str) -> str:
    """A sign with its name, as in "full stop (.)"."""
    if any(map(str.isalnum, wording)):
        return wording
    return f"{unicodedata.name(wording[0], 'sign').lower()} ({wording[:1] if len(set(wording)) == 1 else wording})"


def _detail(trial: Trial, effect: Effect, column: int) -> str:
    sentences = [f"{len(effect.holders):,} of {len(trial.texts):,} texts have it."]
    removed, added = effect.sides.get("removed"), effect.sides.get("added")
    if trial.task.is_score:
        sign = 1 if column else -1
        for edit, moves, direction in (("Removing", removed, -sign), ("Adding", added, sign)):
            if moves:
                said = f"{edit} it changed the score by {direction * moves.test.mean[column]:+.3g}"
                reversals = f", and reversed {moves.changed.sum()} of {len(moves)} preferences"
                sentences.append(said + (reversals if trial.rivals else "") + ".")
        return " ".join(sentences)
    label = f"“{trial.classes[column]}”"
    if removed and (n := int(removed.after[:, column].sum())):
        sentences.append(f"Of {n} {label} texts, {removed.gained(column).sum()} lost that class when it was removed.")
    if added and (n := int((~added.before[:, column]).sum())):
        sentences.append(f"Adding it made {added.gained(column).sum()} of {n} other texts {label}.")
    return " ".join(sentences)
