"""Reading the spans that a fit takes, and choosing between words and clauses by the concepts that each gives."""

import logging
import warnings
from collections.abc import Sequence

import numpy as np
import torch
from sklearn.linear_model import Ridge
from sklearn.model_selection import cross_val_predict

from ..classifier.classifier import Classifier
from ..data.activations import Activations
from ..data.arrays import Array
from ..data.task import Task
from ..methods.spans.subjects import SubjectReader, trial_reader
from ..modeling.interfaces import SpanConcepts
from ..modeling.reading import Folder, Spans, affordable, clauses_of, sample_rows
from ..naming.keywords import CommonWords
from ..naming.names import masked_spans, span_names
from ..network.processes import from_main
from ..spans.calibration import calibrated
from ..spans.finder import SpanFinder
from ..spans.passes import read_with_spans
from ..text.pairs import Text, joined

logger = logging.getLogger(__name__)

_TRIAL_TEXTS, _FOLDS = 2000, 5
_LEAD, _LEAD_OVER_SUBJECTS = -2, 1  # the lead that words need, in standard errors


def read_for_fit(
    classifier: Classifier, finders: Sequence[SpanFinder], texts: list[Text], cache_dir: Folder | None
) -> tuple[Activations, Activations]:
    """The activations of all the texts, and of those that a fit takes, which hold the better finder's spans."""
    rows, is_all = sample_rows(texts)
    wanted = torch.full((len(texts),), is_all).index_fill(0, rows, True)
    data, found = read_with_spans(classifier, finders, texts, None, cache_dir, wanted)
    data.clauses = found[0]
    if len(found) > 1:
        by_clause = data.select(rows[:_TRIAL_TEXTS])
        by_word = data.select(rows[:_TRIAL_TEXTS])
        by_word.clauses = found[1].of_rows(rows[:_TRIAL_TEXTS])
        if from_main(words_are_better(by_clause, by_word)):
            data.clauses = found[1]
    if is_all:
        return data, data
    sample, data.clauses = data.select(rows), None
    return data, sample


def clause_sample(data: Activations, classifier: object, cache_dir: Folder | None, grain: str | None) -> Activations:
    """The texts of `sample_rows` with the spans to fit on. If they are all of its texts, `data` keeps its spans too."""
    if data.texts is None:
        raise ValueError("This takes the texts. Put them in the Activations.")
    finder, finders = None if data.clauses is None else data.clauses.finder, []
    if isinstance(classifier, Classifier):
        finders = calibrated(classifier, data.texts, cache_dir, finder, grain)
        finder = finders[0] if finders else None
    if grain not in (None, "clause" if finder is None else finder.settings.grain):
        raise ValueError(f"grain={grain!r} takes a classifier with a gradient, that reads a text in one pass.")
    rows, is_all = sample_rows(data.texts)
    within = affordable(data, rows, classifier)
    read = data if is_all and len(within) == len(rows) else data.select(within)
    if isinstance(classifier, Classifier) and len(finders) > 1:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".* texts were truncated")  # as was said when `data` was read
            read.clauses = read_for_fit(classifier, finders, read.texts or [], cache_dir)[0].clauses
    else:
        clauses_of(read, classifier, cache_dir, finder)
    return data.select(within) if read is data else read


def words_are_better(by_clause: Activations, by_word: Activations) -> bool:
    """Whether the concepts of words predict the classifier's logits better than those of clauses, on the same texts.

    Words point more exactly, so they win a near tie, unless clauses add subjects that are both praised and blamed.
    """
    if by_word.clauses is None or len({word.casefold() for word in by_word.clauses.texts}) < 2:
        return False
    public = CommonWords(map(joined, by_clause.texts or []))
    clause_reader = trial_reader(by_clause)
    of_clauses, of_words = _errors(by_clause, clause_reader, public), _errors(by_word, trial_reader(by_word), public)
    gains = of_clauses - of_words
    logger.info("Concepts miss %.3g of the logits as clauses, and %.3g as words.", of_clauses.mean(), of_words.mean())
    # In a multi-label task the other side of a subject is "no label", for which nothing speaks.
    adds_subjects = clause_reader.shares_subjects and not by_clause.task.is_multi_label
    least = _LEAD_OVER_SUBJECTS if adds_subjects else _LEAD
    return bool(gains.mean() > least * gains.std() / len(gains) ** 0.5)


def _errors(data: Activations, reader: SubjectReader, public: CommonWords) -> Array:
    """Each text's cross-validated squared error, when its logits are predicted from which concepts it has.

    Only the concepts that get a name count, since a user learns nothing from the others.
    """
    assert data.clauses is not None and data.texts is not None
    spans = Spans.of(data.clauses, reader(data.clauses), SpanConcepts(reader))
    sides = spans.sides(data.task, spans.class_shares(data.task))
    names = span_names(masked_spans(spans, data.texts), sides, public)
    is_named = torch.tensor([bool(name) for name in names])
    has = data.clauses.largest((spans.holds & is_named).double(), len(data))
    logits = data.logits.double()
    if data.task == Task.SINGLE_LABEL:
        logits = logits - logits.mean(1, keepdim=True)  # what all classes share decides nothing
    predicted = cross_val_predict(Ridge(), has.numpy(), logits.numpy(), cv=min(_FOLDS, len(data)))
    return np.asarray(np.square(predicted.reshape(logits.shape) - logits.numpy()).sum(1))
