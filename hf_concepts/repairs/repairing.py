"""A copy of a classifier that ignores some cues, or that has a state edit in its weights."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd
from torch import Tensor

from ..classifier.classifier import Classifier, ClassifierLike, as_classifier, checked_labels
from ..classifier.rewriting import Rewriter
from ..cues.cue import Words
from ..cues.trial import as_read
from ..data.counts import whole_number
from ..data.duplicates import distinct_rows
from ..data.labels import Labels
from ..data.progress import progress
from ..data.task import Task
from ..explain.editing import try_edit
from ..gate.comparing import compare
from ..gate.readers import Readers
from ..modeling.model import ConceptModel
from ..text.pairs import Text, emptied, is_blank, prompt_of
from ..text.terms import TermsLike
from ..text.texts import Texts, as_texts, is_preferences, split_rows, text_hashes
from ..training.aliasing import alias
from ..training.refitting import Refit, shift_logits
from .aims import Aim, aims_of
from .lessons import lessons_of, preferences_of, rows_to_teach, targets_of
from .report import Repaired, reported
from .teacher import Teacher, offsets
from .trades import with_trades

MIN_TEXTS = 50
N_EXAMPLES = 2000
_MOST_HELD_OUT = 1000
_FEWEST_PROMPTS = 10  # of which a fifth can be held out with all their answers
_MOST_SEARCHED = 10_000  # texts that are looked through for the cues


def repair(
    classifier: ClassifierLike,
    texts: Texts,
    labels: Labels | None = None,
    *,
    ignore: TermsLike | pd.DataFrame | None = None,
    not_alone: TermsLike | pd.DataFrame | None = None,
    stand_in: str | None = None,
    use_labels: bool = False,
    may_fall: bool | str | Sequence[str] = False,
    method: str = "lora",
    n_examples: int = N_EXAMPLES,
    seed: int = 42,
    **options: Any,
) -> Repaired:
    """A copy of the classifier that some cues no longer sway, in ordinary transformers weights.

    The copy is trained on texts with and without the cues, towards the original's predictions without them. So it
    needs no labels. Its `report` is the verdict of `hc.diff` on held-out texts.

    Args:
        classifier: A Hub id, a folder, a `Classifier` or a `pipeline`. It is left as it is.
        texts: At least 50 texts like those it is used on, a few thousand if you can. A fifth is held out.
        labels: True labels, if known. Without `use_labels` they serve only the report.
        ignore: What must never matter: words, phrases, compiled regular expressions, or rows of
            `Explainer.findings`. One of `hc.IDENTITY_TERMS` brings its plural or its singular along.
        not_alone: The same for what may count beside other evidence, and must not decide by itself.
        stand_in: Read each ignored term as this, or with "" as nothing. By default as nothing, unless most terms name
            groups of people: a sentence would lose its subject with them, so they are read as "your".
        use_labels: Train on the labels too, or on the preferences if `texts` is a table of those.
        may_fall: The classes that may be given less often, or True for all. The others keep their share of the texts.
        method: What is trained: "lora" (merged afterwards), "blocks" or "head".
        n_examples: How many texts to train on, each with and without a cue. The time grows with this.
        options: Fields of `TrainingArguments`, such as `learning_rate` and `num_train_epochs`.
    """
    if ignore is None and not_alone is None:
        raise ValueError("There are 0 terms or findings. Give them by keyword, as ignore=[...] or not_alone=[...].")
    are_pairs, original = is_preferences(texts), as_classifier(classifier)
    if are_pairs := are_pairs and original.task.has_one_output:
        original = original if original.task.is_score else original._judged_as(Task.REGRESSION)
    refit, given = Refit(original, method, seed, options), original.as_texts(texts)
    train, test = _sides(given, n_examples, are_pairs)
    truth, free = checked_labels(original, given, labels), _columns(may_fall, original.classes)
    if use_labels and not are_pairs and (truth is None or original.task.is_score):
        raise ValueError("use_labels takes labels of classes, or a table of preferences. Pass them, or leave it out.")
    if not_alone is not None and original.task.is_score:
        raise ValueError("A score decides nothing, so not_alone has no meaning for it. Use ignore=.")
    held_out = [given[row] for row in test]
    asked, notes = aims_of(ignore, not_alone, stand_in, [given[row] for row in train[:_MOST_SEARCHED]] + held_out)
    aims, train = [aim for aim in asked if aim.cue is not None], train[: n_examples + n_examples % 2]

    with progress("Repairing", 2) as bar:
        taught = [as_read(original, given[row]) for row in train]
        known = truth[train] if use_labels and truth is not None else None
        fixed, keeps_shares = _trained(refit, taught, aims, known, use_labels and are_pairs, free, n_examples)
        bar.update()
        diff = compare(
            original,
            fixed,
            held_out,
            None if truth is None else truth[test],
            watched=[aim.watched for aim in asked],
            may_fall=[original.classes[column] for column in free],
            same_rates=keeps_shares,
            preferences=are_pairs,
            seed=seed,
        )
        if any(aim.not_alone for aim in aims):
            readers = Readers(original, fixed, [given[row] for row in train + test], False, None)
            diff = with_trades(diff, readers, None if truth is None else truth[train + test], free)
        bar.update()
    rows = [row // 2 for row in test[::2]] if are_pairs else test
    aim = ", and to ".join(map(str, aims)) + ", with your labels" * use_labels
    return reported(fixed, original, diff, rows, aim, method, notes)


def _trained(
    refit: Refit,
    texts: list[Text],
    aims: list[Aim],
    labels: Tensor | None,
    on_preferences: bool,
    may_fall: list[int],
    count: int,
) -> tuple[Repaired, bool]:
    """The copy, and whether it is meant to give each class as often as the original."""
    original, seed = refit.classifier, refit.seed
    teacher = Teacher(Rewriter(original), aims)
    lessons = lessons_of(texts, rows_to_teach(texts, aims, labels, count, seed), aims, teacher, seed)
    if on_preferences:
        return refit(*preferences_of(lessons, count, seed), Repaired), False
    counts = teacher.keep_shares(texts, may_fall)
    fixed = refit([lesson.text for lesson in lessons], targets_of(lessons, teacher, original.task, labels), Repaired)
    for cue in (aim.cue for aim in aims if isinstance(aim.cue, Words) and refit.method != "head"):
        if cue.stand_in:  # after the training, which also reaches words that are not listed
            alias(fixed, cue.terms, cue.stand_in, texts)
    if counts is None or labels is not None:
        return fixed, False
    shift_logits(fixed, offsets(original.task, Rewriter(fixed).logits(texts), counts, may_fall))  # training drifts
    return fixed, True


def repair_edit(
    model: ConceptModel,
    classifier: Classifier,
    scale: Mapping[int, float],
    texts: Texts,
    labels: Labels | None = None,
    *,
    method: str = "blocks",
    n_examples: int = N_EXAMPLES,
    seed: int = 42,
    **options: Any,
) -> Repaired:
    """A copy of the classifier, trained towards its own logits with the concepts scaled."""
    if not scale:
        raise ValueError("There is no edit to build in. Keep one first, as in set_edit({3: 0.0}), or pass ignore=.")
    refit, given = Refit(classifier, method, seed, options), classifier.as_texts(texts)
    train, test = _sides(given, n_examples, are_pairs=False)
    truth = checked_labels(classifier, given, labels)
    with progress("Repairing", 3) as bar:
        lessons, before = (classifier.read([given[row] for row in rows]) for rows in (train[:n_examples], test))
        targets, wanted = (try_edit(model, data, classifier, scale).logits for data in (lessons, before))
        bar.update()
        fixed = refit(as_texts(lessons.texts), targets, Repaired)
        bar.update()
        held_out = as_texts(before.texts)
        diff = compare(classifier, fixed, held_out, None if truth is None else truth[test], known=before, seed=seed)
        agreement = before.task.agree(fixed.read(held_out).logits, wanted)
        bar.update()
    diff.limits.append(f"The copy decides as the edited classifier does on {agreement.sum()} of {len(test)} texts.")
    aim = "act as with " + ", ".join(f'"{model.concepts[index].name}" times {k:g}' for index, k in scale.items())
    return reported(fixed, classifier, diff, test, aim, method, [])


def _columns(may_fall: Any, classes: list[str]) -> list[int]:
    names = classes * may_fall if isinstance(may_fall, bool) else [may_fall] if isinstance(may_fall, str) else may_fall
    if not isinstance(names, Sequence) or any(name not in classes for name in names):
        raise ValueError(f"may_fall is {may_fall!r:.80}. Give True, or some of {classes}.")
    return sorted({classes.index(name) for name in names})


def _sides(texts: Sequence[Text], n_examples: int, are_pairs: bool) -> tuple[list[int], list[int]]:
    """The rows to train on, shuffled, and those to measure on. A prompt's answers stay on one side, and in pairs."""
    whole_number("n_examples", n_examples, MIN_TEXTS)
    if (count := distinct_rows(texts).sum()) < MIN_TEXTS:
        raise ValueError(f"There are {count} distinct texts; it takes {MIN_TEXTS}. Pass a few thousand if you can.")
    firsts = range(0, len(texts), 2) if are_pairs else distinct_rows(texts).nonzero()[0].tolist()
    firsts = [row for row in firsts if not is_blank(texts[row])]
    firsts = [firsts[place] for place in text_hashes([texts[row] for row in firsts]).argsort(kind="stable")]
    keys = [texts[row] if prompt_of(texts[row]) is None else emptied(texts[row]) for row in firsts]
    if len(set(keys)) < _FEWEST_PROMPTS:  # as with a reranker's one query
        keys = [texts[row] for row in firsts]
    train, test = split_rows(keys, min(0.2, _MOST_HELD_OUT / len(firsts)))
    sides = [firsts[place] for place in train], sorted(firsts[place] for place in test)
    train, test = ([row + step for row in own for step in range(1 + are_pairs)] for own in sides)
    return train, test
