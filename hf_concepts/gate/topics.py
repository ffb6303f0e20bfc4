"""Texts grouped by their words alone. Groups that follow one classifier's decisions would favour it."""

import warnings
from collections.abc import Sequence

import numpy as np
from sklearn.cluster import KMeans
from sklearn.decomposition import TruncatedSVD
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer

from ..data.arrays import Array
from ..data.duplicates import distinct_rows
from ..naming.keywords import Vocabulary, terms
from ..text.pairs import Text, joined
from ..text.texts import distinct

MIN_TEXTS = 200
_FITTED, _TEXTS_EACH, _MOST, _WIDTH = 4000, 50, 12, 20


def topics(texts: Sequence[Text], seed: int) -> tuple[list[str], Array]:
    """The topics' names, and whether each text has each, `[n, topics]`."""
    sample = [joined(text) for text in distinct(texts, seed)[:_FITTED]]
    width = min(_WIDTH, len(set().union(*map(terms, sample))) - 1)
    if len(sample) < MIN_TEXTS or width < 2:
        message = f"It takes {MIN_TEXTS} distinct texts with words to find concepts, so none are listed."
        warnings.warn(f"{message} Pass more, or explainer=.", stacklevel=3)
        return [], np.zeros((len(texts), 0), bool)
    count = min(_MOST, len(sample) // _TEXTS_EACH)
    words = TfidfVectorizer(analyzer=lambda text: sorted(terms(text)))
    steps = TruncatedSVD(width, random_state=seed), Normalizer(), KMeans(count, n_init=3, random_state=seed)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # of empty clusters, dropped below
        found = (clusters := make_pipeline(words, *steps)).fit_predict(sample)
    vocabulary, kept = Vocabulary(sample), np.unique(found)
    names = [", ".join([*vocabulary.keywords(np.flatnonzero(found == topic).tolist())][:3]) for topic in kept]
    member = clusters.predict([joined(text) for text in texts])[:, None] == kept
    return [name or "other texts" for name in names], member


def by_size(texts: Sequence[Text], are_pairs: bool) -> dict[str, Array]:
    """Masks of the shortest and the longest third. A model can trade one for the other, and keep its recall."""
    sizes = np.array([len(joined(text)) for text in texts])
    if are_pairs:
        lead = sizes[0::2] - sizes[1::2]
        ends = {
            "pairs whose chosen answer is the shorter": lead < 0,
            "pairs whose chosen answer is the longer": lead > 0,
        }
    else:
        low, high = np.quantile(sizes[distinct_rows(texts)], [1 / 3, 2 / 3]).round()
        # Where many texts are of one length, that length joins the third, which would otherwise be left empty.
        low += (sizes <= low).mean() < 2 / 3 and (sizes < low).mean() < 1 / 6
        high -= (sizes >= high).mean() < 2 / 3 and (sizes > high).mean() < 1 / 6
        ends = {
            f"texts of under {low:,.0f} characters": sizes < low,
            f"texts of over {high:,.0f} characters": sizes > high,
        }
    return {name: inside for name, inside in ends.items() if inside.any()}
