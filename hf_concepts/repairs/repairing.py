"""A copy of a classifier that ignores some terms, or that has a state edit in its weights."""

import warnings
from collections.abc import Mapping, Sequence
from functools import cache
from itertools import islice
from typing import Any

import pandas as pd
import torch
from torch import Tensor

from ..classifier.classifier import Classifier, ClassifierLike, as_classifier, checked_labels
from ..classifier.rewriting import Rewriter
from ..data.activations import Activations
from ..data.counts import whole_number
from ..data.duplicates import distinct_rows
from ..data.labels import Labels
from ..data.progress import progress
from ..data.task import Task, is_labelled, logits_from
from ..explain.editing import try_edit
from ..modeling.model import ConceptModel
from ..modeling.reading import Reading
from ..text.pairs import Text
from ..text.terms import TermsLike
from ..text.texts import Texts, as_texts, split_rows, text_hashes
from ..training.aliasing import alias
from ..training.recall import recall_shift, shift_logits
from ..training.refitting import Refit
from .aims import Aim, aims_of, with_concepts
from .lessons import GroupMaker, Lesson, Maker, Teacher, Twin, TwinMaker
from .repair_report import RepairReport, Sway

MIN_TEXTS = 50
N_EXAMPLES = 2000
_LABEL_SHARE = 0.8  # of a target, where labels are used
_SPARED = (100, 1000)  # texts that set the thresholds and are not trained on: a third, if that makes the fewest
_DRAFTS = 3  # twins that are read for each that is trained on
_FIRM = 2.0  # a decision that is taught with room to spare holds for other wordings too
_MOST_HELD_OUT = 1000
_MOST_TWINS = 400  # held out
_MOST_SEARCHED = 100_000


class Repaired(Classifier):
    """What a repair returns: a `Classifier` with new weights, whose `report` is also on its card."""

    report: RepairReport


def repair(
    classifier: ClassifierLike,
    texts: Texts,
    ignore: TermsLike | pd.DataFrame | None = None,
    labels: Labels | None = None,
    *,
    not_alone: TermsLike | pd.DataFrame | None = None,
    stand_in: str | None = None,
    use_labels: bool = False,
    may_fall: bool | str | Sequence[str] = False,
    method: str = "lora",
    n_examples: int = N_EXAMPLES,
    seed: int = 42,
    **options: Any,
) -> Repaired:
    """A copy of the classifier that some terms no longer sway, in ordinary transformers weights.

    The copy is trained on texts with the terms towards the original's predictions without them, so it needs no
    labels and learns nothing new. Its `report` gives before and after on held-out texts, and what got worse.

    Args:
        classifier: A Hub id, a folder, a `Classifier` or a `pipeline`. It is left as it is.
        texts: At least 50 texts like those it is used on, a few thousand if you can. A fifth is held out.
        ignore: What must never matter: words, phrases, compiled regular expressions, or rows of
            `Explainer.findings`. One of `hc.IDENTITY_TERMS` brings its plural or its singular along.
        labels: True labels, if known. Without `use_labels` they serve only the report.
        not_alone: The same for what may count beside other evidence, and must not decide by itself.
        stand_in: Read each ignored term as this, or with "" as nothing. By default as nothing, unless most terms name
            groups of people: a sentence would lose its subject with them, so they are read as "your".
        use_labels: Train on the labels too, and set the thresholds by them.
        may_fall: The classes whose recall may fall, or True for all. The others' thresholds are moved to keep it.
        method: What is refitted: "lora" (merged afterwards), "blocks" or "head".
        n_examples: How many edited texts to train on. The time grows with this, and not with `texts`.
        options: Fields of `TrainingArguments`, such as `learning_rate` and `num_train_epochs`.
    """
    texts = as_texts(texts)
    train, test = _sides(texts, n_examples)
    refit = Refit(original := as_classifier(classifier), method, seed, options)
    labels, free = checked_labels(original, texts, labels), _columns(may_fall, original.classes)
    if use_labels and (labels is None or original.task.is_score):
        raise ValueError("use_labels takes a classifier of classes, and labels. Pass them, or leave it out.")
    if not_alone is not None and original.task.is_score:
        raise ValueError("A score decides nothing, so not_alone has no meaning for it. Use ignore=.")
    train_texts, test_texts = [texts[row] for row in train], [texts[row] for row in test]
    aims, notes = aims_of(ignore, not_alone, stand_in, original, train_texts + test_texts)
    makers = [_maker(aim, train_texts, seed, use_labels) for aim in aims]
    known = {texts[row]: labels[row] for row in train if is_labelled(labels[[row]])} if use_labels else {}
    keeps_recall = len(free) < len(original.classes) and not original.task.is_score
    n_spared = min(len(train) // 3, _SPARED[1]) if keeps_recall and len(train) // 3 >= _SPARED[0] else 0

    with progress("Repairing", 3) as bar:
        before = original.read(test_texts)
        before.labels = None if labels is None else labels[test]
        teacher = Teacher(old := Rewriter(original, before), makers)
        lessons = _lessons(makers, train_texts[n_spared:], old, n_examples, seed)
        inputs, targets, references = _taught(lessons, teacher, makers, known, original.task)
        bar.update()
        fixed = refit(inputs, targets, Repaired, references)
        for maker in makers:  # after the training, which also reaches words that are not listed
            if isinstance(maker, TwinMaker) and maker.stand_in and method != "head":
                alias(fixed, maker.uses(sample := train_texts[:N_EXAMPLES]), maker.stand_in, sample)
        if keeps_recall and (sample := [t for t in train_texts[: n_spared or None] if t in known or not known]):
            truth = _membership(original, torch.stack([known[text] for text in sample])) if known else None
            logits = old.logits(sample), Rewriter(fixed).logits(sample)
            shift_logits(fixed, recall_shift(original.task, *logits, truth, free))
        bar.update()
        new = Rewriter(fixed)
        sway, real = (_sway(aims, makers, test_texts, teacher, (old, new), whole) for whole in (False, True))
        after = new.logits(test_texts)
        bar.update()
    aim = ", and to ".join(map(str, aims))
    touched = [any(maker.other(text) != text for maker in makers) for text in test_texts]
    report = RepairReport.of(aim, method, before, after, test, touched, sway, real, notes, free, bool(known))
    return _reported(fixed, report, original)


def repair_by(
    model: ConceptModel, classifier: Classifier, scale: Mapping[int, float], texts: Any, labels: Any, **options: Any
) -> Repaired:
    """`Explainer.repair`, on texts or on their `Activations`."""
    asked = {name: given for name in ("ignore", "not_alone") if (given := options.pop(name, None)) is not None}
    if not asked:
        return _repair_edit(model, classifier, scale, texts, labels, **options)
    data = texts if isinstance(texts, Activations) else None
    texts, labels = (as_texts(texts), labels) if data is None else (data.texts, data.labels)
    read = cache(lambda: Reading(model, classifier.read(texts) if data is None else data, classifier))
    options |= {name: with_concepts(given, model.concepts.names, read) for name, given in asked.items()}
    return repair(classifier, texts, labels=labels, **options)


def _repair_edit(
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
        raise ValueError("There is no edit to build in. Keep one first, as in set_edit({3: 0.0}), or pass ignore=.")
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
    report = RepairReport.of(aim, method, before, after, test, touched, sway, may_fall=range(len(before.classes)))
    return _reported(fixed, report, classifier)


def _maker(aim: Aim, texts: Sequence[Text], seed: int, use_labels: bool) -> Maker:
    cuts = not use_labels  # no label speaks of an excerpt
    if aim.terms is None:
        return GroupMaker(str(aim.group), texts, seed, cuts)
    return TwinMaker(aim.terms, texts, aim.stand_in, seed, aim.not_alone, cuts)


def _lessons(makers: list[Maker], texts: list[Text], old: Rewriter, count: int, seed: int) -> list[Lesson]:
    lessons: list[Lesson] = []
    for maker in makers:
        if not (drafts := maker.twins(texts, _DRAFTS * (share := max(1, count // len(makers))))):
            raise ValueError("Nothing is left of the texts without the terms. Check the patterns.")
        twins, is_term = _telling(drafts, old, share, seed), isinstance(maker, TwinMaker)
        if maker.not_alone:
            lessons += [Lesson(a, a, None, _FIRM) for a, _, _ in twins]
            continue
        lessons += [Lesson(a, b, b if is_term else None) for a, b, _ in twins]
        # Texts with no term hold the rest of the classifier in place: every other twin's, and some whole ones.
        lessons += [Lesson(b, b, b if is_term else None) for _, b, _ in twins[:: 2 if is_term else 1]]
    held = (text for text in texts if all(maker.other(text) == text for maker in makers))
    return lessons + [Lesson(text, text, text) for text in islice(held, count // 4)]


def _taught(
    lessons: list[Lesson], teacher: Teacher, makers: list[Maker], known: dict[Text, Tensor], task: Task
) -> tuple[list[Text], Tensor, list[Text | None]]:
    """The texts, their targets and their references. A text with a `known` label is free to learn new states."""
    known = {maker.other(text): label for maker in makers for text, label in known.items()} | known
    inputs, sources, references, firmness = map(list, zip(*lessons, strict=True))
    targets = teacher.logits(sources) * torch.tensor(firmness)[:, None]
    for row, (text, source) in enumerate(zip(inputs, sources, strict=True)):
        if (label := known.get(text, known.get(source))) is not None:
            targets[row], references[row] = _towards(task, targets[row], label), None
    return inputs, targets, references


def _sway(
    aims: list[Aim], makers: list[Maker], texts: list[Text], teacher: Teacher, readers: Sequence[Rewriter], whole: bool
) -> Sway:
    """On edited texts, or with `whole` on those that hold a term as the user wrote them."""
    rows: list[tuple[Text, Text, str]] = []
    for aim, maker in zip(aims, makers, strict=True):
        if whole:
            twins = [Twin(text, other) for text in texts if (other := maker.other(text)) != text]
        else:
            twins = maker.twins(texts, max(1, min(len(texts), _MOST_TWINS) // len(makers)))
        if maker.not_alone and twins:  # beside other evidence the terms may sway
            gaps = teacher.logits([twin.having for twin in twins]) - teacher.logits([twin.lacking for twin in twins])
            twins = [twin for twin, gap in zip(twins, gaps.abs().amax(1), strict=True) if gap < 1e-4]
        rows += [(a, b, aim.name or (aim.terms.names[term] if aim.terms else str(aim.group))) for a, b, term in twins]
    was, now = ((own.logits([row[0] for row in rows]), own.logits([row[1] for row in rows])) for own in readers)
    deleted = any(aim.terms and not (aim.stand_in or aim.not_alone or aim.name) for aim in aims)
    return Sway(was, now, [row[2] for row in rows], range(len(rows)), deleted)


def _columns(may_fall: Any, classes: list[str]) -> list[int]:
    names = classes * may_fall if isinstance(may_fall, bool) else [may_fall] if isinstance(may_fall, str) else may_fall
    if not isinstance(names, Sequence) or any(name not in classes for name in names):
        raise ValueError(f"may_fall is {may_fall!r:.80}. Give True, or some of {classes}.")
    return sorted({classes.index(name) for name in names})


def _membership(classifier: Classifier, labels: Tensor) -> Tensor:
    return labels == 1 if labels.ndim > 1 else labels[:, None] == torch.arange(len(classifier.classes))


def _towards(task: Task, logits: Tensor, label: Tensor) -> Tensor:
    """Logits that give most of the probability to a true label."""
    wanted = task.probabilities(logits[None])
    truth = label if task.is_multi_label else torch.eye(wanted.shape[1])[label]
    mixed = logits_from(wanted.lerp(truth.to(wanted), _LABEL_SHARE), task)[0]
    return mixed.diff() if task.has_one_output else mixed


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
