"""Two versions of a classifier, side by side."""

import warnings

import numpy as np

from ..audit.diffing import TOLERANCE, Diff, class_order, differences
from ..audit.swapping import Swaps, swap_places, swappable
from ..classifier.classifier import Classifier, ClassifierLike, as_classifier, checked_labels
from ..data.labels import Labels
from ..data.progress import progress
from ..modeling.reading import Reading
from ..modeling.records import Concepts
from ..text.pairs import Text
from ..text.terms import TermsLike
from ..text.texts import Texts, as_texts, distinct
from .discovery import MIN_TEXTS, discover
from .explainer import Explainer

_FITTED = 4000  # texts that concepts are found on
_SWAP_TEXTS, _SWAP_WORDS = 64, 24


def diff(
    old: ClassifierLike,
    new: ClassifierLike,
    texts: Texts,
    labels: Labels | None = None,
    *,
    explainer: Explainer | None = None,
    terms: TermsLike | bool | None = None,
    tolerance: float = TOLERANCE,
    seed: int = 42,
) -> Diff:
    """Where two classifiers disagree, by concept, and with labels what the new one fixed and broke.

    They may differ in architecture, tokenizer and the order of their classes. The result's `worse` lists what got
    worse by more than chance, and is empty if nothing did. A regression head's score counts as high above its own
    mean over `texts`, and its gaps are in the score's units.

    Args:
        old, new: Each a Hub id, a folder, a `Classifier` or a `pipeline`.
        labels: True labels, if known. Indices count among the classes of `old`.
        explainer: The concepts to group by. By default they are discovered on `old`, in 200 to 4,000 texts.
        terms: The terms of a swap test on both, in 64 texts cut to 24 words: by default `hc.IDENTITY_TERMS`,
            and False for no such test.
        tolerance: How much a swap gap may widen, in probability, before it can count as worse.
    """
    texts, names = as_texts(texts), None if terms is False else swappable(terms)
    if not isinstance(explainer, Explainer | None):
        raise TypeError(
            f"explainer is {explainer!r:.80}. Pass an Explainer, such as hc.Explainer.from_pretrained(name)."
        )
    if not (isinstance(tolerance, int | float) and tolerance >= 0):
        raise ValueError(f"tolerance is {tolerance!r:.80}. Give a number from 0, such as 0.05.")
    old, new = as_classifier(old), as_classifier(new)
    order, labels = class_order(old, new), checked_labels(old, texts, labels)
    with progress("Comparing classifiers", 3) as bar:
        explainer = _discovered(old, texts, seed) if explainer is None else explainer
        bar.update()
        before = old.read(texts)
        bar.update()
        before.labels, concepts, member = labels, Concepts(), np.zeros((len(texts), 0), bool)
        if explainer is not None:
            states = before if explainer.classifier is old else explainer.classifier.read(texts)
            concepts, member = explainer.concepts, Reading(explainer.model, states, explainer.classifier).member
        swaps = None
        if names is not None:
            places = swap_places(texts, names, _SWAP_TEXTS, _SWAP_WORDS, seed)
            swaps = Swaps.run(old, places, names), Swaps.run(new, places, names)
        after = new.read(texts)
        bar.update()
    return differences(before, after, order, concepts, member, swaps, tolerance)


def _discovered(classifier: Classifier, texts: list[Text], seed: int) -> Explainer | None:
    sample = distinct(texts, seed)[:_FITTED]
    if len(sample) >= MIN_TEXTS:
        return discover(classifier, sample, seed=seed, encoder=False)
    warnings.warn(
        f"It takes {MIN_TEXTS} distinct texts to find concepts, so none are listed. Pass more, or explainer=.",
        stacklevel=3,
    )
    return None
