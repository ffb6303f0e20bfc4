"""A copy of a classifier that ignores some terms, or that has a state edit in its weights."""

import warnings
from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any

import torch

from ..classifier.classifier import Classifier, ClassifierLike, as_classifier, checked_labels
from ..classifier.rewriting import Rewriter
from ..data.activations import Activations
from ..data.counts import whole_number
from ..data.duplicates import distinct_rows
from ..data.labels import Labels
from ..data.progress import progress
from ..modeling.model import ConceptModel
from ..text.pairs import Text
from ..text.terms import Terms, TermsLike, names_groups, with_other_forms
from ..text.texts import Texts, as_texts, split_rows, text_hashes
from ..training.aliasing import alias
from ..training.refitting import Refit
from .editing import try_edit
from .lessons import Twin, TwinMaker
from .repair_report import RepairReport, Sway

MIN_TEXTS = 50
N_EXAMPLES = 2000
GROUPS_STAND_IN = "your"  # what is abuse when said of a group is abuse when said of the reader's own people
_DRAFTS = 3  # twins that are read for each that is trained on
_MOST_HELD_OUT = 1000
_MOST_TWINS = 400  # held out
_MOST_SEARCHED = 100_000


class Repaired(Classifier):
    """What a repair returns: a `Classifier` with new weights, whose `report` is also on its card."""

    report: RepairReport


def repair(
    classifier: ClassifierLike,
    texts: Texts,
    ignore: TermsLike,
    labels: Labels | None = None,
    *,
    stand_in: str | None = None,
    method: str = "lora",
    n_examples: int = N_EXAMPLES,
    seed: int = 42,
    **options: Any,
) -> Repaired:
    """A copy of the classifier that ignores some terms, in ordinary transformers weights.

    The copy is trained on texts with the terms towards the original's predictions without them, so it needs no
    labels and learns nothing new. Its `report` gives before and after on held-out texts, and what got worse.

    Args:
        classifier: A Hub id, a folder, a `Classifier` or a `pipeline`. It is left as it is.
        texts: At least 50 texts like those it is used on, a few thousand if you can. A fifth is held out.
        ignore: Words, phrases or compiled regular expressions. A word need not occur in the texts. One of
            `hc.IDENTITY_TERMS` brings its plural or its singular along.
        labels: True labels, if known. They serve the report, and are never fitted on.
        stand_in: Read each term as this, or with "" as nothing. By default as nothing, unless most terms name groups
            of people: a sentence would lose its subject with them, so they are read as "your".
        method: What is refitted: "lora" (merged afterwards), "blocks" or "head".
        n_examples: How many edited texts to train on. The time grows with this, and not with `texts`.
        options: Fields of `TrainingArguments`, such as `learning_rate` and `num_train_epochs`.
    """
    texts, terms = as_texts(texts), with_other_forms(Terms(ignore))
    if stand_in is None:
        stand_in = GROUPS_STAND_IN * names_groups(terms)
    if not isinstance(stand_in, str):
        raise ValueError(f"stand_in is {stand_in!r:.80}. Give a word, or leave it out.")
    train, test = _sides(texts, n_examples)
    refit = Refit(original := as_classifier(classifier), method, seed, options)
    labels = checked_labels(original, texts, labels)
    train_texts, test_texts = [texts[row] for row in train], [texts[row] for row in test]
    maker = TwinMaker(terms, train_texts, stand_in, seed)
    drafts = maker.twins(train_texts, _DRAFTS * n_examples)
    checks = maker.twins(test_texts, min(len(test), _MOST_TWINS))
    if not drafts or not checks:
        raise ValueError("Nothing is left of the texts without the terms. Check the patterns.")

    with progress("Repairing", 3) as bar:
        before = original.read(test_texts)
        before.labels = None if labels is None else labels[test]
        old = Rewriter(original, before)
        lessons = _telling(drafts, old, n_examples, seed)
        # Texts with no term hold the rest of the classifier in place: every other twin's, and some whole ones.
        held = [twin.lacking for twin in lessons[::2]]
        held += islice((text for text in train_texts if not maker.holds(text)), n_examples // 4)
        inputs, references = [twin.having for twin in lessons] + held, [twin.lacking for twin in lessons] + held
        targets = old.logits(references)
        bar.update()
        fixed = refit(inputs, targets, Repaired, references)
        if stand_in and method != "head":  # after the training, which also reaches words that are not listed
            sample = train_texts[:N_EXAMPLES]
            alias(fixed, maker.uses(sample), stand_in, sample)
        bar.update()
        new, (having, lacking, which) = Rewriter(fixed), zip(*checks, strict=True)
        was, now = ((reader.logits(having), reader.logits(lacking)) for reader in (old, new))
        sway = Sway(was, now, terms.names, which, deleted=not stand_in)
        after = new.logits(test_texts)
        bar.update()
    aim = "ignore " + ", ".join(f'"{name}"' for name in terms.names[:30]) + ", and more" * (len(terms) > 30)
    aim += f', reading each as "{stand_in}"' * bool(stand_in)
    touched = [maker.holds(text) for text in test_texts]
    return _reported(fixed, RepairReport.of(aim, method, before, after, test, touched, sway), original)


def repair_edit(
    model: ConceptModel,
    classifier: Classifier,
    scale: Mapping[int, float],
    texts: Any,
    labels: Any = None,
    *,
    method: str = "blocks",
    n_examples: int = N_EXAMPLES,
    seed: int = 42,
    **options: Any,
) -> Repaired:
    """A copy of the classifier, trained towards its own logits with the concepts scaled."""
    if not scale:
        raise ValueError("There is no edit to build in. Keep one first, as in set_edit({3: 0.0}), or use hc.repair.")
    known = texts if isinstance(texts, Activations) else None
    texts = as_texts(texts if known is None else known.texts)
    train, test = _sides(texts, n_examples)
    refit = Refit(classifier, method, seed, options)
    labels = checked_labels(classifier, texts, labels) if known is None else known.labels
    with progress("Repairing", 3) as bar:
        lessons, before = (
            classifier.read([texts[row] for row in rows]) if known is None else known.select(rows)
            for rows in (train[:n_examples], test)
        )
        before.labels = None if labels is None else labels[test]
        targets, wanted = (try_edit(model, data, classifier, scale).logits for data in (lessons, before))
        bar.update()
        fixed = refit(as_texts(lessons.texts), targets, Repaired)
        bar.update()
        after = fixed.read(as_texts(before.texts)).logits
        bar.update()
    aim = "act as with " + ", ".join(f'"{model.concepts[index].name}" times {k:g}' for index, k in scale.items())
    touched = (~before.task.agree(before.logits, wanted)).tolist()
    sway = Sway((before.logits, wanted), (after, wanted))
    return _reported(fixed, RepairReport.of(aim, method, before, after, test, touched, sway), classifier)


def _telling(twins: list[Twin], reader: Rewriter, count: int, seed: int) -> list[Twin]:
    """A sample in which a twin is likelier the more its term sways the classifier. Most terms in most places do not."""
    sways = (reader.logits([t.having for t in twins]) - reader.logits([t.lacking for t in twins])).norm(dim=1)
    chances, generator = sways + 0.1 * sways.mean() + 1e-9, torch.Generator().manual_seed(seed)
    return [twins[i] for i in chances.multinomial(min(count, len(twins)), generator=generator).tolist()]


def _sides(texts: Sequence[Text], n_examples: int) -> tuple[list[int], list[int]]:
    """The rows of distinct texts to train on, shuffled, and to measure on."""
    whole_number("n_examples", n_examples, MIN_TEXTS)
    rows = distinct_rows(texts).nonzero()[0]
    if len(rows) < MIN_TEXTS:
        raise ValueError(f"There are {len(rows)} distinct texts; it takes {MIN_TEXTS}. Pass a few thousand if you can.")
    rows = rows[text_hashes([texts[row] for row in rows.tolist()]).argsort()]
    train, test = split_rows([texts[row] for row in rows.tolist()], min(0.2, _MOST_HELD_OUT / len(rows)))
    return rows[train][: max(_MOST_SEARCHED, n_examples)].tolist(), sorted(rows[test].tolist())


def _reported(fixed: Repaired, report: RepairReport, original: Classifier) -> Repaired:
    fixed.report, fixed.card = report, report.card(original.source.get("base_model") or original.origin["id"])
    for note in report.alarms:
        warnings.warn(note, stacklevel=3)
    return fixed
