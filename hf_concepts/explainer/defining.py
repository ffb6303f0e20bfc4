"""Concepts of the user's own: from words, from examples, or from the columns of a table."""

import os
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from sklearn.metrics import roc_auc_score
from torch import Tensor

from ..classifier.classifier import Classifier, ClassifierLike, as_classifier
from ..classifier.passages import read_clauses
from ..data.activations import Activations, Clauses
from ..data.labels import Labels
from ..data.progress import progress
from ..data.things import Table, known_things
from ..methods.spans import detectors
from ..methods.spans.defined import DefinedConfig, DefinedModel
from ..modeling.reading import Reading, clauses_of, sample_rows
from ..modeling.records import DETECTABLE
from ..naming.describing import describe_spans
from ..scoring.similarity import Encoder
from ..text.pairs import Text, parts, with_part
from ..text.terms import Terms
from ..text.texts import Texts, as_texts, rows_in_file, split_rows
from .assessing import assess
from .discovery import inputs_named, read_split
from .explainer import Explainer

MIN_TEXTS = 50
MAX_DEFINED, MAX_EXAMPLES = 500, 1000

_FEWEST = 3  # held-out texts with a concept, and without it, to measure its detection
_FOLDS = 3


def define(
    classifier: ClassifierLike,
    texts: Texts,
    labels: Labels | None = None,
    *,
    words: Mapping[str, Any] | None = None,
    examples: Mapping[str, Any] | None = None,
    columns: Table | None = None,
    layer: int | str | None = None,
    held_out: float = 0.2,
    encoder: Encoder = False,
    cache_dir: str | os.PathLike[str] | None = None,
) -> Explainer:
    """An `Explainer` whose concepts are yours. Each gets a detector of clauses, fitted on `texts`.

    A concept's `detection` says how well it is found in held-out texts, and one that is not found well warns.

    Args:
        words: By name, words or phrases. A clause has the concept if it holds one, or reads like those that do.
        examples: By name, a few short texts that say it. Five or more work best. A name may have words too.
        columns: A table with a row for each text. A Boolean column is one concept of that name, and any other is
            a concept `column=value` for each value. A missing cell means that nobody knows.
        encoder: A sentence encoder, if ConceptSim is wanted. The other arguments are those of `discover`.
    """
    texts, named, in_file = as_texts(texts), inputs_named(texts, encoder), rows_in_file(texts)
    if len(texts) < MIN_TEXTS:
        raise ValueError(f"{len(texts)} texts are too few to define concepts on. Pass at least {MIN_TEXTS}.")
    words, examples = _named(words, "words"), _named(examples, "examples")
    things = None if columns is None else known_things(columns, len(texts))
    names = [*(words | examples), *([] if things is None else things.columns)]
    _check_names(names)
    known = torch.full((len(texts), len(names)), torch.nan)
    groups: dict[str, list[int]] = {}
    if things is not None:
        known[:, -things.shape[1] :] = torch.tensor(things.to_numpy("float32", na_value=float("nan")))
        groups = {column: list(map(names.index, own)) for column, own in things.attrs["columns"].items()}
    spelt = [Terms(words[name]).names if name in words else [] for name in names]
    classifier = as_classifier(classifier, layer)
    texts = classifier.as_texts(texts)
    with progress("Defining concepts", 3) as bar:
        train, test, embeddings, _ = read_split(classifier, texts, labels, held_out, encoder, cache_dir, None, in_file)
        bar.update()
        shown = {names.index(name): _example_clauses(classifier, own, texts[0]) for name, own in examples.items()}
        shape = {"hidden_size": classifier.site.width, "n_outputs": classifier.n_outputs, "task": train.task.value}
        config = DefinedConfig(**shape, n_concepts=len(names), words=spelt, columns=groups, source=train.source)
        fitted, scored = split_rows(texts, held_out)
        rows, is_all = sample_rows([texts[row] for row in fitted], keep=~known[fitted].isnan().all(1))
        if is_all:
            clauses_of(train, classifier, cache_dir)
        sample, model = train.select(rows), DefinedModel(config).eval()
        clauses_of(sample, classifier, cache_dir)
        detectors.learn(model, sample, known[fitted][rows], shown)
        bar.update()
        clauses_of(test, classifier, cache_dir)
        found = _detection(model, sample, test, known[scored], shown)
        model.set_concepts(
            describe_spans(Reading(model, sample)).having(name=names, named_by=["user"] * len(names), detection=found)
        )
        assess(model, classifier, train, test, embeddings, cache_dir, named)
        bar.update()
    _warn(model)
    return Explainer(
        model, classifier, train=train, held_out=test, embeddings=None if embeddings is False else embeddings
    )


def _named(given: Mapping[str, Any] | None, kind: str) -> dict[str, list[Any]]:
    if given is not None and not isinstance(given, Mapping):
        raise TypeError(f"{kind} is {given!r:.60}. Give them by the concept's name, as in {{'price': [...]}}.")
    named = {name: [own] if isinstance(own, str) else list(own) for name, own in (given or {}).items()}
    for name, own in named.items():
        if not 0 < len(own) <= MAX_EXAMPLES:
            raise ValueError(f"{name!r} has {len(own):,} {kind}. Give 1 to {MAX_EXAMPLES:,}.")
        if kind == "words" and not all(isinstance(word, str) for word in own):
            raise TypeError(f"The words of {name!r} must be strings. For a pattern, pass its matches as a column.")
    return named


def _check_names(names: Sequence[Any]) -> None:
    if not 0 < len(names) <= MAX_DEFINED:
        raise ValueError(f"That is {len(names):,} concepts. Give 1 to {MAX_DEFINED}, as words, examples or columns.")
    for name in names:
        if not isinstance(name, str) or not name.strip() or names.count(name) > 1:
            raise ValueError(f"{name!r:.60} cannot name a concept. Give each a name of its own, as text.")


def _example_clauses(classifier: Classifier, examples: list[Any], like: Text) -> Clauses:
    texts = classifier.as_texts(examples)
    if isinstance(texts[0], str) and not isinstance(like, str):  # a clause is read beside the other sides
        start = parts(like)[-1][0]
        texts = [with_part(like, start, str(text)) for text in texts]
        clauses = read_clauses(classifier, texts)
        clauses = clauses.chosen((clauses.spans[:, 0] >= start).nonzero()[:, 0])
    else:
        clauses = read_clauses(classifier, texts)
    if len(clauses.rows.unique()) < len(texts):
        raise ValueError(f"Among the examples {examples!r:.80} is one that says nothing. Leave it out.")
    return clauses


def _detection(
    model: DefinedModel, train: Activations, test: Activations, known: Tensor, examples: dict[int, Clauses]
) -> list[float | None]:
    """The AUC on held-out texts: against the table, against the words, or of examples that the fit left out.

    The words themselves play no part in finding them, since that could not fail.
    """
    clauses = test.clauses
    assert clauses is not None and model.of_spans is not None
    codes = model.of_spans.of_texts(clauses.rows, model.detect(clauses), len(test))
    worded = clauses.largest(model.worded(clauses).float(), len(test))
    found: list[float | None] = []
    for index, words in enumerate(model.config.words):
        has = worded[:, index] if words else known[:, index]
        has, values = has[~has.isnan()], codes[~has.isnan(), index]
        if _FEWEST <= has.sum() <= len(has) - _FEWEST:
            found.append(round(float(roc_auc_score(has, values)), 4))
        else:
            found.append(_left_out(model, train, test, examples[index]) if index in examples else None)
    return found


def _left_out(model: DefinedModel, train: Activations, test: Activations, examples: Clauses) -> float | None:
    """The share of held-out texts that an example outranks, under a detector fitted on the other examples.

    Some of those texts have the concept too, so this understates the AUC of a common one.
    """
    clauses = test.clauses
    assert clauses is not None
    numbers, ranks = torch.arange(int(examples.rows[-1]) + 1), []
    if len(numbers) < _FEWEST:
        return None
    shape = {key: getattr(model.config, key) for key in ("hidden_size", "n_outputs", "task")}
    for fold in range(_FOLDS):
        trial, out = DefinedModel(DefinedConfig(**shape, n_concepts=1)), numbers % _FOLDS == fold
        detectors.learn(trial, train, torch.full((len(train), 1), torch.nan), {0: examples.of_rows(numbers[~out])})
        own, others = examples.largest(trial.detect(examples), len(numbers))[out], trial.detect(clauses)
        ranks.append((own > clauses.largest(others, len(test)).T).float().mean(1))
    return round(float(torch.cat(ranks).mean()), 4)


def _warn(model: DefinedModel) -> None:
    for concept in model.concepts:
        if concept.detection is None:
            problem = "Too few texts have it, or lack it, to tell whether it can be detected"
        elif concept.detection < DETECTABLE or not concept.alive:
            problem = (
                f"It cannot be detected well: its AUC on held-out texts is {concept.detection:.2f}, where chance is "
                f"0.5, and it is found in {concept.activation_rate:.0%} of the texts"
            )
        else:
            continue
        advice = "Do not trust its effects until you have read its examples; more words, examples or texts may help"
        warnings.warn(f"{concept.name!r}: {problem}. {advice}.", stacklevel=3)
