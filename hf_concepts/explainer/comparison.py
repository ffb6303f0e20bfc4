"""Several methods, or several layers, on one split of one pass over the texts."""

import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ..classifier.classifier import Classifier, ClassifierLike, as_classifier, checked_labels
from ..data.agreement import warn_of_mixed_up_labels
from ..data.labels import Labels
from ..data.progress import progress
from ..data.things import Table, known_things
from ..modeling.auto import method_named
from ..network.anatomy import core_of
from ..network.autocast import without_autocast
from ..network.processes import Device
from ..scoring.scores import embeddings_for
from ..scoring.similarity import Encoder
from ..text.pairs import Text
from ..text.texts import Texts, split_rows
from .discovery import enough_texts, inputs_named, read_split, ready_encoder
from .fitting import check_size, configure
from .results import CONTROL, Comparison
from .runs import Bench, Entry, Run

__all__ = ["Comparison", "compare", "sweep_layers"]

# The published 20,000 steps can take half an hour on a CPU, so the default takes a tenth, at ten times the rate.
_SHORT_PAPER = {"preset": "paper", "steps": 2000, "learning_rate": 5e-4, "final_learning_rate": 5e-6}
QUICK: tuple[str | dict[str, Any], ...] = (
    "classifsae",
    {"method": "classifsae", "preset": "fast"},
    {"method": "classifsae", "name": "classifsae (preset=paper, short)"} | _SHORT_PAPER,
    "ica",
    "kmeans",
)
THROUGH_THE_TAIL = ("conceptshap", "hiconcept")
# Their published schedule on AG News: 100 epochs of 120,000 texts.
_FULL_STEPS, _FULL_TEXTS = 93_700, 120_000
_SHORT_SCHEDULE = (
    "This schedule can understate the flip rates several times over, so do not rank by them. For the "
    "published schedule, pass {'method': ..., 'steps': 93700} (--method hiconcept:steps=93700)."
)
_NOT_THE_PAPER = (
    "This is a tenth of the published steps at ten times the rate, so do not cite its scores as the paper's. For "
    "the whole recipe, pass {'method': 'classifsae', 'preset': 'paper'} (--method classifsae:preset=paper)."
)


def compare(
    classifier: ClassifierLike,
    texts: Texts,
    labels: Labels | None = None,
    methods: Sequence[str | Mapping[str, Any]] | None = None,
    seeds: Sequence[int] = (42,),
    *,
    n_concepts: int | None = None,
    layer: int | str | None = None,
    held_out: float = 0.2,
    encoder: Encoder | None = None,
    context: bool = True,
    truth: Table | None = None,
    cache_dir: str | os.PathLike[str] | None = None,
    device: Device | None = None,
) -> Comparison:
    """Fit several methods on the same texts, and score them and a random control on the same held-out ones.

    The other arguments are those of `discover`, and `context` and `truth` are those of `score`.

    Args:
        methods: Names, or dicts of a "method", its options and perhaps a "name" for its row, as in
            `{"method": "classifsae", "preset": "paper"}`. A preset that is not given is that of `discover`. By
            default ClassifSAE with each preset, the paper's on a short schedule, then ICA and k-means, and where
            only the head follows the layer also ConceptSHAP and HI-Concept.
        seeds: Each method is fitted once with each. With two or more, stability is measured.
        n_concepts: For the methods that are not given their own. By default 20, or two for each predicted class.
    """
    texts, named = enough_texts(texts), inputs_named(texts, encoder)
    seeds = _distinct("seeds", seeds, "[0, 1, 2]")
    entries = None if methods is None else _entries(methods)
    classifier = as_classifier(classifier, layer, device=device)
    if entries is None:
        through = classifier.site.final and classifier._is_differentiable
        entries = _entries([*QUICK, *(THROUGH_THE_TAIL if through else ())])
    entries = [
        entry.with_defaults(n_concepts=n_concepts, preset=method_named(entry.method).config_class.discover_preset)
        for entry in entries
    ]
    fitted, scored = split_rows(texts, held_out)
    for entry in entries:
        _check(classifier, entry, seeds, len(fitted), context)
    truth = None if truth is None else known_things(truth, len(texts)).iloc[scored]
    with progress("Comparing methods", 1 + len(entries)) as bar, without_autocast():
        sides = read_split(classifier, texts, labels, held_out, encoder, cache_dir, device)
        bar.update()
        bench = Bench(classifier, *sides[:3], context, named=named, truth=truth, cache_dir=cache_dir, device=device)
        runs = []
        for entry in entries:
            runs += bench.run(entry, seeds)
            bar.update()
    return _finished(runs, classifier, len(fitted), context)


def sweep_layers(
    classifier: ClassifierLike,
    texts: Texts,
    labels: Labels | None = None,
    layers: Sequence[int | str] | None = None,
    method: str = "classifsae",
    seeds: Sequence[int] = (42,),
    *,
    held_out: float = 0.2,
    encoder: Encoder | None = None,
    context: bool = True,
    cache_dir: str | os.PathLike[str] | None = None,
    **options: Any,
) -> Comparison:
    """Fit and score one method at each of `layers`, by default at every block. Its rows are "layer 0" and so on.

    The states of all the layers are held at once; `cache_dir` keeps them on disk. The other arguments are
    those of `compare`, and `options` are the method's. The default preset is that of `fit`, since "reasons" reads
    the clauses again for each layer.
    """
    texts, named = enough_texts(texts), inputs_named(texts, encoder)
    seeds = _distinct("seeds", seeds, "[0, 1, 2]")
    entry = Entry.of(options | {"method": method})
    classifier = as_classifier(classifier)
    if layers is None:
        layers = range(len(classifier.at(-1).site.upstream))
    siblings = [classifier.at(layer) for layer in _distinct("layers", layers, "[0, 2, -1]")]
    _distinct("layers", [sibling.layer for sibling in siblings], "[0, 2, -1]")  # -1 may be another's name
    sides = split_rows(texts, held_out)
    for sibling in siblings:
        _check(sibling, entry, seeds, len(sides[0]), context)
    runs = []
    with progress("Comparing layers", len(siblings)) as bar, without_autocast():
        for bench in _benches(siblings, texts, labels, sides, encoder, cache_dir):
            at_layer = replace(entry, name=f"layer {bench.classifier.layer}")
            runs += replace(bench, context=context, named=named, cache_dir=cache_dir).run(at_layer, seeds)
            bar.update()
    return _finished(runs, classifier, len(sides[0]), context)


def _benches(
    siblings: list[Classifier],
    texts: list[Text],
    labels: Any,
    sides: tuple[list[int], list[int]],
    encoder: Any,
    cache_dir: Any,
) -> Iterable[Bench]:
    """What `read_split` reads, for each of the siblings' layers in one pass."""
    first, layers = siblings[0], [sibling.layer for sibling in siblings]
    labels = checked_labels(first, texts, labels)
    encoder = ready_encoder(encoder, len(texts), sides[1], first)
    states, embeddings = first.activations_at(layers, texts, cache_dir=cache_dir, attached=False), None
    for sibling in siblings:
        data = states.pop(sibling.layer)
        data.labels = labels
        if sibling is first:
            warn_of_mixed_up_labels(data)
        train, test = (data.select(rows) for rows in sides)
        embeddings = embeddings_for(test, encoder) if embeddings is None else embeddings
        yield Bench(sibling, train, test, False if embeddings is None else embeddings)


def _distinct(name: str, values: Any, example: str) -> list[Any]:
    if isinstance(values, str | Mapping) or not isinstance(values, Iterable):
        raise TypeError(f"{name} is {values!r:.80}. Pass a list, such as {example}.")
    values = list(values)
    if not values or any(value in values[:place] for place, value in enumerate(values)):
        raise ValueError(f"{name} is {values!r:.200}. Give at least one, and none twice, as in {example}.")
    return values


def _entries(methods: Any) -> list[Entry]:
    entries = [Entry.of(given) for given in _distinct("methods", methods, "['classifsae', 'ica']")]
    names = [entry.name for entry in entries]
    for entry in entries:
        method_named(entry.method).config_class.check_names(entry.options)
        if names.count(entry.name) > 1 or entry.name.startswith(CONTROL):
            raise ValueError(f"The name {entry.name!r} is taken. Give that method another, as its 'name'.")
    return entries


def _check(classifier: Classifier, entry: Entry, seeds: list[int], n_train: int, context: bool) -> None:
    """Raise now whatever the settings would raise after the texts are read."""
    for seed in seeds:
        config = configure(
            entry.method, classifier.site.width, classifier.n_outputs, classifier.task, seed, entry.options
        )
        check_size(n_train, config.n_concepts)
    if method_named(entry.method).needs_tail or not context:
        classifier.tail()


def _finished(runs: list[Run], classifier: Classifier, n_train: int, context: bool) -> Comparison:
    name = classifier.origin["id"] or type(core_of(classifier.model)).__name__
    for run in runs:
        if run.method in THROUGH_THE_TAIL:
            steps = run.options["steps"]
            if n_train < _FULL_TEXTS if steps is None else steps < _FULL_STEPS:
                run.warnings.append(_SHORT_SCHEDULE)
        elif _SHORT_PAPER.items() <= run.options.items():
            run.warnings.append(_NOT_THE_PAPER)
    comparison = Comparison(runs, name, n_train, context)
    for message in comparison.warnings:
        warnings.warn(message, stacklevel=3)
    return comparison
