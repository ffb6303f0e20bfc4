"""The whole job in one call: extract, fit, name and score."""

import os
import warnings
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor, tensor

from ..classifier.classifier import Classifier, ClassifierLike, as_classifier, checked_labels
from ..data.activations import Activations
from ..data.agreement import warn_of_mixed_up_labels
from ..data.labels import Labels
from ..data.progress import progress
from ..data.task import Task
from ..modeling.auto import method_named
from ..modeling.config import ConceptConfig
from ..network.autocast import without_autocast
from ..network.processes import Device, from_main
from ..scoring.scores import embeddings_for
from ..scoring.similarity import DEFAULT_ENCODER, Encoder, encoder_name, load_encoder, unit_rows
from ..spans.calibration import calibrated
from ..spans.passes import read_with_spans
from ..text.pairs import Text, is_blank
from ..text.texts import Texts, as_texts, dataset_name, is_preferences, rows_in_file, split_rows
from .assessing import assess
from .explainer import Explainer
from .fitting import check_size, configure, fit
from .grain import read_for_fit

MIN_TEXTS = 200


class Split(NamedTuple):
    """`embeddings` is the `encoder` argument that scores `test`. `sample` is as much of `train` as a fit needs."""

    train: Activations
    test: Activations
    embeddings: Any
    sample: Activations


def discover(
    classifier: ClassifierLike,
    texts: Texts,
    labels: Labels | None = None,
    method: str = "classifsae",
    n_concepts: int | None = None,
    layer: int | str | None = None,
    seed: int = 42,
    *,
    held_out: float = 0.2,
    encoder: Encoder | None = None,
    cache_dir: str | os.PathLike[str] | None = None,
    device: Device | None = None,
    **options: Any,
) -> Explainer:
    """Find the concepts that a classifier decides by, and score them on texts held out from the fit.

    Args:
        classifier: A Hub id, a folder, a `Classifier` or a `pipeline`.
        texts: At least 200 texts, pairs or chats, like those the classifier is used on; or a table of preferences.
        labels: True labels, if known. They serve to find errors, and are never fitted on.
        n_concepts: By default chosen from the texts: at least 20, and two for each predicted class.
        held_out: The share of the texts to score on, up to 10,000 texts.
        encoder: The sentence encoder behind ConceptSim: see `score`.
        cache_dir: A folder to keep the states in, so that another run does not read them again.
        device: For the fit, the sentence encoder and a classifier that is given by name. One that is loaded
            already stays where it is, and by default the others follow it.
        options: Fields of the method's config, such as `preset`: "reasons" by default, "fast" or "paper".
    """
    named, rows, is_ranked = inputs_named(texts, encoder), rows_in_file(texts), is_preferences(texts)
    texts = enough_texts(texts)
    config_class = method_named(method).config_class
    config_class.check_names(options)
    classifier = as_classifier(classifier, layer, device=device)
    if is_ranked:  # a reward model's config seldom says that its one output is a score
        classifier = classifier._judged_as(Task.REGRESSION)
    texts = classifier.as_texts(texts)
    options |= {"n_concepts": n_concepts, "preset": options.get("preset") or config_class.discover_preset}
    config = configure(method, classifier.site.width, classifier.n_outputs, classifier.task, seed, options)
    check_size(len(split_rows(texts, held_out)[0]), config.n_concepts)
    with progress("Finding concepts", 3) as bar, without_autocast():
        train, test, embeddings, sample = read_split(
            classifier, texts, labels, held_out, encoder, cache_dir, device, rows, config
        )
        bar.update()
        # Fits on different GPUs may differ in rounding, and the processes must all score the same one.
        model = from_main(fit(sample, method, classifier, seed, cache_dir=cache_dir, device=device, **options))
        bar.update()
        assess(model, classifier, sample, test, embeddings, cache_dir, named)
        bar.update()
    return Explainer(
        model, classifier, train=train, held_out=test, embeddings=None if embeddings is False else embeddings
    )


def enough_texts(texts: Any) -> list[Text]:
    checked = as_texts(texts)
    if len(checked) < MIN_TEXTS:
        raise ValueError(
            f"{len(checked)} texts are too few to find concepts in. Pass at least {MIN_TEXTS}, and a few "
            "thousand if you can; they need no labels."
        )
    if (n_filled := sum(not is_blank(text) for text in checked)) < min(MIN_TEXTS, len(checked) / 2):
        raise ValueError(
            f"{len(checked) - n_filled:,} of the {len(checked):,} texts are blank, and the other {n_filled} are too "
            f"few to find concepts in. Check the column, and pass at least {MIN_TEXTS} that are filled."
        )
    return checked


def inputs_named(texts: Any, encoder: Any) -> dict[str, str | None]:
    """The fields of `Evaluation` that can no longer be told once the texts are a list and are embedded."""
    return {"dataset": dataset_name(texts), "encoder": encoder_name(encoder)}


def read_split(
    classifier: Classifier,
    texts: list[Text],
    labels: Any,
    held_out: float,
    encoder: Any,
    cache_dir: Any,
    device: Any = None,
    in_file: list[int] | None = None,
    config: ConceptConfig | None = None,
) -> Split:
    """Read the two sides. If `config` needs spans they come from the same pass, where the classifier allows that."""
    texts = classifier.as_texts(texts)
    labels = checked_labels(classifier, texts, labels)
    if classifier.answers is not None:  # both sides, before either is paid for
        classifier.answers.check(texts)
    sides = split_rows(texts, held_out)
    encoder = ready_encoder(encoder, len(texts), sides[1], classifier, device)
    fitted, scored = ([texts[row] for row in rows] for rows in sides)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* texts were truncated")  # counted over both sides below
        finders = []
        if config is not None and config.reads_clauses:
            finders = calibrated(classifier, fitted, cache_dir, grain=config.span_grain)
        if finders:
            train, sample = read_for_fit(classifier, finders, fitted, cache_dir)
            assert sample.clauses is not None
            test, [found] = read_with_spans(classifier, [sample.clauses.finder], scored, None, cache_dir)
            test.clauses = found
        else:
            sample = train = classifier.read(fitted, cache_dir=cache_dir)
            test = classifier.read(scored, cache_dir=cache_dir)
    train.rows, test.rows = (tensor(in_file or range(len(texts)))[rows] for rows in sides)
    test.task = train.task  # a score's pivot
    if labels is not None:
        train.labels, test.labels = labels[sides[0]], labels[sides[1]]
    warn_of_mixed_up_labels(train, test)
    classifier._warn_of_truncation(train.n_truncated + test.n_truncated, len(texts))
    embeddings = embeddings_for(test, encoder)
    return Split(train, test, False if embeddings is None else embeddings, sample)


def ready_encoder(encoder: Any, n_texts: int, held_out: list[int], classifier: Classifier, device: Any = None) -> Any:
    """`encoder` for the held-out rows. A named one is loaded now, so that it cannot fail after the slow part."""
    if encoder is None or isinstance(encoder, str):
        if classifier._encoder_name == (name := encoder or DEFAULT_ENCODER):
            warnings.warn(
                f"{name} also gives the classifier its states, so ConceptSim would be too high, and is left out. "
                "Name another as `encoder`, such as 'sentence-transformers/all-mpnet-base-v2'.",
                stacklevel=4,
            )
        return load_encoder(name, classifier.device if device is None else device)
    if not isinstance(encoder, np.ndarray | Tensor | list):
        return encoder
    return unit_rows(encoder, n_texts)[held_out]
