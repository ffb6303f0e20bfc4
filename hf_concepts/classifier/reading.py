"""From a classifier and texts to `Activations`, by way of memory or the cache."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..data.activations import Activations
from ..data.agreement import warn_of_mixed_up_labels
from ..data.cache import DiskStore, MemoryStore, cache_key
from ..data.labels import match_labels
from ..data.task import Task
from ..data.texts import Text, as_texts
from .extraction import check_rounding, extract
from .site import as_attached, is_edited


def read_siblings(
    classifiers: list[Any], texts: Any, labels: Any, cache_dir: Any, attached: bool = False
) -> list[Activations]:
    """The activations of siblings, from one pass."""
    first, texts = classifiers[0], as_texts(texts)
    labels = checked_labels(first, texts, labels)
    stores: list[MemoryStore | DiskStore] = []
    if cache_dir is not None and attached and is_edited(first.model):
        raise ValueError("An edit is attached to the model, and would be cached as its own logits. Remove it first.")
    identity = {} if cache_dir is None else first.identity()
    for classifier in classifiers:
        classifier._checked(texts)
        shape = len(texts), classifier.site.width, classifier.n_outputs
        if cache_dir is None:
            stores.append(MemoryStore(*shape))
        else:
            stores.append(DiskStore(Path(cache_dir) / cache_key(texts, identity | {"layer": classifier.layer}), *shape))
    with as_attached(attached):
        extract(first.runner, [classifier.site for classifier in classifiers], texts, stores)
    results = []
    for classifier, store in zip(classifiers, stores, strict=True):
        hidden, logits, n_truncated = store.read()
        known = {"classes": first.classes, "task": first.task, "source": classifier.source}
        results.append(Activations(hidden, logits, texts, n_truncated=n_truncated, **known))
        results[-1].labels = labels
    with as_attached(attached):
        check_rounding(first.runner, first.site, results[0])
    first.warn_of_truncation(n_truncated, len(texts))
    warn_of_mixed_up_labels(results[0])
    return results


def checked_labels(classifier: Any, texts: Sequence[Text], labels: Any) -> Any:
    """`labels` matched to the classifier's classes, before any slow work; None stays None."""
    if labels is None:
        return None
    if classifier.task.is_score:
        warnings.warn("This model gives a score and no class, so the labels are left out.", stacklevel=4)
        return None
    matched = match_labels(labels, classifier.classes, classifier.task is Task.MULTI_LABEL)
    if len(matched) != len(texts):
        raise ValueError(f"There are {len(matched)} labels for {len(texts)} texts. Give one for each, or none.")
    return matched
