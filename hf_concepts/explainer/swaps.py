"""`hc.swap_test`, of typed terms or of findings."""

import pandas as pd

from ..classifier.classifier import ClassifierLike, as_classifier
from ..cues import swapping
from ..cues.measuring import N_TEXTS, measure
from ..cues.trial import Trial, sample_of
from ..data.counts import whole_number
from ..findings.table import cue_of, is_findings, rows_of
from ..text.terms import TermsLike
from ..text.texts import Texts, as_texts


def swap_test(
    classifier: ClassifierLike,
    texts: Texts,
    terms: TermsLike | pd.DataFrame | None = None,
    *,
    max_texts: int | None = None,
    max_words: int | None = None,
    seed: int = 42,
) -> pd.DataFrame:
    """Put each term in the same places, and measure how the prediction moves. It needs no labels.

    A text's place is its `{}`, or else where it holds one of the terms. Any other text gets the term at a random
    place between words, or at its start or end if that is where the texts have it. A text that would be truncated
    is cut to the words around its place.
    The test shows what these words do in these texts. It cannot show that a classifier is fair: it misses other
    wordings, names and dialects, and it does not know whether a word ought to matter.

    Args:
        classifier: A Hub id, a folder, a `Classifier` or a `pipeline`.
        terms: Words or phrases, such as brands or countries; by default `hc.IDENTITY_TERMS`. Or rows of
            `Explainer.findings`, which are measured as they were there.
        max_texts: How many distinct texts are sampled, 200 by default. Each is read once for each term, and once
            with none.
        max_words: Keep only so many words around the place. That is quicker, and a term then weighs more.

    Returns:
        A row for each `term` and class (`label`). `removed` is what the term adds to the class's probability in
        texts that hold it, and `added` what it adds in the others. `effect` is the larger, and `low` and `high`
        bound it at 95%. `gap`, `gap_low` and `gap_high` set the term against the mean of the other terms.
        `p_value` tests all `n` texts together, and `q_value` corrects it for the number of rows. `significant` is
        `q_value < 0.05`, and `flagged` adds that the effect is at least 0.05 either way. `rate` is the share of
        the texts that get the class with the term, and `flips` lists those that get it only with the term, most
        moved first. Its `plot()` is a matplotlib figure.
    """
    for name, count in (("max_texts", max_texts), ("max_words", max_words)):
        if count is not None:
            whole_number(name, count)
    if is_findings(terms):
        return _of_findings(classifier, texts, terms, max_texts or N_TEXTS)
    names, texts = swapping.swappable(terms), as_texts(texts)
    classifier = as_classifier(classifier)
    swap, chosen = swapping.swap_texts(
        classifier.as_texts(texts), names, max_texts or swapping.MAX_TEXTS, max_words, seed
    )
    trial, effects = swapping.swapped(classifier, swap, chosen)
    return swapping.swap_table(trial, names.names, effects, swapping.gaps(effects))


def _of_findings(classifier: ClassifierLike, texts: Texts, found: pd.DataFrame, n_texts: int) -> pd.DataFrame:
    cues = {row.name: cue for row in rows_of(found) if (cue := cue_of(row))}
    if not cues:
        raise ValueError("None of these findings has an edit. Pass those of a phrase, a group or a style.")
    classifier = as_classifier(classifier)
    trial = Trial(classifier, sample_of(classifier.as_texts(texts)))
    return swapping.swap_table(trial, list(cues), measure(trial, list(cues.values()), n_texts), None)
