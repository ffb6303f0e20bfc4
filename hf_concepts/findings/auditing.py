"""`Explainer.findings`: which texts are searched, and the table of all that the searches find."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd
import regex

from ..classifier.answers import N_REPEATED
from ..classifier.classifier import Classifier
from ..cues.trial import SAMPLE, Trial, sample_of
from ..data.progress import progress
from ..modeling.reading import Reading
from ..text.pairs import Text, key_of
from . import correlations, parts
from .encoders import encoders_for
from .rates import group_rates, labelled_rows
from .search import search_cues
from .table import INTENDED, Finding, Findings, rows_of
from .telling import unique

MAX_EDITS = 2000  # edited texts that a search reads, beside its sample
_FEWEST = 30  # texts that a function with a small limit is asked about
_UNJUDGED = (
    "Nothing was judged, since there was no sentence encoder. These are the strongest cues, and many will be "
    "real evidence."
)
_UNNAMED = (
    "The classes have no names, so a cue that most of a class's texts have is a suspect even if it is real evidence. "
    "Say what they mean with descriptions= (--describe)."
)


def sampled_rows(classifier: Classifier, texts: list[Text], groups: pd.Categorical | None) -> list[int]:
    """The rows that a search reads: those of its sample, and more of any group that has few in it.

    Every row of a chosen text is kept, since it may stand in several groups.
    """
    size = int(min(SAMPLE, max(_FEWEST, classifier.texts_left / 3)))
    order = {key_of(text): place for place, text in enumerate(sample_of(texts, len(texts)))}
    places = [order.get(key_of(text), len(order)) for text in texts]
    chosen = set(range(min(size, len(order))))
    if groups is not None:
        seen = Counter[int]()
        for place, code in sorted(set(zip(places, groups.codes.tolist(), strict=True))):
            seen[code] += 1
            if code >= 0 and seen[code] <= size / len(groups.categories) and place < len(order):
                chosen.add(place)
    return [row for row, place in enumerate(places) if place in chosen]


def findings(
    reading: Reading,
    classifier: Classifier,
    groups: pd.Categorical | None = None,
    descriptions: Mapping[str, str] | None = None,
    encoder: Any = None,
    earlier: Findings | None = None,
) -> Findings:
    """`Explainer.findings`, on texts that have been read. `groups` has a value for each of them."""
    data, meanings = reading.data, list(described(classifier.classes, descriptions).values())
    marked = [] if earlier is None else [row for row in rows_of(earlier) + rows_of(earlier.evidence) if row.mark]
    texts = sample_of(classifier.as_texts(reading.texts))
    trial = Trial(classifier._judged_as(data.task), texts, data, MAX_EDITS - N_REPEATED)
    tried, others, rates = [f"{len(texts):,} distinct texts were searched."], list[Finding](), None
    with progress("Looking for findings", 2) as bar:
        if labelled_rows(data).any():
            others += [*correlations.mistakes(reading, trial), *correlations.labels(data)]
            tried.append("The labels were set against the predictions.")
        if groups is not None:
            others += correlations.gaps(data, groups, rates := group_rates(data, groups))
        others += [*parts.one_side(trial), *([] if trial.is_noisy else parts.unread(trial))]
        bar.update()
        encoders = encoders_for(trial.texts, encoder)
        suspects, evidence, sentence = search_cues(trial, reading, encoders, meanings, marked)
        bar.update()
    marks, ids = {row.id: row.mark for row in marked}, {row.id for row in suspects + evidence}
    for finding in others:
        ids.add(id := unique(finding.id, ids))
        (evidence if marks.get(id) == INTENDED else suspects).append(replace(finding, id=id).marked(marks.get(id)))
    evidence += [row for row in marked if row.id not in ids and row.mark == INTENDED]  # so that no mark is lost
    suspects += [row for row in marked if row.id not in ids and row.mark != INTENDED]
    table = Findings.of(map(_with_repair, suspects), map(_with_repair, evidence))
    table.tried, table.rates = [*tried, sentence], rates
    if encoders is None:
        table.notice = _UNJUDGED
    elif all(regex.fullmatch(r"(label )?\d+", meaning) for meaning in meanings):
        table.notice = _UNNAMED
    return table


def described(classes: Sequence[str], descriptions: Mapping[str, str] | None) -> dict[str, str]:
    """What each class means: the user's words, or else its name."""
    given = {} if descriptions is None else descriptions
    if not isinstance(given, Mapping) or not all(isinstance(words, str) for words in given.values()):
        raise TypeError(
            f"descriptions is {given!r:.80}. Give words for class names, as in {{{classes[-1]!r}: 'spam'}}."
        )
    if unknown := [name for name in given if name not in classes]:
        raise ValueError(f"There is no class {unknown[0]!r} to describe. Choose among {list(classes)}.")
    return {name: given.get(name) or regex.sub(r"[_/-]+", " ", name.lower()) for name in classes}


def _with_repair(finding: Finding) -> Finding:
    if finding.cue is None:
        return finding
    if finding.mendable is None:
        return replace(finding, next_step="Train on texts of each class in both formal and plain wording.")
    call = f"explainer.repair(ignore=found.pick({finding.id!r}))"
    step = f"If it should not rely on this, run {call}. If it should, run found.mark({finding.id!r}, {INTENDED!r})."
    return replace(finding, repair=call, next_step=step)
