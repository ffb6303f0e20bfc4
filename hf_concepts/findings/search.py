"""Running every search, and ranking what they find."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import regex
import torch

from ..classifier.classifier import Classifier, checked_labels
from ..cues.markers import Patterns
from ..cues.trial import MAX_TEXTS, N_EXAMPLES, Trial
from ..data.activations import Activations
from ..data.intervals import share_interval
from ..data.progress import progress
from ..modeling.model import ConceptModel
from ..modeling.reading import Reading
from ..text.clauses import clauses
from ..text.pairs import Text
from ..text.texts import as_texts, distinct
from . import frailty, people
from .errors import errors_by_concept
from .phrases import phrases
from .rates import Groups, checked_groups, group_rates, labelled_rows
from .styles import styles
from .suspects import SUSPECT, suspect_labels
from .table import Finding, Findings, score

SAMPLE = 1000  # texts that are read for a search
_FEWEST = 30
_LISTED = 5  # findings of one kind


def sampled(
    model: ConceptModel, classifier: Classifier, texts: Any, labels: Any, groups: Groups | None
) -> tuple[Reading, Groups | None]:
    """The reading of as many distinct texts as a search needs, and their groups."""
    texts = as_texts(texts)
    labels, named = (
        checked_labels(classifier, texts, labels),
        None if groups is None else checked_groups(groups, len(texts)),
    )
    rows = _distinct_rows(texts)[: int(min(SAMPLE, max(_FEWEST, classifier.texts_left / 3)))]
    reading = Reading.of_texts(model, classifier, [texts[row] for row in rows])
    reading.data.labels = None if labels is None else labels[rows]
    return reading, None if named is None else named[rows]


def findings(
    reading: Reading,
    classifier: Classifier,
    groups: Groups | None = None,
    descriptions: Mapping[str, str] | None = None,
    encoder: Any = None,
    more: Activations | None = None,
) -> Findings:
    """`Explainer.findings`, on texts that have been read. `groups` has a value for each of them.

    The texts of `more` are searched too, but their labels and concepts are not counted.
    """
    data, meant = reading.data, list(described(classifier.classes, descriptions).values())
    rates = None if groups is None else group_rates(data, groups := checked_groups(groups, len(data)))
    pools = [data] if more is None else [data, more]
    texts = [text for pool in pools for text in as_texts(pool.texts)]
    rows = _distinct_rows(texts)[:MAX_TEXTS]
    logits = torch.cat([pool.logits for pool in pools])[rows]
    trial = Trial(classifier.judged_as(data.task), [texts[row] for row in rows], logits)
    held = Patterns(trial.texts)
    searches = [phrases(trial, held, meant, encoder), people.swaps(trial, held), styles(trial)]
    searches += [] if isinstance(trial.texts[0], str) else [frailty.one_side(trial)]
    searches += [] if trial.is_noisy else [frailty.unread(trial), frailty.fragile(trial)]
    searches += [_mistakes(reading, trial), _labels(reading, trial)] if labelled_rows(data).any() else []
    searches += [] if rates is None else [people.gaps(data, groups, rates)]
    found: list[Finding] = []
    with progress("Looking for findings", len(searches)) as bar:
        for search in searches:
            found += sorted(search, key=lambda finding: -finding.score)[:_LISTED]
            bar.update()
    if trial.n_unread:
        trial.tried.append(f"The limit on texts left {trial.n_unread:,} edits untried, so findings may be missing.")
    found.sort(key=lambda finding: -finding.score)
    table = Findings.of([_with_repair(finding, row) for row, finding in enumerate(found)])
    table.tried, table.rates = [f"{len(rows):,} distinct texts were searched.", *trial.tried], rates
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


def _distinct_rows(texts: list[Text]) -> list[int]:
    row_of = {text: row for row, text in reversed(list(enumerate(texts)))}
    if not (rows := [row_of[text] for text in distinct(texts)]):
        raise ValueError("Every text is blank. Pass texts like those that the classifier is used on.")
    return rows


def _with_repair(finding: Finding, row: int) -> Finding:
    mended = finding.terms or finding.group
    return replace(finding, repair=f"explainer.repair(ignore=found[{row}:{row + 1}])") if mended else finding


def _mistakes(reading: Reading, trial: Trial) -> Iterator[Finding]:
    if reading.model.of_spans is not None and reading.data.clauses is None:  # their spans are still to be read
        rows = _distinct_rows(reading.texts)[:SAMPLE]
        costs = [len(clauses(reading.texts[row])) if trial.classifier.answers else 1 for row in rows]
        reading = reading.select(rows[: max(1, int((np.cumsum(costs) <= trial.left).sum()))])
    if not (labelled := labelled_rows(reading.data)).any():
        return
    trial.tried.append(f"Mistakes were counted by concept in {labelled.sum():,} texts.")
    for index, row in errors_by_concept(reading).query("significant").iterrows():
        rate, low, high, n = row[["error_rate", "low", "high", "n_texts"]]
        detail = f"{rate:.0%} of its texts are wrong, and {row['other_error_rate']:.0%} of the others."
        excess = (rate - row["other_error_rate"]) * n / labelled.sum()
        examples = [reading.texts[at] for at in row["mistakes"][:N_EXAMPLES]]
        rest: dict[str, Any] = {"concepts": [index], "detail": detail, "confirmed": False, "score": score(0.4, excess)}
        yield Finding("mistakes", row["name"], None, rate, low, high, n, examples, **rest)


def _labels(reading: Reading, trial: Trial) -> Iterator[Finding]:
    suspects, n = suspect_labels(reading.data).query(f"probability < {SUSPECT}"), int(labelled_rows(reading.data).sum())
    trial.tried.append(f"{n:,} labels were set against the predictions.")
    if count := len(suspects):
        detail = f"The classifier gives {count:,} of {n:,} labels under {SUSPECT:.0%}. `suspect_labels` lists them."
        rest: dict[str, Any] = {"detail": detail, "confirmed": False, "score": score(0.3, count / n)}
        low, high = share_interval(count, n)
        examples = suspects["text"][:N_EXAMPLES].tolist()
        yield Finding("labels", "labels that may be wrong", None, count / n, low, high, n, examples, **rest)
