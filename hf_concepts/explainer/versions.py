"""Two versions of a classifier, side by side."""

import os
from contextlib import nullcontext
from pathlib import Path

from ..classifier.classifier import Classifier, ClassifierLike, as_classifier, checked_labels
from ..cues.swapping import swap_texts, swappable, swapped
from ..data.labels import Labels
from ..data.progress import progress
from ..files.atomic import staged_file
from ..files.hub import is_hub_id
from ..findings.rates import Groups, checked_groups
from ..gate.diffing import TOLERANCE, Diff, Swaps, class_order, differences
from ..gate.topics import topics
from ..modeling.reading import Reading
from ..network.processes import is_main_process
from ..report.page import render
from ..text.terms import TermsLike
from ..text.texts import Texts, as_texts
from .explainer import Explainer

_SWAP_TEXTS, _SWAP_WORDS = 64, 24


def diff(
    old: ClassifierLike,
    new: ClassifierLike,
    texts: Texts,
    labels: Labels | None = None,
    *,
    groups: Groups | None = None,
    explainer: Explainer | None = None,
    terms: TermsLike | bool | None = None,
    tolerance: float = TOLERANCE,
    out: str | os.PathLike[str] | None = None,
    seed: int = 42,
) -> Diff:
    """Where two classifiers disagree, by class, group, concept and term, and what the new one fixed and broke.

    They may differ in architecture, tokenizer and the order of their classes. The result's `worse` lists what got
    worse by more than chance, and is empty if nothing did. A regression head's score counts as high above its own
    mean over `texts`, and its gaps are in the score's units.

    Args:
        old, new: Each a Hub id, a folder, a `Classifier` or a `pipeline`.
        labels: True labels, if known. Indices count among the classes of `old`.
        groups: A column with each text's group, such as a gender, for the groups' rates and their gaps.
        explainer: The concepts to group by. By default they are topics of the texts, which favour neither model.
        terms: The terms of a swap test on both, in 64 texts cut to 24 words: by default `hc.IDENTITY_TERMS`,
            and False for no such test.
        tolerance: How much a gap or a term's effect may grow before it can count as worse.
        out: An HTML file to write the result to. It holds keywords and no texts.
    """
    texts, names = as_texts(texts), None if terms is False else swappable(terms)
    if not isinstance(explainer, Explainer | None):
        raise TypeError(
            f"explainer is {explainer!r:.80}. Pass an Explainer, such as hc.Explainer.from_pretrained(name)."
        )
    if not (isinstance(tolerance, int | float) and tolerance >= 0):
        raise ValueError(f"tolerance is {tolerance!r:.80}. Give a number from 0, such as 0.05.")
    named = None if groups is None else checked_groups(groups, len(texts))
    old, new = as_classifier(old), as_classifier(new)
    order, labels = class_order(old, new), checked_labels(old, texts, labels)
    page = staged_file(out) if out is not None and is_main_process() else nullcontext()
    with page as stage, progress("Comparing classifiers", 2) as bar:
        before = old.read(texts)
        before.labels = labels
        if explainer is None:
            concepts, member = topics(texts, seed)
        else:
            states = before if explainer.classifier is old else explainer.classifier.read(texts)
            concepts, member = explainer.concepts.names, Reading(explainer.model, states, explainer.classifier).member
        bar.update()
        swaps = None
        if names is not None:
            trial, effects = swapped(old, *swap_texts(texts, names, _SWAP_TEXTS, _SWAP_WORDS, seed))
            other = trial.with_classifier(new)
            swaps = Swaps(trial, effects), Swaps(other, [effect.on(other) for effect in effects])
        result = differences(before, new.read(texts), order, concepts, member, swaps, tolerance, named)
        bar.update()
        if stage is not None:
            stage.write_text(render("diff.html", diff=result, names=[_name(old), _name(new)]), encoding="utf-8")
    return result


def _name(classifier: Classifier) -> str:
    """A page is handed on, so it names a folder without its path."""
    name = classifier.origin["id"] or "a model in memory"
    return str(name if is_hub_id(name) else Path(name).name)
