"""Two versions of a classifier, side by side."""

import os
from contextlib import nullcontext
from pathlib import Path

import pandas as pd

from ..classifier.classifier import Classifier, ClassifierLike, as_classifier
from ..cues.swapping import swappable
from ..data.labels import Labels
from ..data.progress import progress
from ..files.atomic import staged_file
from ..files.hub import is_hub_id
from ..findings.rates import Groups, checked_groups
from ..gate.comparing import TOLERANCE, Diff, compare
from ..gate.readers import shared_texts
from ..gate.topics import topics
from ..gate.watching import watched_findings
from ..modeling.reading import Reading
from ..network.processes import is_main_process
from ..report.page import render
from ..text.terms import TermsLike
from ..text.texts import Texts, as_texts, is_preferences
from .explainer import Explainer


def diff(
    old: ClassifierLike,
    new: ClassifierLike,
    texts: Texts,
    labels: Labels | None = None,
    *,
    groups: Groups | None = None,
    findings: pd.DataFrame | pd.Series | str | os.PathLike[str] | None = None,
    explainer: Explainer | None = None,
    terms: TermsLike | bool | None = None,
    tolerance: float = TOLERANCE,
    out: str | os.PathLike[str] | None = None,
    seed: int = 42,
) -> Diff:
    """Whether a new classifier is worse than the old one: overall, or for a class, group, concept, term or finding.

    The result's `verdict` is "worse", "too few", "better" or "no worse". The two may differ in architecture, tokenizer,
    threshold and the order of their classes. Two reward models are compared on a table of preferences by their
    pairwise accuracy. On other texts, a score counts as high above its threshold, or else above its own mean.

    Args:
        old, new: Each a Hub id, a folder, a `Classifier` or a `pipeline`.
        labels: True labels, if known. Indices count among the classes of `old`.
        groups: A column with each row's group, such as a gender or an age, for the groups' rates and their gaps.
        findings: Findings to measure again on both: their table, one of its rows, or their file. One that is marked
            unwanted and has clearly grown makes the new classifier worse.
        explainer: The concepts to group by. By default they are topics of the texts, which favour neither model.
        terms: The terms of a swap test on both, in 64 texts cut to 24 words: by default `hc.IDENTITY_TERMS`,
            and False for no such test.
        tolerance: How much a gap or a term's effect may grow before it can count as worse.
        out: An HTML file to write the result to. It holds keywords and no texts.
    """
    preferences, texts = is_preferences(texts), as_texts(texts)
    names, watched = None if terms is False else swappable(terms), watched_findings(findings)
    if not isinstance(explainer, Explainer | None):
        raise TypeError(
            f"explainer is {explainer!r:.80}. Pass an Explainer, such as hc.Explainer.from_pretrained(name)."
        )
    if not (isinstance(tolerance, int | float) and tolerance >= 0):
        raise ValueError(f"tolerance is {tolerance!r:.80}. Give a number from 0, such as 0.05.")
    named = None if groups is None else checked_groups(groups, len(texts) // (1 + preferences))
    old, new = as_classifier(old), as_classifier(new)
    texts = shared_texts(old, new, texts)
    page = staged_file(out) if out is not None and is_main_process() else nullcontext()
    with page as stage, progress("Comparing classifiers", 2) as bar:
        if explainer is None:
            known, slices = None, topics(texts, seed)
        else:
            states = explainer.classifier.read(texts)
            known = states if explainer.classifier is old else None
            slices = explainer.concepts.names, Reading(explainer.model, states, explainer.classifier).member
        bar.update()
        result = compare(
            old,
            new,
            texts,
            labels,
            groups=named,
            slices=slices,
            terms=names,
            watched=watched,
            tolerance=tolerance,
            preferences=preferences,
            known=known,
            seed=seed,
        )
        bar.update()
        if stage is not None:
            stage.write_text(render("diff.html", diff=result, names=_names(old, new)), encoding="utf-8")
    return result


def _names(old: Classifier, new: Classifier) -> list[str]:
    """A page is handed on, so it gives only as much of two folders' paths as tells them apart."""
    places = [side.origin["id"] or "a model in memory" for side in (old, new)]
    paths = [(place,) if is_hub_id(place) else Path(place).parts for place in places]
    depth = next((depth for depth in range(1, max(map(len, paths)) + 1) if paths[0][-depth:] != paths[1][-depth:]), 1)
    names = []
    for side, path in zip((old, new), paths, strict=True):
        name = "/".join(path[-depth:])
        if side.origin["revision"] and old.origin["id"] == new.origin["id"]:
            name += f" at {side.origin['revision'][:8]}"
        names.append(name if side.threshold is None else f"{name}, with the threshold {_threshold(side.threshold)}")
    return names


def _threshold(threshold: float | dict[str, float]) -> str:
    if isinstance(threshold, dict):
        return ", ".join(f"{value:g} for {name}" for name, value in threshold.items())
    return f"{threshold:g}"
